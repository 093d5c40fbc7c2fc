"""The log, signals and child processes."""

import contextlib
import ctypes
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time

PR_SET_PDEATHSIG = 1
PR_SET_NAME = 15
prctl = ctypes.CDLL(None).prctl
children = []
stop_requested = False


class Fatal(Exception):
    """Ends the process with status 1."""


class Stopped(Exception):
    """Unwinds in order after the first signal."""


def log(level, message):
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    # A reader that has gone away must not prevent an orderly stop.
    with contextlib.suppress(OSError):
        os.write(sys.stderr.fileno(), f'time="{now}" level={level} msg={json.dumps(str(message))}\n'.encode())


def take_name():
    """k3s executes the program of this name that it has unpacked."""
    prctl(PR_SET_NAME, b"k3s-server")


def handle_signals():
    def handle(*_):
        global stop_requested
        if stop_requested:
            os._exit(1)
        stop_requested = True

    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, handle)


def check():
    if stop_requested:
        raise Stopped
    for running in children:
        if running.poll() is not None:
            raise Fatal(f"{os.path.basename(running.args[0])} exited with status {running.returncode}")


def wait_until(condition, interval=0.1):
    """Has no deadline, as k3s has none."""
    while True:
        check()
        with contextlib.suppress(OSError):
            if condition():
                return
        time.sleep(interval)


def background(job):
    def run():
        try:
            job()
        except Exception as error:
            log("fatal", error)
            os._exit(1)

    threading.Thread(target=run, daemon=True).start()


@contextlib.contextmanager
def child(program, flags):
    """For the main thread only: the kernel sends the death signal when the thread that forked ends."""
    parent = os.getpid()

    def die_with_parent():
        prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))
        if os.getppid() != parent:
            os._exit(1)

    command = [program, *(f"--{name}={value}" for name, value in flags.items())]
    log("info", f"Running {' '.join(command)}")
    # In a session of its own, so that a signal to the whole group does not upset the order of stopping.
    running = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, env={}, start_new_session=True, preexec_fn=die_with_parent
    )
    children.append(running)
    try:
        yield
    finally:
        children.remove(running)
        running.terminate()
        try:
            running.wait(10)
        except subprocess.TimeoutExpired:
            running.kill()
            running.wait()


def notify_ready():
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.sendto(b"READY=1\n", "\0" + address[1:] if address.startswith("@") else address)
