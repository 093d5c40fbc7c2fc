apiVersion: moorage.dev/v1alpha1
kind: Offering
metadata:
  name: external-secrets
spec:
  description: Keeps Kubernetes Secrets in step with Vault and cloud secret managers
  namespace: external-secrets
  # The ranges come from upstream's support table. Upstream advises upgrading one minor version at a time.
  upgrades: {stepBy: Minor}
  versions:
    - version: "2.9.0"
      kubernetes: ">=1.36, <1.37"
      chart: {url: "https://charts.external-secrets.io", name: external-secrets, version: "2.9.0"}
      values: &common
        crds:
          # Deleting the CRDs would delete every ExternalSecret, and the Secrets that they own.
          annotations: {helm.sh/resource-policy: keep}
    - version: "2.8.0"
      kubernetes: ">=1.35, <1.37"
      chart: {url: "https://charts.external-secrets.io", name: external-secrets, version: "2.8.0"}
      values: *common
    - version: "2.7.0"
      kubernetes: ">=1.35, <1.36"
      chart: {url: "https://charts.external-secrets.io", name: external-secrets, version: "2.7.0"}
      values: *common
    - version: "2.6.0"
      kubernetes: ">=1.34, <1.36"
      chart: {url: "https://charts.external-secrets.io", name: external-secrets, version: "2.6.0"}
      values: *common
  channels:
    # The newest version that supports both Kubernetes 1.34 and 1.35. Upstream patches only its newest minor version.
    stable: "2.6.0"
    latest: "2.9.0"
  presets:
    standard:
      description: One replica of each part, serving every namespace
    ha:
      description: Two replicas of the controller and the webhook, with disruption budgets
      values:
        replicaCount: 2
        # Without leader election, both replicas would write every Secret.
        leaderElect: true
        podDisruptionBudget: {enabled: true}
        webhook:
          replicaCount: 2
          podDisruptionBudget: {enabled: true}
    single-namespace:
      description: Serves only its own namespace, or the one in scopedNamespace, and no cluster-wide stores
      values:
        scopedRBAC: true
  defaultPreset: standard
  parameters:
    - global.imagePullSecrets
    - global.nodeSelector
    - global.tolerations
    - scopedNamespace
    - concurrent
    - leaderElect
    - serviceAccount.annotations
    - serviceMonitor.enabled
    - log
    - replicaCount
    - resources
    - nodeSelector
    - tolerations
    - webhook.log
    - webhook.replicaCount
    - webhook.resources
    - webhook.nodeSelector
    - webhook.tolerations
    - certController.log
    - certController.resources
    - certController.nodeSelector
    - certController.tolerations
  parameterSchemas:
    global.imagePullSecrets: {type: array, description: The Secrets for pulling the images of every component}
    global.nodeSelector: {type: object, description: The labels of the nodes that may run every component}
    global.tolerations: {type: array, description: The tolerations of every component}
    scopedNamespace: {type: string, description: The only namespace to reconcile}
    concurrent: {type: integer, minimum: 1, description: How many ExternalSecrets are reconciled at once}
    leaderElect: {type: boolean, description: Whether the pods elect one leader}
    serviceAccount.annotations: {type: object, description: Annotations for the ServiceAccount of the controller}
    serviceMonitor.enabled: {type: boolean, description: Whether to create a ServiceMonitor}
    log: {type: object, description: The log settings of the controller}
    replicaCount: {type: integer, minimum: 0, description: The number of pods of the controller}
    resources: {type: object, description: The CPU and memory of the controller}
    nodeSelector: {type: object, description: The labels of the nodes that may run the controller}
    tolerations: {type: array, description: The tolerations of the controller}
    webhook.log: {type: object, description: The log settings of the webhook}
    webhook.replicaCount: {type: integer, minimum: 0, description: The number of pods of the webhook}
    webhook.resources: {type: object, description: The CPU and memory of the webhook}
    webhook.nodeSelector: {type: object, description: The labels of the nodes that may run the webhook}
    webhook.tolerations: {type: array, description: The tolerations of the webhook}
    certController.log: {type: object, description: The log settings of the certificate controller}
    certController.resources: {type: object, description: The CPU and memory of the certificate controller}
    certController.nodeSelector: {type: object, description: The labels of the nodes that may run the certificate controller}
    certController.tolerations: {type: array, description: The tolerations of the certificate controller}
  # After a restore, these kinds would write the backup's old values to the provider.
  pauseAfterRestore:
    kinds: [{group: external-secrets.io, kind: PushSecret}, {group: external-secrets.io, kind: ClusterPushSecret}]
    except: [external-secrets-webhook, external-secrets-cert-controller]
  kinds:
    - group: external-secrets.io
      reports: true
      # Only a PushSecret reports this. An ExternalSecret has the same message for every provider error.
      waiting: "SecretStore.* (is not ready|not found)"
      # The controllers set Ready to false only on a failure, so no message means work in progress.
      working: "^$"
      # `syncedResourceVersion` begins with the generation that was last synced. Some objects are synced only once.
      outdated: >-
        has(object.status.syncedResourceVersion) &&
          !object.status.syncedResourceVersion.startsWith(string(object.metadata.generation) + '-') &&
          object.status.conditions.exists(one, one.type == 'Ready' && one.status == 'True') &&
          [has(object.spec.refreshPolicy) ? object.spec.refreshPolicy : 'Periodic'].all(policy, policy == 'OnChange' ||
            (policy == 'Periodic' && !(has(object.spec.refreshInterval) && object.spec.refreshInterval.matches('^(0+[a-z]*)+$'))))
      nextStep: The cause is in the object's events. Look at its SecretStore too.
