"""Publishes a release of Config Connector on this host, laid out as Google's is, and writes the offering for it.

    publish.py DATA OFFERING GROUP...

The manifests and the CRDs of the groups are the real ones from DATA. Only the containers are changed, to busybox.
It writes into the current folder, which must be served on port 8000, and pushes to the registry on port 5000.
"""

import hashlib
import io
import json
import sys
import tarfile
from pathlib import Path
from urllib.request import Request, urlopen

import yaml

REPOSITORY = "127.0.0.1:5000/cnrm/operator"
API = "http://127.0.0.1:5000/v2/cnrm/operator"


def runnable(path):
    objects = [one for one in yaml.load_all(path.read_text(), yaml.CSafeLoader) if one]
    for workload in (one for one in objects if one["kind"] in ("Deployment", "StatefulSet")):
        pod = workload["spec"]["template"]["spec"]
        pod["terminationGracePeriodSeconds"] = 1
        for container in pod["containers"]:
            container.update(image="localhost/busybox:bundled", imagePullPolicy="Never")
            container.update(command=["sleep"], args=["86400"])
            container.pop("readinessProbe", None)
    return yaml.dump_all(objects, Dumper=yaml.CSafeDumper)


def archive(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            tar.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def digest(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


def put(url, content, content_type):
    urlopen(Request(url, content, {"Content-Type": content_type}, method="PUT"))


def push_blob(content, media_type):
    location = urlopen(Request(f"{API}/blobs/uploads/", method="POST")).headers["Location"]
    put(f"{location}&digest={digest(content)}", content, "application/octet-stream")
    return {"mediaType": f"application/vnd.oci.image.{media_type}", "digest": digest(content), "size": len(content)}


def push_image(tag, layers):
    manifest = {
        "schemaVersion": 2,
        "config": push_blob(b'{"architecture": "amd64", "os": "linux"}', "config.v1+json"),
        "layers": [push_blob(archive(files), "layer.v1.tar+gzip") for files in layers],
    }
    put(f"{API}/manifests/{tag}", json.dumps(manifest).encode(), "application/vnd.oci.image.manifest.v1+json")


def main(data, offering_file, *groups):
    data, offering = Path(data), yaml.safe_load(Path(offering_file).read_text())
    version = offering["spec"]["versions"][0]
    system = runnable(next(data.glob("0-cnrm-system-*")))
    files = sorted(file for group in groups for file in data.glob(f"crds/*.{group}.cnrm.*"))
    crds = "\n---\n".join(file.read_text() for file in files)
    Path("system.yaml").write_text(system)
    Path("crds.yaml").write_text(crds)

    package = f"configconnector-operator/channels/packages/configconnector/{version['version']}"
    channel = {f"{package}/crds.yaml": crds, f"{package}/cluster/gcp-identity/0-cnrm-system.yaml": system}
    push_image(version["version"], [{"etc/passwd": ""}, channel, {"configconnector-operator/manager": ""}])
    image = offering["spec"]["presets"]["lean"]["sources"][0]["image"]
    image.update(url=f"oci://{REPOSITORY}:${{version}}", plainHttp=True)

    operator = runnable(next(data.glob("configconnector-operator-*")))
    bundle = archive({"./operator-system/configconnector-operator.yaml": operator})
    Path("release-bundle.tar.gz").write_bytes(bundle)
    version["manifests"]["http"].update(url="http://127.0.0.1:8000/release-bundle.tar.gz", digest=digest(bundle))
    Path("offering.json").write_text(json.dumps(offering))


main(*sys.argv[1:])
