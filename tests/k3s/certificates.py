"""Authorities and certificates, made with the `openssl` command."""

import ipaddress
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

from layout import write
from process import Fatal

DAY = 86400
# Only `openssl ca` can set a start date, and it needs all of this.
CONFIG = """
[ca]
default_ca = this
[this]
database = {folder}/index
serial = {folder}/serial
new_certs_dir = {folder}
default_md = sha256
policy = policy
x509_extensions = extensions
[policy]
organizationName = optional
commonName = supplied
[extensions]
{extensions}
"""


def attempt(*arguments, **more):
    return subprocess.run(["openssl", *map(str, arguments)], capture_output=True, start_new_session=True, **more)


def openssl(*arguments, input=b"", **more):
    result = attempt(*arguments, input=input, **more)
    if result.returncode:
        raise Fatal(f"openssl {arguments[0]}: {result.stderr.decode().strip()}")
    return result.stdout


def authority(stem, name):
    if not stem.with_suffix(".crt").exists():
        extensions = ["basicConstraints = critical,CA:TRUE", "keyUsage = critical,digitalSignature,keyCertSign"]
        certificate = sign(stem, f"/CN={name}@{int(time.time())}", 3650, extensions, "-selfsign", "-keyfile", key(stem))
        write(stem.with_suffix(".crt"), certificate, 0o644)


def leaf(stem, issuer, subject, names=()):
    path, issuer_path = stem.with_suffix(".crt"), issuer.with_suffix(".crt")
    alternatives = {alternative(name) for name in names}
    if stem.with_suffix(".key").exists() and will_do(path, issuer_path, alternatives):
        return
    extensions = ["keyUsage = critical,digitalSignature", f"extendedKeyUsage = {'server' if names else 'client'}Auth"]
    if names:
        extensions.append(f"subjectAltName = {','.join(sorted(alternatives))}")
    certificate = sign(stem, subject, 365, extensions, "-cert", issuer_path, "-keyfile", key(issuer))
    write(path, certificate + issuer_path.read_bytes(), 0o644)


def will_do(path, issuer_path, alternatives):
    """Like k3s, this overlooks a certificate that is not valid yet."""
    shown = attempt("x509", "-in", path, "-noout", "-ext", "subjectAltName", "-checkend", 120 * DAY, text=True)
    covered = {alternative(name) for name in re.findall(r"(?:DNS|IP Address):([^,\s]+)", shown.stdout)}
    if shown.returncode or not alternatives <= covered:
        return False
    return attempt("verify", "-no_check_time", "-trusted", issuer_path, path).returncode == 0


def alternative(name):
    try:
        return f"IP:{ipaddress.ip_address(name)}"
    except ValueError:
        return f"DNS:{name}"


def key(stem):
    path = stem.with_suffix(".key")
    if not path.exists():
        write(path, openssl("ecparam", "-name", "prime256v1", "-genkey", "-noout"))
    return path


def sign(stem, subject, days, extensions, *signer):
    start = time.time() - 3600
    first, last = (time.strftime("%Y%m%d%H%M%SZ", time.gmtime(moment)) for moment in (start, start + days * DAY))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "index").touch()
        (folder / "serial").write_text(f"01{os.urandom(7).hex()}\n")
        (folder / "config").write_text(CONFIG.format(folder=folder, extensions="\n".join(extensions)))
        openssl("req", "-new", "-key", key(stem), "-subj", subject, "-out", folder / "request")
        return openssl(
            *("ca", "-batch", "-notext", "-config", folder / "config", "-in", folder / "request"),
            *("-startdate", first, "-enddate", last, *signer),
        )
