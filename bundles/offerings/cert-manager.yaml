apiVersion: moorage.dev/v1alpha1
kind: Offering
metadata:
  name: cert-manager
spec:
  description: Issues and renews TLS certificates from ACME, Vault or a private CA
  namespace: cert-manager
  # Upstream advises upgrading one minor version at a time.
  upgrades: {stepBy: Minor}
  versions:
    - version: "1.21.1"
      kubernetes: ">=1.33, <1.37"
      chart: {url: "oci://quay.io/jetstack/charts/cert-manager", version: "v1.21.1"}
      values: &common
        # The chart installs no CRDs by default. Keeping the CRDs keeps users' Certificates and Issuers.
        crds: {enabled: true, keep: true}
    - version: "1.20.3"
      kubernetes: ">=1.32, <1.36"
      chart: {url: "oci://quay.io/jetstack/charts/cert-manager", version: "v1.20.3"}
      values: *common
  channels:
    stable: "1.21.1"
  presets:
    standard:
      description: One replica each of the controller, the webhook and the CA injector
      # The chart sets no resource requests, so its pods would be evicted first. docs/reference/performance.md has the
      # measurements.
      values:
        resources: &controller {requests: {cpu: 10m, memory: 64Mi}}
        webhook:
          resources: &helper {requests: {cpu: 10m, memory: 32Mi}}
        cainjector:
          resources: *helper
    ha:
      description: Several replicas of each part, with disruption budgets, for clusters with more than one node
      values:
        replicaCount: 2
        resources: *controller
        podDisruptionBudget: {enabled: true}
        webhook:
          # While the webhook is down, no cert-manager object can be written.
          replicaCount: 3
          resources: *helper
          podDisruptionBudget: {enabled: true}
        cainjector:
          replicaCount: 2
          resources: *helper
          podDisruptionBudget: {enabled: true}
  defaultPreset: standard
  parameters:
    - global.logLevel
    - global.imagePullSecrets
    - global.priorityClassName
    - global.leaderElection.namespace
    - dns01RecursiveNameservers
    - dns01RecursiveNameserversOnly
    - ingressShim
    - serviceAccount.annotations
    - prometheus.servicemonitor.enabled
    - replicaCount
    - resources
    - nodeSelector
    - tolerations
    - webhook.replicaCount
    - webhook.resources
    - webhook.nodeSelector
    - webhook.tolerations
    - cainjector.replicaCount
    - cainjector.resources
    - cainjector.nodeSelector
    - cainjector.tolerations
    - startupapicheck.enabled
    - startupapicheck.nodeSelector
    - startupapicheck.tolerations
  parameterSchemas:
    global.logLevel: {type: integer, description: The verbosity of every component}
    global.imagePullSecrets: {type: array, description: The Secrets for pulling the images of every component}
    global.priorityClassName: {type: string, description: The PriorityClass of every component}
    global.leaderElection.namespace: {type: string, description: The namespace of the leader election Leases}
    dns01RecursiveNameservers: {type: string, description: "The name servers for DNS-01 checks, as HOST:PORT with commas between them"}
    dns01RecursiveNameserversOnly: {type: boolean, description: Whether DNS-01 checks use only those name servers}
    ingressShim: {type: object, description: The default issuer for Ingresses}
    serviceAccount.annotations: {type: object, description: Annotations for the ServiceAccount of the controller}
    prometheus.servicemonitor.enabled: {type: boolean, description: Whether to create a ServiceMonitor}
    replicaCount: {type: integer, minimum: 0, description: The number of pods of the controller}
    resources: {type: object, description: The CPU and memory of the controller}
    nodeSelector: {type: object, description: The labels of the nodes that may run the controller}
    tolerations: {type: array, description: The tolerations of the controller}
    webhook.replicaCount: {type: integer, minimum: 0, description: The number of pods of the webhook}
    webhook.resources: {type: object, description: The CPU and memory of the webhook}
    webhook.nodeSelector: {type: object, description: The labels of the nodes that may run the webhook}
    webhook.tolerations: {type: array, description: The tolerations of the webhook}
    cainjector.replicaCount: {type: integer, minimum: 0, description: The number of pods of the CA injector}
    cainjector.resources: {type: object, description: The CPU and memory of the CA injector}
    cainjector.nodeSelector: {type: object, description: The labels of the nodes that may run the CA injector}
    cainjector.tolerations: {type: array, description: The tolerations of the CA injector}
    startupapicheck.enabled: {type: boolean, description: Whether a Job checks the webhook after the install}
    startupapicheck.nodeSelector: {type: object, description: The labels of the nodes that may run the start-up check}
    startupapicheck.tolerations: {type: array, description: The tolerations of the start-up check}
  kinds:
    # A Certificate is often not Ready for harmless reasons, so only a failed issuance counts as a failure.
    # The condition's reason comes from the CertificateRequest, where an approver or an issuer can set any text.
    - group: cert-manager.io
      kind: Certificate
      reports: true
      # A Certificate whose renewal is stuck stays Ready until it expires.
      healthy: >-
        object.status.conditions.exists(c, c.type == "Ready" && c.status == "True") &&
        !object.status.conditions.exists(c, c.type == "Issuing" && c.status == "True")
      # The failed condition remains after a correction that needs no new certificate.
      failed: >-
        object.status.conditions.exists(c, c.type == "Issuing" && c.status == "False" && c.reason != "Issued" &&
          (!has(c.observedGeneration) || c.observedGeneration == object.metadata.generation))
      message: object.status.conditions.filter(c, c.type == "Issuing")[0].message
    - {group: cert-manager.io, kind: Issuer, reports: true, waiting: &unborn "secrets? .* not found", working: "^Pending:"}
    - {group: cert-manager.io, kind: ClusterIssuer, reports: true, waiting: *unborn, working: "^Pending:"}
