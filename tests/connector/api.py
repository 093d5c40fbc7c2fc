"""Kubernetes, through `kubectl proxy` on port 8001."""

import json
import threading
from http.client import HTTPException
from urllib.request import Request, urlopen

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
OWN_CRDS = f"{CRDS}?labelSelector=cnrm.cloud.google.com/managed-by-kcc"
PROXY = "http://127.0.0.1:8001"
METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


def call(method, path, body=None, accept="application/json"):
    headers = {"Accept": accept, "Content-Type": "application/merge-patch+json"}
    data = None if body is None else json.dumps(body).encode()
    with urlopen(Request(PROXY + path, data, headers, method=method), timeout=30) as answer:
        return json.load(answer)


def definitions():
    """The metadata of Config Connector's CRDs."""
    listed = call("GET", OWN_CRDS, accept=METADATA)
    return [crd["metadata"] for crd in listed["items"] or []]


def path_of(crd_name):
    plural, group = crd_name.split(".", 1)
    return f"/apis/{group}/v1beta1/{plural}"


class Changes:
    """Which lists are worth reading again. Polling dozens of kinds would take a core from the tests."""

    def __init__(self):
        self.changed, self.watched, self.news = set(), set(), threading.Condition()

    def note(self, path):
        with self.news:
            self.changed.add(path)
            self.news.notify()

    def take(self):
        with self.news:
            self.news.wait_for(lambda: self.changed)
            taken, self.changed = self.changed, set()
        return taken

    def follow(self, path):
        """A watch begins with all that exists, so a gap between two loses nothing."""
        if path not in self.watched:
            self.watched.add(path)
            threading.Thread(target=self.watch, args=[path], daemon=True).start()

    def watch(self, path):
        accept = {"Accept": METADATA.replace("List", "")}
        try:
            for _ in urlopen(Request(f"{PROXY}{path}{'&' if '?' in path else '?'}watch=1", headers=accept)):
                self.note(path)
        except (OSError, HTTPException):
            pass
        finally:
            self.watched.discard(path)
            self.note(path)


class Object:
    def __init__(self, path, body):
        self.path, self.body = path, body

    @classmethod
    def all(cls, crd_name):
        plural, group = crd_name.split(".", 1)
        found = []
        for body in call("GET", path_of(crd_name))["items"]:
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
