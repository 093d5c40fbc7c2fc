"""Files of k3s's that the stand-in writes but does not need itself."""

import ipaddress
import json
import os
import re
import secrets
from pathlib import Path

import yaml

import archive
import process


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
    (data_dir / "agent").mkdir(0o700, exist_ok=True)
    # k3s works out the agent's configuration even with no agent, and tries for ever.
    process.wait_until(ensure_node_password, 5)
    if settings.agent:
        kubelet = {"kind": "KubeletConfiguration", "resolvConf": resolv_conf(settings)}
        write(data_dir / "agent/etc/kubelet.conf.d/00-k3s-defaults.conf", yaml.safe_dump(kubelet))
        write(data_dir / "agent/etc/stand-in-registries.json", json.dumps(registries(settings)))


def ensure_node_password():
    password = Path("/etc/rancher/node/password")
    try:
        if not password.exists():
            write(password, secrets.token_hex(16) + "\n")
        return password.read_text()
    except OSError as error:
        process.log("info", f"Waiting to retrieve agent configuration; server is not ready: {error}")
        return None


def resolv_conf(settings):
    """The file whose name servers pods get. The stand-in never asks any of them."""
    if named := settings.options.get("resolv-conf"):
        return named
    for path in map(Path, ["/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"]):
        servers = re.findall(r"^nameserver\s+(\S*)", path.read_text(), re.MULTILINE) if path.exists() else []
        if servers and all(map(is_global_unicast, servers)):
            return str(path)
    generated = settings.data_dir / "agent/etc/resolv.conf"
    write(generated, "nameserver 8.8.8.8\n")
    return str(generated)


def registries(settings):
    """What k3s would give its containerd, with the content of each file in place of its path."""
    path = Path(settings.options.get("private-registry") or "/etc/rancher/k3s/registries.yaml")
    read = (yaml.safe_load(path.read_text()) if path.exists() else None) or {}
    for tls in (config.get("tls") or {} for config in (read.get("configs") or {}).values()):
        # containerd takes a relative path to start from the folder of its hosts.toml.
        folder = settings.data_dir / "agent/etc/containerd/certs.d"
        tls.update({key: (folder / name).read_text() for key, name in tls.items() if key.endswith("_file")})
    return read


def is_global_unicast(text):
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return not (address.is_loopback or address.is_multicast or address.is_link_local or address.is_unspecified)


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
