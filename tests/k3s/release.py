"""Writes a release of the stand-in into MIRROR_DIR/VERSION, reproducibly and with k3s's asset names."""

import argparse
import hashlib
import io
import json
import zipfile
from pathlib import Path

BINARIES = {"amd64": "k3s", "arm64": "k3s-arm64"}


def executable(release, architecture):
    """A zipapp, but without the times of its files."""
    this = Path(__file__)
    sources = [*this.parent.glob("*.py"), this.with_name("flags.yaml")]
    files = {path.name: path.read_bytes() for path in sources if path != this}
    content = io.BytesIO()
    content.write(b"#!/usr/bin/python3 -I\n")
    with zipfile.ZipFile(content, "w") as packed:
        # Gives the two binaries different digests, so that a mix-up shows.
        packed.comment = architecture.encode()
        for name, data in sorted((files | {"release.json": json.dumps(release)}).items()):
            packed.writestr(zipfile.ZipInfo(name), data)
    return content.getvalue()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mirror_dir", type=Path)
    parser.add_argument("version")
    programs = "etcd", "apiserver", "controllerManager"
    for program in programs:
        parser.add_argument(program, type=lambda path: str(Path(path).absolute()))
    parser.add_argument("--broken", action="store_true", help="a release that damages the datastore and exits")
    release = vars(parser.parse_args())
    folder = release.pop("mirror_dir") / release["version"]
    folder.mkdir(parents=True, exist_ok=True)

    for architecture, binary in BINARIES.items():
        assets = {
            f"k3s-airgap-images-{architecture}.tar.zst": f"{release['version']} {architecture}\n".encode(),
            binary: executable(release, architecture),
        }
        for name, data in assets.items():
            (folder / name).write_bytes(data)
        (folder / binary).chmod(0o755)
        lines = (f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in assets.items())
        (folder / f"sha256sum-{architecture}.txt").write_text("".join(lines))


if __name__ == "__main__":
    main()
