"""A throw-away etcd between the API server and SQLite: loaded from the kine table, then mirrored into it.

A row follows its write by a few milliseconds, so SIGKILL can lose what was acknowledged in that time.
"""

import base64
import contextlib
import functools
import http.client
import json
import os
import shutil
import tempfile
import time
from pathlib import Path

import archive
import host
import process
from process import Fatal

# Each skipped revision costs a write, too slow for a bloated table. Past this, resource versions go backwards.
MOST_SKIPPED_REVISIONS = 5000


@contextlib.contextmanager
def serve(settings, kine):
    """Yields its URL."""
    # After SIGKILL the folder stays, so it is where the next start or a reboot removes it.
    folder = Path("/run" if os.getuid() == 0 else tempfile.gettempdir()) / f"k3s-stand-in-{settings.port}"
    shutil.rmtree(folder, ignore_errors=True)
    port = host.free_port("127.0.0.1")
    url = f"http://127.0.0.1:{port}"
    flags = {
        "data-dir": folder,
        "listen-client-urls": url,
        "advertise-client-urls": url,
        # Nothing calls it. It occupies the port that k3s takes for its inner API server.
        "listen-peer-urls": f"http://127.0.0.1:{settings.port + 1}",
        "logger": "zap",
        "log-level": "error",
        "heartbeat-interval": 20,
        "election-timeout": 100,
        "snapshot-count": 5000,
        "auto-compaction-retention": "10m",
    }
    try:
        with process.child(archive.release()["etcd"], flags):
            process.wait_until(lambda: Gateway(port).revision(), 0.05)
            mirror = Mirror(port, kine, load(Gateway(port), kine))
            process.background(mirror.follow)
            try:
                yield url
            finally:
                mirror.drain()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def encode(data):
    return base64.b64encode(data).decode()


class Gateway:
    def __init__(self, port):
        self.connection = http.client.HTTPConnection("127.0.0.1", port)

    def send(self, path, **body):
        self.connection.request("POST", f"/v3/{path}", json.dumps(body).encode())
        response = self.connection.getresponse()
        if response.status != 200:
            raise OSError(f"etcd {path}: {response.read().decode()}")
        return response

    def call(self, path, **body):
        return json.load(self.send(path, **body))

    def revision(self):
        return int(self.call("kv/range", key=encode(b"/"))["header"]["revision"])


def load(gateway, kine):
    """Puts each key at the revision of its row, so that resource versions survive. Returns the last revision."""
    lease = functools.cache(lambda seconds: gateway.call("lease/grant", TTL=seconds)["ID"] if seconds else 0)
    revision, skipped = gateway.revision(), 0

    def put(name, value, seconds=0):
        nonlocal revision
        process.check()
        gateway.call("kv/put", key=encode(name.encode()), value=encode(value or b""), lease=lease(seconds))
        revision += 1

    def skip_to(target):
        nonlocal skipped
        while revision < target and skipped < MOST_SKIPPED_REVISIONS:
            put("gap", b"")
            skipped += 1

    for row in kine.current("/registry/"):
        skip_to(row.id - 1)
        put(row.name, row.value, row.lease)
    skip_to(kine.revision())
    # The history just written is not the true one, so nobody may read it.
    gateway.call("kv/compaction", revision=revision)
    return revision


class Mirror:
    def __init__(self, port, kine, revision):
        self.port, self.kine, self.revision, self.drained = port, kine, revision, False

    def follow(self):
        @functools.cache
        def lifetime(lease):
            return int(Gateway(self.port).call("lease/timetolive", ID=lease).get("grantedTTL", 1)) if lease else 0

        def change(event):
            pair = event["kv"]
            value = None if event.get("type") == "DELETE" else base64.b64decode(pair.get("value", ""))
            return base64.b64decode(pair["key"]).decode(), value, lifetime(pair.get("lease"))

        everything = {"key": encode(b"\0"), "range_end": encode(b"\0"), "start_revision": self.revision + 1}
        with contextlib.suppress(OSError, http.client.HTTPException):
            for line in Gateway(self.port).send("watch", create_request=everything):
                result = json.loads(line).get("result")
                if not result or result.get("canceled"):
                    break
                if events := result.get("events"):
                    self.kine.append([change(event) for event in events])
                    self.revision = int(events[-1]["kv"]["mod_revision"])
        if not self.drained:
            raise Fatal("the watch on etcd ended")

    def drain(self):
        with contextlib.suppress(OSError):
            last = Gateway(self.port).revision()
            while self.revision < last:
                time.sleep(0.01)
        self.drained = True
