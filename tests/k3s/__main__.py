"""A strict stand-in for the `k3s` binary, for tests that cannot download one. `release.py` packs it.

It serves a real API server and controller manager, and keeps their state in SQLite as k3s does.
No pods run: there is no scheduler, kubelet or containerd. `server/manifests` is not applied,
and k3s's own routes, such as /ping and /cacerts, are not served.
"""

import sqlite3
import sys

import archive
import options
import server
from process import Fatal, Stopped, log


def main(arguments):
    match arguments:
        case ["--version" | "-v"]:
            print(f"k3s version {archive.version()}\ngo version go1.24.9")
        case ["server", *flags]:
            server.run(options.read(flags))
        case _:
            raise Fatal(f"the stand-in knows only `--version` and `server`, not `{' '.join(arguments)}`")


try:
    main(sys.argv[1:])
except Stopped:
    log("info", "Shutdown complete")
except (Fatal, OSError, sqlite3.Error) as error:
    log("fatal", error)
    sys.exit(1)
