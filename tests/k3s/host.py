"""This machine's IPv4 addresses and ports. It reads /proc, as a minimal root has no `ip`."""

import fcntl
import re
import socket
from pathlib import Path

from process import Fatal

SIOCGIFADDR = 0x8915


def addresses():
    found = re.findall(r"([\d.]+)\n\s+/32 host LOCAL", Path("/proc/net/fib_trie").read_text())
    return sorted({address for address in found if not address.startswith("127.")})


def main_address():
    """That of the default route. Unlike k3s, this makes do without one."""
    for route in Path("/proc/net/route").read_text().splitlines()[1:]:
        interface, *fields = route.split()
        if fields[0] == fields[6] == "00000000":
            try:
                with socket.socket() as probe:
                    answer = fcntl.ioctl(probe, SIOCGIFADDR, interface.encode().ljust(40, b"\0"))
                    return socket.inet_ntoa(answer[20:24])
            except OSError:
                continue
    return [*addresses(), "127.0.0.1"][0]


def free_port(address, port=0):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        with socket.create_server((address, port), family=family) as listener:
            return listener.getsockname()[1]
    except OSError as error:
        raise Fatal(f"listen tcp {address}:{port}: bind: {error.strerror.lower()}") from error
