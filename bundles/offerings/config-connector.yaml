apiVersion: moorage.dev/v1alpha1
kind: Offering
metadata:
  name: config-connector
spec:
  description: Google Cloud resources as Kubernetes objects
  namespace: cnrm-system
  versions:
    - version: "1.153.0"
      # `guard` is a ValidatingAdmissionPolicy, which needs this version.
      kubernetes: ">=1.30"
      manifests:
        http:
          url: https://storage.googleapis.com/configconnector-operator/1.153.0/release-bundle.tar.gz
          digest: sha256:e2e46bb51638a39dbbf6e28f35260890d8bc32c4fccc455a02b34c947221e3f2
          path: operator-system/configconnector-operator.yaml
      values: {key: "", serviceAccount: "", services: [], projects: {}, folders: {}, organizations: {}, paused: false}
  channels:
    stable: "1.153.0"
  presets:
    operator:
      description: Google's supported install, with every service. It needs 2 CPUs and 6 GiB
      before:
        - name: only-amd64-nodes
          resources: {apiVersion: v1, kind: Node}
          expect: items.all(node, node.status.nodeInfo.architecture == 'amd64')
          message: Config Connector's images are for amd64 only, and the operator puts them on any node. Use the lean preset.
          timeout: 5s
        # The pods request 970m of CPU and 2.3 GiB, and the CRDs grow the API server to about 1 GiB. A machine with 6
        # GiB reports less than that, because the kernel reserves some.
        - name: large-enough
          during: [Install]
          resources: {apiVersion: v1, kind: Node}
          expect: >-
            [items.filter(node, has(node.status.capacity)).map(node, node.status.capacity)].all(nodes,
              nodes.map(node, node.memory.parseQuantity()).sum() >= '5.5Gi'.parseQuantity() &&
              nodes.map(node, node.cpu.parseQuantity()).sum() >= 2.0)
          message: >-
            The operator preset needs 2 CPUs and 6 GiB of memory, and this cluster's nodes have less. Use --preset lean,
            or a larger machine.
          timeout: 5s
        # The operator would take over objects as they are being pruned.
        - name: not-lean
          resources: &controller {apiVersion: apps/v1, kind: StatefulSet, namespace: cnrm-system, name: cnrm-controller-manager}
          expect: items.all(one, !('moorage.dev/holder' in one.metadata.labels))
          message: >-
            The preset cannot change in place. Go back to --preset lean, or export, uninstall with --abandon,
            install and apply the export.
          timeout: 1s
      after:
        - name: operator-healthy
          resources: {apiVersion: core.cnrm.cloud.google.com/v1beta1, kind: ConfigConnector}
          expect: items.exists(one, has(one.status) && has(one.status.healthy) && one.status.healthy)
          message: See `kubectl describe configconnector`, and the log of the pod in configconnector-operator-system.
        # The operator reports itself healthy as soon as it has applied the workloads, before they run.
        - name: controller-running
          resources: *controller
          expect: >-
            items.exists(one, has(one.status.readyReplicas) && one.status.readyReplicas > 0 &&
              one.status.observedGeneration == one.metadata.generation && one.status.currentRevision == one.status.updateRevision)
          message: See `kubectl describe pods -n cnrm-system`. The lean preset needs less room.
          timeout: 10m
        - name: webhook-running
          resources: {apiVersion: apps/v1, kind: Deployment, namespace: cnrm-system, name: cnrm-webhook-manager}
          expect: items.exists(one, has(one.status.readyReplicas) && one.status.readyReplicas > 0)
          message: See `kubectl describe pods -n cnrm-system`. The lean preset needs less room.
          timeout: 10m
      patches:
        # In the usual manifests, the recorder serves its metrics and pprof on the host's network. Without a key, those
        # manifests also have a prom-to-sd sidecar, which exits outside GKE. The Autopilot manifests, which are in the
        # same image, have neither problem.
        - when: object.kind == 'StatefulSet' && object.metadata.name == 'configconnector-operator'
          merge: {spec: {template: {spec: {containers: [{name: manager, args: [--local-repo=/configconnector-operator/autopilot-channels]}]}}}}
    lean:
      description: Only the chosen services, with no operator and small requests. Google does not support it
      values:
        services: [pubsub, sql, storage]
      before:
        # The ConfigConnector would keep a finalizer that only the operator removes.
        - name: no-operator
          resources: {apiVersion: apps/v1, kind: StatefulSet, namespace: configconnector-operator-system, name: configconnector-operator}
          expect: size(items) == 0
          message: >-
            Google's operator runs on this cluster, and the preset cannot change in place. Go back to --preset operator,
            or export, uninstall with --abandon, install and apply the export.
          timeout: 1s
      valueRules:
        - expect: size(values.services) > 0
          message: choose at least one service, as in --set 'services={storage,pubsub,sql}'
      sources:
        - image:
            url: oci://gcr.io/gke-release/cnrm/operator:${version}
            files:
              - /configconnector-operator/channels/packages/configconnector/${version}/crds.yaml
              - /configconnector-operator/channels/packages/configconnector/${version}/cluster/gcp-identity/0-cnrm-system.yaml
      filters:
        # Leave out the operator, which would recreate every CRD. The controller needs two of the operator's own CRDs.
        - >-
          !('cnrm.cloud.google.com/operator-system' in object.metadata.labels) || object.metadata.name in
          ['configconnectors.core.cnrm.cloud.google.com', 'configconnectorcontexts.core.cnrm.cloud.google.com']
        - >-
          object.kind != 'CustomResourceDefinition' || object.metadata.name.split('.')[1] in values.services + ['core']
        # The image also has the alpha kinds, which the operator does not install.
        - object.kind != 'CustomResourceDefinition' || object.spec.versions.exists(version, version.name == 'v1beta1')
        # The recorder only exports counts, and uses a host port.
        - object.kind != 'HorizontalPodAutoscaler' && !object.metadata.name.contains('recorder')
      patches:
        - when: object.kind in ['Deployment', 'StatefulSet']
          merge: {spec: {template: {spec: {nodeSelector: {kubernetes.io/arch: amd64}}}}}
        # These pods keep watching a kind after its CRD is deleted, so restart them when the services change.
        - when: object.kind == 'StatefulSet'
          merge: {spec: {template: {metadata: {annotations: {config-connector/services: "only ${values.services}"}}}}}
        - when: object.kind == 'Deployment' && object.metadata.name == 'cnrm-webhook-manager'
          merge: {spec: {template: {spec: {containers: [{name: webhook, resources: {requests: {cpu: 20m, memory: 64Mi}}}]}}}}
        - when: object.kind == 'StatefulSet' && object.metadata.name == 'cnrm-deletiondefender'
          merge: {spec: {template: {spec: {containers: [{name: deletiondefender, resources: {requests: {cpu: 20m, memory: 64Mi}}}]}}}}
        - when: object.kind == 'StatefulSet' && object.metadata.name == 'cnrm-controller-manager'
          merge: {spec: {template: {spec: {containers: [{name: manager, resources: {requests: {cpu: 50m, memory: 256Mi}}}]}}}}
        - when: object.kind == 'StatefulSet' && object.metadata.name == 'cnrm-controller-manager' && values.key != ''
          merge:
            spec: {template: {spec: {volumes: [{name: gcp-service-account, secret: {secretName: "gcp-key-${values.key.digest()}"}}]}}}
        - when: object.kind == 'StatefulSet' && object.metadata.name == 'cnrm-controller-manager' && values.key == ''
          merge:
            spec:
              template:
                spec:
                  containers:
                    - name: manager
                      env: [{name: GOOGLE_APPLICATION_CREDENTIALS, $patch: delete}]
                      volumeMounts: [{name: gcp-service-account, $patch: delete}]
                  volumes: [{name: gcp-service-account, $patch: delete}]
  defaultPreset: operator
  parameters: [key, serviceAccount, services, projects, folders, organizations, paused]
  parameterSchemas:
    key: {type: string, description: A service account's JSON key}
    serviceAccount: {type: string, description: "Instead of a key, the address of the Google VM's attached account"}
    services: {type: array, description: "The services to use, such as sql or storage"}
    projects: {type: object, description: Maps each namespace to a project ID}
    folders: {type: object, description: Maps each namespace to a folder number}
    organizations: {type: object, description: Maps each namespace to an organization number}
    paused: {type: boolean, description: Whether to stop all calls to Google Cloud}
  customValues: Deny
  secretValues: [key]
  valueRules:
    - expect: values.key != '' || values.serviceAccount != ''
      message: pass --secret-file key=KEY.json or, on a Google VM, --set serviceAccount=EMAIL for its attached account
    - expect: values.key == '' || values.serviceAccount == ''
      message: give a key or a serviceAccount, not both
    - expect: >-
        values.key == '' || [values.key.parseJson()].all(key, key.type == 'service_account' &&
          key.client_email.contains('@') && key.private_key.contains('PRIVATE KEY-----'))
      message: the key is not a service account's JSON key; make one with `gcloud iam service-accounts keys create`
    - expect: values.serviceAccount == '' || values.serviceAccount.matches('^[^@ ]+@[^@ ]+[.]gserviceaccount[.]com$')
      message: serviceAccount must be an address that ends in .gserviceaccount.com
    - expect: size(values.services + []) >= 0
      message: services must be a list, as in --set 'services={storage,pubsub,sql}'
    - expect: values.services.all(service, service in facts.services)
      message: >-
        there are no services ${values.services.filter(service, !(service in facts.services))};
        a service is the first word of an API group, such as sql in sql.cnrm.cloud.google.com
    - expect: values.projects.all(name, values.projects[name].matches('^([-.a-z0-9]+:)?[a-z][-a-z0-9]{4,28}[a-z0-9]$'))
      message: write --set projects.NAMESPACE=ID, with a project ID and not its name or number
    - expect: >-
        [values.folders, values.organizations].all(ids, ids.all(name, string(ids[name]).matches('^[0-9]+$')))
      message: write --set folders.NAMESPACE=NUMBER or --set organizations.NAMESPACE=NUMBER
    - expect: >-
        values.projects.all(name, !(name in values.folders || name in values.organizations)) &&
          values.folders.all(name, !(name in values.organizations))
      message: a namespace can be in only one of projects, folders and organizations
    - expect: >-
        [values.projects, values.folders, values.organizations].all(ids, ids.all(name,
          name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$') && !(name in ['cnrm-system', 'configconnector-operator-system'])))
      message: a mapped namespace needs a name of lower-case letters, digits and dashes, and cannot be Config Connector's own
    - expect: values.paused in [true, false]
      message: paused must be true or false
  generators:
    # The controller reads its key only at start-up. A new key gets a new Secret name, which restarts the controller.
    - >-
      values.key == '' ? [] : [{'apiVersion': 'v1', 'kind': 'Secret', 'stringData': {'key.json': values.key},
        'metadata': {'name': 'gcp-key-' + values.key.digest(), 'namespace': 'cnrm-system'}}]
    - >-
      [{'apiVersion': 'core.cnrm.cloud.google.com/v1beta1', 'kind': 'ConfigConnector',
        'metadata': {'name': 'configconnector.core.cnrm.cloud.google.com'},
        'spec': {'mode': 'cluster', 'stateIntoSpec': 'Absent', 'actuationMode': values.paused ? 'Paused' : 'Reconciling',
          (values.key == '' ? 'googleServiceAccount' : 'credentialSecretName'):
            values.key == '' ? values.serviceAccount : 'gcp-key-' + values.key.digest()}}]
    - >-
      values.projects.map(name, {'apiVersion': 'v1', 'kind': 'Namespace', 'metadata': {'name': name,
        'labels': {'cloud-guard/mapped': 'project'},
        'annotations': {'cnrm.cloud.google.com/project-id': values.projects[name]}}})
    - >-
      values.folders.map(name, {'apiVersion': 'v1', 'kind': 'Namespace', 'metadata': {'name': name,
        'labels': {'cloud-guard/mapped': 'folder'},
        'annotations': {'cnrm.cloud.google.com/folder-id': string(values.folders[name])}}})
    - >-
      values.organizations.map(name, {'apiVersion': 'v1', 'kind': 'Namespace', 'metadata': {'name': name,
        'labels': {'cloud-guard/mapped': 'organization'},
        'annotations': {'cnrm.cloud.google.com/organization-id': string(values.organizations[name])}}})
  instructions:
    - >-
      size(values.services) == 0 ? ["# To see the least IAM roles, add --set 'services={storage,pubsub,sql}'."] :
        ['# The least IAM roles for these services, in place of Editor. They have not been tried against Google Cloud.',
         values.serviceAccount == '' ? 'ACCOUNT=$(jq -r .client_email key.json)' : 'ACCOUNT=' + values.serviceAccount] +
        (size(values.projects) + size(values.folders) + size(values.organizations) == 0 ? ['PROJECT=$(gcloud config get-value project)'] : [])
    - >-
      (size(values.projects) + size(values.folders) + size(values.organizations) == 0 ? ['projects add-iam-policy-binding $PROJECT'] :
        values.projects.map(name, 'projects add-iam-policy-binding ' + values.projects[name]) +
        values.folders.map(name, 'resource-manager folders add-iam-policy-binding ' + string(values.folders[name])) +
        values.organizations.map(name, 'organizations add-iam-policy-binding ' + string(values.organizations[name]))
      ).map(command, values.services.filter(service, service in facts.roles).map(service, facts.roles[service].map(role,
        'gcloud ' + command + ' --member serviceAccount:$ACCOUNT --role roles/' + role)))
    - >-
      values.services.filter(service, service in facts.furtherRoles).map(service,
        '# Only if you need them, for ' + service + ': ' + facts.furtherRoles[service] + '.')
    - >-
      values.services.filter(service, !(service in facts.roles)).map(service,
        service in facts.services ? '# No role is on record for ' + service + '. Grant the admin role of that service.' :
          '# There is no service ' + service + '.')
  before:
    - name: amd64-node
      resources: {apiVersion: v1, kind: Node}
      expect: items.exists(node, node.status.nodeInfo.architecture == 'amd64')
      message: Config Connector's images are for amd64 only, and this cluster has no such node. Choose another with --cluster.
      timeout: 5s
  precious:
    - &resources {group: "*.cnrm.cloud.google.com", category: gcp}
    # Deleting the ConfigConnector makes the operator delete every CRD.
    - &installation {group: core.cnrm.cloud.google.com, kind: ConfigConnector}
  disposable: [*installation]
  kinds:
    - group: core.cnrm.cloud.google.com
      kind: ConfigConnector
      # Only the operator writes a status, so under `lean` there is none.
      healthy: &healthy "!has(object.status) || (has(object.status.healthy) && object.status.healthy)"
      failed: &failed has(object.status) && has(object.status.errors) && size(object.status.errors) > 0
      message: &error "has(object.status.errors) ? object.status.errors[0] : 'the operator has not finished'"
      paused: &paused has(object.spec.actuationMode) && object.spec.actuationMode == 'Paused'
    - {group: core.cnrm.cloud.google.com, kind: ConfigConnectorContext, healthy: *healthy, failed: *failed, message: *error, paused: *paused}
    - group: "*.cnrm.cloud.google.com"
      category: gcp
      reports: true
      # A missing reference is sometimes reported as a failed update.
      waiting: "^(DependencyNot(Ready|Found):|UpdateFailed: .*reference.* (not found|is not ready))"
      working: "^(Updating|Creating|Deleting):"
      # Creating a database or a cluster can take this long.
      patience: 30m
      nextStep: Correct its spec, or give the service account the role that `moorage catalog config-connector` prints.
  # The pods create these objects for their webhooks. Left behind, the webhooks would reject every later write. The
  # Secrets contain the webhooks' keys.
  leftovers:
    - {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, name: mutating-webhook.cnrm.cloud.google.com}
    - {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, name: validating-webhook.cnrm.cloud.google.com}
    - {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, name: abandon-on-uninstall.cnrm.cloud.google.com}
    - {apiVersion: v1, kind: Service, namespace: cnrm-system, name: cnrm-validating-webhook}
    - {apiVersion: v1, kind: Service, namespace: cnrm-system, name: abandon-on-uninstall}
    - {apiVersion: v1, kind: Secret, namespace: cnrm-system, name: cnrm-webhook-cert-cnrm-validating-webhook}
    - {apiVersion: v1, kind: Secret, namespace: cnrm-system, name: cnrm-webhook-cert-abandon-on-uninstall}
  pauseAfterRestore:
    except: [cnrm-webhook-manager, cnrm-deletiondefender]
  externalResources:
    kinds: [*resources]
    abandon: {cnrm.cloud.google.com/deletion-policy: abandon}
    finalizers: [cnrm.cloud.google.com/finalizer, cnrm.cloud.google.com/deletion-defender]
    pause:
      apiVersion: core.cnrm.cloud.google.com/v1beta1
      kind: ConfigConnector
      metadata: {name: configconnector.core.cnrm.cloud.google.com}
      spec: {actuationMode: Paused}
    # In other kinds, a `secretRef` refers to a Secret Manager secret.
    secrets: >-
      object.kind == 'BigQueryConnectionConnection' && has(object.spec.cloudSQL) && has(object.spec.cloudSQL.credential) &&
        has(object.spec.cloudSQL.credential.secretRef) ? [object.spec.cloudSQL.credential.secretRef] : []
    # The ID is the last segment of the name. For a tag binding, it is the whole name.
    identify: >-
      !(object.kind in facts.serverNamed) || !has(object.status) || (has(object.spec) && has(object.spec.resourceID)) ? {} :
        (['externalRef', 'name'].filter(field, field in object.status).map(field, object.status[field])
          .map(name, object.kind.endsWith('TagBinding') ? [name] : name.split('/'))
          .map(parts, {'spec': {'resourceID': parts[size(parts) - 1]}}) + [{}])[0]
    unacquirable: >-
      object.kind in facts.unacquirable ? 'the cloud names it, and its kind has no field for that name' :
        object.kind in facts.serverNamed && !(has(object.spec) && has(object.spec.resourceID)) ?
        'the cloud names it, and no name is on record; if it exists, set spec.resourceID' : ''
  guard:
    - apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingAdmissionPolicy
      metadata: {name: cloud-guard}
      spec:
        matchConstraints:
          resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [DELETE]}]
        matchConditions:
          - name: cloud-resource-or-mapped-namespace
            expression: >-
              request.resource.group.endsWith('.cnrm.cloud.google.com') ?
                !('.' + request.resource.group).endsWith('.core.cnrm.cloud.google.com') :
                request.resource.group == '' && request.resource.resource == 'namespaces' &&
                  oldObject.metadata.?labels['cloud-guard/mapped'].hasValue()
        variables:
          - {name: isNamespace, expression: "request.resource.group == ''"}
          - {name: marks, expression: "oldObject.metadata.?annotations.orValue({})"}
        validations:
          - expression: >-
              has(oldObject.metadata.deletionTimestamp) || variables.marks[?'cloud-guard/confirm-delete'].orValue('') == 'true' ||
                (!variables.isNamespace && (
                  variables.marks[?'cnrm.cloud.google.com/deletion-policy'].orValue('') == 'abandon' ||
                  (has(namespaceObject.metadata.deletionTimestamp) && has(namespaceObject.metadata.annotations) &&
                    namespaceObject.metadata.annotations[?'cloud-guard/confirm-delete'].orValue('') == 'true')))
            reason: Forbidden
            messageExpression: >-
              variables.isNamespace ?
                'this would delete every cloud resource in the namespace. To confirm, annotate it cloud-guard/confirm-delete=true' :
                'this would delete the cloud resource. To confirm, annotate it cloud-guard/confirm-delete=true; ' +
                'to keep the resource, annotate it cnrm.cloud.google.com/deletion-policy=abandon'
    - apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingAdmissionPolicyBinding
      metadata: {name: cloud-guard}
      spec: {policyName: cloud-guard, validationActions: [Deny]}
    # If a namespace is not mapped to a project, Config Connector uses the namespace's name as the project ID.
    - apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingAdmissionPolicy
      metadata: {name: cloud-guard-project}
      spec:
        matchConstraints:
          resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE], scope: Namespaced}]
        matchConditions:
          - name: cloud-resource
            expression: >-
              request.resource.group.endsWith('.cnrm.cloud.google.com') &&
                !('.' + request.resource.group).endsWith('.core.cnrm.cloud.google.com')
        variables:
          - {name: annotations, expression: "object.metadata.?annotations.orValue({})"}
          - {name: spec, expression: "object.?spec.orValue({})"}
          - name: isMapped
            expression: >-
              has(namespaceObject.metadata.annotations) &&
                namespaceObject.metadata.annotations[?'cnrm.cloud.google.com/project-id'].orValue('') != ''
          # Config Connector's webhook has already added its guess. Only a value that the client wrote has a field
          # manager.
          - name: namesProject
            expression: >-
              object.metadata.?managedFields.orValue([]).exists(entry,
                entry.?fieldsV1[?'f:metadata'][?'f:annotations'][?'f:cnrm.cloud.google.com/project-id'].hasValue() ||
                entry.?fieldsV1[?'f:spec'][?'f:projectRef'].hasValue())
          - name: hasProject
            expression: "'cnrm.cloud.google.com/project-id' in variables.annotations || 'projectRef' in variables.spec"
          # A `resourceRef` with only a kind means the namespace's project.
          - name: needsNoProject
            expression: >-
              request.resource.group.split('.')[0] in ['accesscontextmanager', 'billingbudgets', 'cloudidentity'] ||
                request.kind.kind in ['Folder', 'Project'] ||
                ['folder-id', 'organization-id'].exists(name, 'cnrm.cloud.google.com/' + name in variables.annotations) ||
                ['folderRef', 'organizationRef', 'billingAccountRef', 'parentRef'].exists(field, field in variables.spec) ||
                ['name', 'external'].exists(field, variables.spec[?'resourceRef'][?field].orValue('') != '')
        validations:
          - expression: variables.isMapped || variables.namesProject || (variables.needsNoProject && !variables.hasProject)
            reason: Forbidden
            messageExpression: >-
              'the namespace ' + request.namespace + ' is mapped to no Google project, and Config Connector would take its ' +
              'name for one. Annotate the namespace or this object with cnrm.cloud.google.com/project-id=PROJECT'
    - apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingAdmissionPolicyBinding
      metadata: {name: cloud-guard-project}
      spec: {policyName: cloud-guard-project, validationActions: [Deny]}
  facts:
    # Model-labelled: each role includes the service's main permission to create resources.
    roles:
      artifactregistry: [artifactregistry.admin]
      bigquery: [bigquery.admin]
      compute: [compute.networkAdmin]
      container: [container.clusterAdmin, iam.serviceAccountUser]
      dns: [dns.admin]
      iam: [iam.serviceAccountAdmin]
      kms: [cloudkms.admin]
      logging: [logging.configWriter]
      monitoring: [monitoring.editor]
      pubsub: [pubsub.editor]
      redis: [redis.admin]
      resourcemanager: []
      run: [run.admin, iam.serviceAccountUser]
      secretmanager: [secretmanager.admin]
      serviceusage: [serviceusage.serviceUsageAdmin]
      spanner: [spanner.admin]
      sql: [cloudsql.admin]
      storage: [storage.admin]
    furtherRoles:
      compute: compute.securityAdmin for firewalls, compute.instanceAdmin.v1 for VMs
      iam: >-
        iam.serviceAccountKeyAdmin for keys, iam.roleAdmin for custom roles, and resourcemanager.projectIamAdmin
        for a project's bindings, which can grant itself anything
      pubsub: pubsub.admin to set IAM on topics
      resourcemanager: resourcemanager.folderAdmin and resourcemanager.projectCreator on the parent, billing.user on the billing account
    # Kinds whose resources get their ID from the cloud.
    serverNamed: [
      AccessContextManagerAccessPolicy, ApigeeEnvgroupAttachment, ApigeeInstanceAttachment, ApigeeOrganization,
      BigQueryConnectionConnection, BigQueryDataTransferConfig, BigQueryReservationAssignment, BillingBudgetsBudget,
      CloudIdentityGroup, CloudIdentityMembership, ComputeFirewallPolicy, DLPDeidentifyTemplate, DLPInspectTemplate,
      DLPJobTrigger, DLPStoredInfoType, DataCatalogPolicyTag, DataCatalogTaxonomy, DocumentAIProcessorVersion,
      EssentialContactsContact, Folder, IAPBrand, IAPIdentityAwareProxyClient, IdentityPlatformTenant, KMSKeyHandle,
      MonitoringAlertPolicy, MonitoringGroup, MonitoringNotificationChannel, MonitoringUptimeCheckConfig,
      RecaptchaEnterpriseKey, ResourceManagerLien, SQLSSLCert, SecretManagerSecretVersion, StorageAnywhereCache,
      StorageNotification, StorageTransferJob, TagsLocationTagBinding, TagsTagBinding, TagsTagKey, TagsTagValue,
      VertexAIDataset, VertexAIIndex]
    unacquirable: [CloudBuildTrigger, DataflowFlexTemplateJob, FirestoreIndex, IAMServiceAccountKey]
    services: [
      accesscontextmanager, alloydb, apigateway, apigee, apphub, artifactregistry, asset, backupdr, bigquery,
      bigqueryanalyticshub, bigquerybiglake, bigqueryconnection, bigquerydatatransfer, bigqueryreservation,
      bigtable, billingbudgets, binaryauthorization, certificatemanager, cloudbuild, clouddeploy, cloudfunctions,
      cloudidentity, cloudids, cloudquota, cloudscheduler, composer, compute, configcontroller, container,
      containeranalysis, containerattached, datacatalog, dataflow, dataform, datafusion, dataproc, dlp, dns,
      documentai, edgecontainer, edgenetwork, essentialcontacts, eventarc, filestore, firestore, gkehub, iam, iap,
      identityplatform, kms, logging, managedkafka, memcache, memorystore, metastore, monitoring,
      networkconnectivity, networksecurity, networkservices, notebooks, orgpolicy, osconfig, privateca,
      privilegedaccessmanager, pubsub, pubsublite, recaptchaenterprise, redis, resourcemanager, run, secretmanager,
      securesourcemanager, servicedirectory, servicenetworking, serviceusage, sourcerepo, spanner, speech, sql,
      storage, storagetransfer, tags, vertexai, vmwareengine, vpcaccess, workstations]
