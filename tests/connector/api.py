"""Kubernetes, through `kubectl proxy` on port 8001."""

import json
from urllib.request import Request, urlopen

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


def call(method, path, body=None, accept="application/json"):
    headers = {"Accept": accept, "Content-Type": "application/merge-patch+json"}
    data = None if body is None else json.dumps(body).encode()
    with urlopen(Request(f"http://127.0.0.1:8001{path}", data, headers, method=method), timeout=30) as answer:
        return json.load(answer)


def definitions():
    """The metadata of Config Connector's CRDs."""
    listed = call("GET", f"{CRDS}?labelSelector=cnrm.cloud.google.com/managed-by-kcc", accept=METADATA)
    return [crd["metadata"] for crd in listed["items"] or []]


class Object:
    def __init__(self, path, body):
        self.path, self.body = path, body

    @classmethod
    def all(cls, crd_name):
        plural, group = crd_name.split(".", 1)
        found = []
        for body in call("GET", f"/apis/{group}/v1beta1/{plural}")["items"]:
            namespace, name = body["metadata"].get("namespace"), body["metadata"]["name"]
            within = f"namespaces/{namespace}/" if namespace else ""
            found.append(cls(f"/apis/{group}/v1beta1/{within}{plural}/{name}", body))
        return found

    @property
    def metadata(self):
        return self.body["metadata"]

    @property
    def spec(self):
        return self.body.get("spec", {})

    @property
    def status(self):
        return self.body.get("status", {})

    @property
    def finalizers(self):
        return self.metadata.get("finalizers", [])

    @property
    def is_deleting(self):
        return "deletionTimestamp" in self.metadata

    def change(self, **metadata):
        """Fails if the object has changed since it was read."""
        patch = {"metadata": {"resourceVersion": self.metadata["resourceVersion"], **metadata}}
        self.body = call("PATCH", self.path, patch)

    def drop_finalizers(self, *names, **metadata):
        self.change(finalizers=[name for name in self.finalizers if name not in names], **metadata)

    def report(self, **status):
        self.body = call("PATCH", f"{self.path}/status", {"status": status})
