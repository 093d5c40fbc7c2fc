"""The cluster's identity: authorities and keys, on disk and, encrypted with the token, in the datastore."""

import base64
import hashlib
import json
import os
import secrets
from pathlib import Path

from certificates import authority, openssl
from layout import link, write
from process import Fatal, log

AUTHORITIES = {
    "server-ca": "k3s-server-ca",
    "client-ca": "k3s-client-ca",
    "request-header-ca": "k3s-request-header-ca",
    "etcd/server-ca": "etcd-server-ca",
    "etcd/peer-ca": "etcd-peer-ca",
}
FILES = [f"tls/{name}.{suffix}" for name in AUTHORITIES for suffix in ("crt", "key")]
FILES += ["tls/service.key", "cred/passwd", "cred/ipsec.psk"]
FILES += ["cred/encryption-config.json", "cred/encryption-state.json"]


def reconcile(settings, kine):
    folder, password = settings.server_dir, read_password(settings)
    name = f"/bootstrap/{hashlib.sha256(password.encode()).hexdigest()[:12]}"
    rows = {row.name: row.value for row in kine.current("/bootstrap/")}
    if rows and name not in rows:
        raise Fatal("bootstrap data already found and encrypted with different token")
    stored = json.loads(cipher("-d", password, rows[name])) if rows else {}
    restore(folder, stored)
    generate(settings, password)

    digest = hashlib.sha256((settings.tls / "server-ca.crt").read_bytes()).hexdigest()
    write(folder / "token", f"K10{digest}::server:{password}\n")
    for alias in "node-token", "agent-token":
        link(folder / alias, folder / "token")

    paths = {file: folder / file for file in FILES if file not in stored and (folder / file).exists()}
    if added := {file: {"time": path.stat().st_mtime, "content": path.read_text()} for file, path in paths.items()}:
        kine.append([(name, cipher("-e", password, json.dumps(stored | added).encode()), 0)])


def read_password(settings):
    token, saved = settings.options.get("token"), settings.server_dir / "token"
    if file := settings.options.get("token-file"):
        token = Path(file).read_text()
    elif not token and saved.exists():
        token = saved.read_text()
    token = (token or "").strip() or secrets.token_hex(16)
    return token.split(":", 3)[-1] if token.startswith("K10") else token


def cipher(direction, password, data):
    arguments = "enc", direction, "-aes-256-cbc", "-pbkdf2", "-pass", "env:PASSWORD"
    return openssl(*arguments, input=data, env=os.environ | {"PASSWORD": password})


def restore(folder, stored):
    differing = {
        folder / file: entry
        for file, entry in stored.items()
        if not (folder / file).exists() or (folder / file).read_bytes() != entry["content"].encode()
    }
    present = [path for path in differing if path.exists()]
    if newer := [str(path) for path in present if path.stat().st_mtime >= differing[path]["time"] + 3]:
        raise Fatal(f"{', '.join(newer)} newer than datastore and could cause a cluster outage")
    for path, entry in differing.items():
        log("info", f"Updating {path} from the datastore")
        write(path, entry["content"])
        os.utime(path, (entry["time"], entry["time"]))


def generate(settings, password):
    def ensure(path, make):
        if not path.exists():
            write(path, make())

    for stem, name in AUTHORITIES.items():
        authority(settings.tls / stem, name)
    ensure(settings.tls / "service.key", lambda: openssl("genrsa", "-traditional", 2048))
    users = f"{password},node,node,k3s:agent\n{password},server,server,k3s:server\n"
    ensure(settings.cred / "passwd", lambda: users)
    ensure(settings.cred / "ipsec.psk", lambda: secrets.token_hex(48) + "\n")
    if settings.options.get("secrets-encryption"):
        config = settings.cred / "encryption-config.json"
        ensure(config, encryption_config)
        state = f"start-{hashlib.sha256(config.read_bytes()).hexdigest()}"
        ensure(settings.cred / "encryption-state.json", lambda: state)


def encryption_config():
    key = {"name": "aescbckey", "secret": base64.b64encode(os.urandom(32)).decode()}
    resources = [{"resources": ["secrets"], "providers": [{"aescbc": {"keys": [key]}}, {"identity": {}}]}]
    kind = {"kind": "EncryptionConfiguration", "apiVersion": "apiserver.config.k8s.io/v1"}
    return json.dumps(kind | {"resources": resources})
