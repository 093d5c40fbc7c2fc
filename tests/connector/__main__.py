"""A stand-in for Config Connector's operator, deletion defender and manager. Each works only while its pod runs.

    python3 tests/connector RELEASE_FOLDER CLOUD_FILE

| What happens                             | The cloud resource is                          |
| ---------------------------------------- | ---------------------------------------------- |
| The object, or its namespace, is deleted | deleted, unless the object says `abandon`      |
| Its CRD is deleted                       | kept; the object is stuck without the defender |
| The same, its defender's finalizer gone  | deleted                                        |
| The ConfigConnector is deleted           | kept; the operator deletes every CRD           |
| The object is deleted while paused       | kept, with the object stuck, until the resume  |

It knows only cluster mode, so no ConfigConnectorContext.
"""

import base64
import json
import subprocess
import sys
import time
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError

from api import CRDS, OWN_CRDS, Changes, Object, call, definitions, path_of
from cloud import Cloud
from release import load

PREFIX = "cnrm.cloud.google.com/"
MANAGER, DEFENDER, POLICY = PREFIX + "finalizer", PREFIX + "deletion-defender", PREFIX + "deletion-policy"
OPERATOR = "configconnector.cnrm.cloud.google.com/finalizer"
PODS, CONNECTORS = f"/api/v1/pods?labelSelector={PREFIX}component", "configconnectors.core.cnrm.cloud.google.com"
# Kinds that the cloud names, and the field of the status that alone keeps the name.
SERVER_NAMED = {"CloudIdentityGroup": "externalRef", "IAMServiceAccountKey": "name"}
# For each component, its Service and its configurations.
WEBHOOKS = {
    "cnrm-webhook-manager": ("cnrm-validating-webhook", {"Validating": "validating-webhook", "Mutating": "mutating-webhook"}),
    "cnrm-deletiondefender": ("abandon-on-uninstall", {"Validating": "abandon-on-uninstall"}),
}


def running_pods():
    pods = call("GET", PODS)["items"]
    running = (pod for pod in pods if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"])
    return {pod["metadata"]["labels"][PREFIX + "component"]: pod for pod in running}


def apply(objects, manager):
    command = ["kubectl", "apply", "--server-side", "--force-conflicts", f"--field-manager={manager}", "-f", "-"]
    subprocess.run(command, input=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}).encode(), check=True)


class Operator:
    def __init__(self, image):
        self.image, self.reconciled = image, None

    def reconcile(self, pod, connector):
        seen = (pod["metadata"]["uid"], connector.metadata["uid"], connector.metadata["generation"])
        if connector.is_deleting:
            self.finalize(connector)
        elif self.reconciled != seen:
            connector.change(finalizers=[OPERATOR])
            apply(self.manifests(pod, connector), "operator")
            connector.report(healthy=True, observedGeneration=connector.metadata["generation"])
            self.reconciled = seen

    def manifests(self, pod, connector):
        """From the folder that its flag names, for the identity that is asked for, and all owned by the ConfigConnector."""
        flags = dict(flag.split("=") for flag in pod["spec"]["containers"][0]["args"])
        (package,) = (self.image / flags["--local-repo"].lstrip("/")).glob("packages/configconnector/*")
        identity = "workload-identity" if "googleServiceAccount" in connector.spec else "gcp-identity"
        system = (package / "cluster" / identity / "0-cnrm-system.yaml").read_text()
        objects = load(system.replace("secretName: gcp-key", f"secretName: {connector.spec.get('credentialSecretName')}"))
        # The CRDs never change here, and are dear to apply.
        if not connector.status:
            crds = load((package / "crds.yaml").read_text())
            objects += [crd for crd in crds if any(one["name"] == "v1beta1" for one in crd["spec"]["versions"])]
        owner = {field: connector.body[field] for field in ("apiVersion", "kind")}
        owner |= {"name": connector.metadata["name"], "uid": connector.metadata["uid"], "controller": True}
        for one in objects:
            one["metadata"]["ownerReferences"] = [owner]
        return objects

    def finalize(self, connector):
        """It leaves the rest to the garbage collector."""
        if OPERATOR not in connector.finalizers:
            return
        if "cnrm-controller-manager" in running_pods():
            call("DELETE", "/apis/apps/v1/namespaces/cnrm-system/statefulsets/cnrm-controller-manager")
        elif crds := definitions():
            for crd in crds:
                call("DELETE", f"{CRDS}/{crd['name']}")
        else:
            connector.drop_finalizers(OPERATOR)


class Webhooks:
    """What the pods make for their webhooks when they start. The configurations are empty, since busybox cannot answer."""

    def __init__(self):
        self.started = set()

    def register(self, pods):
        for component, (service, configurations) in WEBHOOKS.items():
            if component in pods and pods[component]["metadata"]["uid"] not in self.started:
                within = {"namespace": "cnrm-system"}
                objects = [
                    {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": f"cnrm-webhook-cert-{service}", **within}},
                    {"apiVersion": "v1", "kind": "Service", "metadata": {"name": service, **within}, "spec": {"ports": [{"port": 443}]}},
                ]
                for kind, name in configurations.items():
                    head = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": f"{kind}WebhookConfiguration"}
                    objects.append({**head, "metadata": {"name": f"{name}.cnrm.cloud.google.com"}})
                apply(objects, component)
                self.started.add(pods[component]["metadata"]["uid"])


def defend(resource):
    if not resource.is_deleting or DEFENDER not in resource.finalizers:
        return
    _, _, group, *_, plural, _ = resource.path.split("/")
    if "deletionTimestamp" in call("GET", f"{CRDS}/{plural}.{group}")["metadata"]:
        resource.drop_finalizers(DEFENDER, MANAGER, annotations={POLICY: "abandon"})
    else:
        resource.drop_finalizers(DEFENDER)


class Manager:
    def __init__(self, cloud):
        self.cloud, self.pod = cloud, None

    def run_in(self, pod):
        """Like the real one, it reads its key only when it starts."""
        if self.pod != pod["metadata"]["uid"]:
            key = "attached"
            for volume in (one for one in pod["spec"]["volumes"] if "secret" in one):
                secret = call("GET", f"/api/v1/namespaces/cnrm-system/secrets/{volume['secret']['secretName']}")
                key = json.loads(base64.b64decode(secret["data"]["key.json"]))["private_key_id"]
            self.cloud.log_in(key)
            self.pod = pod["metadata"]["uid"]

    def name_of(self, resource):
        kind, metadata = resource.body["kind"], resource.metadata
        namespace = call("GET", f"/api/v1/namespaces/{metadata['namespace']}")["metadata"]
        annotations = {**namespace.get("annotations", {}), **metadata.get("annotations", {})}
        own = resource.spec.get("resourceID")
        if kind in SERVER_NAMED:
            own = own or resource.status.get(SERVER_NAMED[kind], "").split("/")[-1] or self.cloud.new_id()
        return f"{annotations.get(PREFIX + 'project-id', namespace['name'])}/{kind}/{own or metadata['name']}"

    def reconcile(self, resource, is_paused):
        if not resource.is_deleting and MANAGER not in resource.finalizers:
            resource.change(finalizers=sorted({*resource.finalizers, MANAGER, DEFENDER}))
        if is_paused:
            return
        if resource.is_deleting:
            if MANAGER in resource.finalizers and DEFENDER not in resource.finalizers:
                if resource.metadata.get("annotations", {}).get(POLICY) != "abandon":
                    self.cloud.delete(self.name_of(resource))
                resource.drop_finalizers(MANAGER)
        elif resource.status.get("observedGeneration") != resource.metadata["generation"]:
            name, field = self.name_of(resource), SERVER_NAMED.get(resource.body["kind"])
            self.cloud.ensure(name, resource.spec)
            ready = {"type": "Ready", "status": "True", "reason": "UpToDate", "message": "The resource is up to date"}
            identity = {field: name} if field else {}
            resource.report(conditions=[ready], observedGeneration=resource.metadata["generation"], **identity)


def turn(operator, webhooks, manager, changes, changed):
    changes.follow(PODS)
    changes.follow(OWN_CRDS)
    pods, connectors = running_pods(), []
    if pods:
        changes.follow(path_of(CONNECTORS))
        connectors = Object.all(CONNECTORS)
    if connectors and "configconnector-operator" in pods:
        operator.reconcile(pods["configconnector-operator"], connectors[0])
    webhooks.register(pods)
    if pod := pods.get("cnrm-controller-manager"):
        manager.run_in(pod)
    is_paused = any(one.spec.get("actuationMode") == "Paused" for one in connectors)
    concerns_all = changed & {PODS, OWN_CRDS, path_of(CONNECTORS)}
    for name in (crd["name"] for crd in definitions() if concerns_all or path_of(crd["name"]) in changed):
        changes.follow(path_of(name))
        try:
            for resource in Object.all(name):
                if "cnrm-deletiondefender" in pods:
                    defend(resource)
                if pod:
                    manager.reconcile(resource, is_paused)
        except HTTPError as error:
            print(name, error, flush=True)
            changes.note(path_of(name))


def main(release, cloud_file):
    operator, webhooks = Operator(Path(release)), Webhooks()
    manager, changes = Manager(Cloud(cloud_file)), Changes()
    changes.note(PODS)
    while True:
        try:
            turn(operator, webhooks, manager, changes, changes.take())
        except (OSError, HTTPException, subprocess.CalledProcessError) as error:
            print(error, flush=True)
            changes.note(PODS)
        time.sleep(0.3)


main(*sys.argv[1:])
