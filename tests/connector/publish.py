"""Publishes a release of Config Connector on this host, laid out as Google's is, and writes the offering for it.

    publish.py offered|test-data FOLDER OFFERING SERVICE...

The manifests and the CRDs of the services are the real ones from FOLDER. Only the containers are changed, to busybox.
It writes into the current folder, which must be served on port 8000, and pushes to the registry on port 5000.
"""

import hashlib
import io
import json
import sys
import tarfile
from pathlib import Path
from urllib.request import Request, urlopen

import release
import yaml

REPOSITORY = "127.0.0.1:5000/cnrm/operator"
API = "http://127.0.0.1:5000/v2/cnrm/operator"


def runnable(objects):
    for pod in release.pods(objects):
        pod["terminationGracePeriodSeconds"] = 1
        for container in pod["containers"]:
            script = "exec sleep 86400"
            container.pop("readinessProbe", None)
            # Without the metadata of a GKE node, the real sidecar exits at its start. The probe keeps it from
            # counting as ready for the instant that it runs.
            if container["name"] == "prom-to-sd":
                script, container["readinessProbe"] = "exit 255", {"exec": {"command": ["false"]}}
            container.update(image="localhost/busybox:bundled", imagePullPolicy="Never", command=["sh", "-c", script, "sh"])
            container.setdefault("securityContext", {}).setdefault("runAsUser", 65534)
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


def main(source, folder, offering_file, *services):
    offering = yaml.safe_load(Path(offering_file).read_text())
    found = release.offered(Path(folder), offering) if source == "offered" else release.from_test_data(Path(folder))
    version = offering["spec"]["versions"][0]
    version["version"] = offering["spec"]["channels"]["stable"] = found.version

    crds = "\n---\n".join(crd for crd in found.crds if release.service_of(crd) in services)
    files = {}
    for (channel, identity), system in found.systems.items():
        package = f"configconnector-operator/{channel}/packages/configconnector/{found.version}"
        files |= {f"{package}/crds.yaml": crds, f"{package}/cluster/{identity}/0-cnrm-system.yaml": runnable(system)}
    # The stand-in for the operator reads the files of its image from here.
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    push_image(found.version, [{"etc/passwd": ""}, files, {"configconnector-operator/manager": ""}])
    image = offering["spec"]["presets"]["lean"]["sources"][0]["image"]
    image.update(url=f"oci://{REPOSITORY}:${{version}}", plainHttp=True)

    bundle = archive({"./operator-system/configconnector-operator.yaml": runnable(found.operator)})
    Path("release-bundle.tar.gz").write_bytes(bundle)
    version["manifests"]["http"].update(url="http://127.0.0.1:8000/release-bundle.tar.gz", digest=digest(bundle))
    Path("offering.json").write_text(json.dumps(offering))
    print(f"controllers {found.version}, operator {release.version_of(found.operator, release.OPERATOR_VERSION)}")


main(*sys.argv[1:])
