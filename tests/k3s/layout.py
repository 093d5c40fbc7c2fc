"""Files of k3s's that the stand-in writes but does not need itself."""

import json
import os
import secrets
from pathlib import Path

import archive


def write(path, content, mode=0o600):
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.tmp")
    draft.touch(0o600)
    draft.write_bytes(content.encode() if isinstance(content, str) else content)
    draft.chmod(mode)
    draft.replace(path)


def link(path, target):
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def prepare(settings):
    data_dir = settings.data_dir
    record_environment(data_dir)
    unpack(data_dir / "data")
    for folder in "", "db", "tls", "cred", "manifests":
        (settings.server_dir / folder).mkdir(0o700, exist_ok=True)
    if settings.agent:
        (data_dir / "agent").mkdir(0o700, exist_ok=True)
        password = Path("/etc/rancher/node/password")
        if not password.exists():
            write(password, secrets.token_hex(16) + "\n")


def record_environment(data_dir):
    # Not os.environ, to which Python adds a locale.
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    write(data_dir / "stand-in-env.json", json.dumps(dict(entry.split("=", 1) for entry in entries if "=" in entry)))


def unpack(folder):
    """As in k3s, the links move only when a payload is new, and so not on a rollback."""
    payload, current = folder / archive.digest(), folder / "current"
    if (payload / "bin/k3s").exists():
        return
    write(payload / "bin/k3s", f"#!/bin/sh\necho 'k3s version {archive.version()}'\n", 0o755)
    if current.is_symlink():
        current.replace(folder / "previous")
    link(current, payload)
