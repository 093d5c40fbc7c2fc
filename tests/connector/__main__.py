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

PREFIX = "cnrm.cloud.google.com/"
MANAGER, DEFENDER, POLICY = PREFIX + "finalizer", PREFIX + "deletion-defender", PREFIX + "deletion-policy"
OPERATOR = "configconnector.cnrm.cloud.google.com/finalizer"
PODS, CONNECTORS = f"/api/v1/pods?labelSelector={PREFIX}component", "configconnectors.core.cnrm.cloud.google.com"
# Kinds that the cloud names, and the field of the status that alone keeps the name.
SERVER_NAMED = {"CloudIdentityGroup": "externalRef", "IAMServiceAccountKey": "name"}


def running_pods():
    pods = call("GET", PODS)["items"]
    running = (pod for pod in pods if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"])
    return {pod["metadata"]["labels"][PREFIX + "component"]: pod for pod in running}


def kubectl(*arguments, manifests):
    subprocess.run(["kubectl", *arguments, "-f", "-"], input=manifests.encode(), check=True)


def operate(release, connector):
    system = (release / "system.yaml").read_text()
    if connector.is_deleting:
        if OPERATOR not in connector.finalizers:
            return
        if "cnrm-controller-manager" in running_pods():
            call("DELETE", "/apis/apps/v1/namespaces/cnrm-system/statefulsets/cnrm-controller-manager")
        elif crds := definitions():
            for crd in crds:
                call("DELETE", f"{CRDS}/{crd['name']}")
        else:
            kubectl("delete", "--ignore-not-found", "--wait=false", manifests=system)
            connector.drop_finalizers(OPERATOR)
    elif connector.status.get("observedGeneration") != connector.metadata["generation"]:
        connector.change(finalizers=[OPERATOR])
        system = system.replace("secretName: gcp-key", "secretName: " + connector.spec["credentialSecretName"])
        # The CRDs never change here, and are dear to apply.
        manifests = system if connector.status else (release / "crds.yaml").read_text() + "\n---\n" + system
        kubectl("apply", "--server-side", "--force-conflicts", "--field-manager=operator", manifests=manifests)
        connector.report(healthy=True, observedGeneration=connector.metadata["generation"])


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


def turn(release, manager, changes, changed):
    changes.follow(PODS)
    changes.follow(OWN_CRDS)
    pods, connectors = running_pods(), []
    if pods:
        changes.follow(path_of(CONNECTORS))
        connectors = Object.all(CONNECTORS)
    if connectors and "configconnector-operator" in pods:
        operate(release, connectors[0])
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
    manager, changes = Manager(Cloud(cloud_file)), Changes()
    changes.note(PODS)
    while True:
        try:
            turn(Path(release), manager, changes, changes.take())
        except (OSError, HTTPException, subprocess.CalledProcessError) as error:
            print(error, flush=True)
            changes.note(PODS)
        time.sleep(0.3)


main(*sys.argv[1:])
