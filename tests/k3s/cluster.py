"""The objects that k3s adds to a cluster. The Node only claims to be Ready: it runs no pods."""

import json
import os
import time

import yaml

import archive
import host
from layout import write
from process import Fatal

STORAGE_CLASS = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {"name": "local-path", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
    "provisioner": "rancher.io/local-path",
    "volumeBindingMode": "WaitForFirstConsumer",
    "reclaimPolicy": "Delete",
}


def deploy_storage(settings, api):
    path = "/apis/storage.k8s.io/v1/storageclasses/local-path"
    manifest = settings.server_dir / "manifests/local-storage.yaml"
    if "local-storage" not in settings.options.get("disable", []):
        write(manifest, yaml.safe_dump(STORAGE_CLASS))
        api.apply(path, STORAGE_CLASS)
    elif manifest.exists():
        api.request("DELETE", path)
        manifest.unlink()


class Node:
    def __init__(self, settings, api):
        self.settings, self.api, self.since = settings, api, now()
        self.path = f"/api/v1/nodes/{settings.node_name}"
        self.object = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": settings.node_name}}
        self.architecture = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]

    def start_network_policy(self):
        """In k3s this races with the kubelet, which corrects the Node's address. Here it always wins."""
        status, answer = self.api.request("GET", self.path)
        if status == 404:
            return
        if status != 200:
            raise OSError(answer)
        node = json.loads(answer)
        known = [one["address"] for one in node["status"].get("addresses", []) if one["type"] == "InternalIP"]
        # The cloud controller copies this one into the status.
        known.append(node["metadata"].get("annotations", {}).get("k3s.io/internal-ip"))
        if set(known) - {None, "127.0.0.1", *host.addresses()}:
            raise Fatal(
                "Failed to start networking: unable to initialize network policy controller: "
                "error getting node subnet: failed to find interface with specified node ip"
            )

    def register(self):
        labels = {
            "kubernetes.io/hostname": self.settings.node_name,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": self.architecture,
            "node.kubernetes.io/instance-type": "k3s",
            "node-role.kubernetes.io/control-plane": "true",
        }
        metadata = self.object["metadata"] | {"labels": labels | self.settings.labels}
        metadata["annotations"] = {"k3s.io/internal-ip": self.settings.node_ip}
        self.api.apply(self.path, self.object | {"metadata": metadata})

    def report(self):
        def condition(kind, status, reason):
            times = {"lastHeartbeatTime": now(), "lastTransitionTime": self.since}
            return {"type": kind, "status": status, "reason": reason, "message": "", **times}

        resources = {"cpu": "2", "memory": "4Gi", "pods": "110"}
        status = {
            "addresses": [
                {"type": "InternalIP", "address": self.settings.node_ip},
                {"type": "Hostname", "address": self.settings.node_name},
            ],
            "capacity": resources,
            "allocatable": resources,
            "conditions": [
                condition("MemoryPressure", "False", "KubeletHasSufficientMemory"),
                condition("DiskPressure", "False", "KubeletHasNoDiskPressure"),
                condition("PIDPressure", "False", "KubeletHasSufficientPID"),
                condition("Ready", "True", "KubeletReady"),
            ],
            "nodeInfo": {
                "kubeletVersion": archive.release()["version"],
                "operatingSystem": "linux",
                "architecture": self.architecture,
            },
        }
        self.api.apply(f"{self.path}/status", self.object | {"status": status})


def now():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
