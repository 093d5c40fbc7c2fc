apiVersion: moorage.dev/v1alpha1
kind: Offering
metadata:
  name: crossplane
spec:
  description: Manages cloud resources, and APIs composed from them, as Kubernetes objects
  namespace: crossplane-system
  # Upstream requires only a maintained Kubernetes version, so the lower bound is Moorage's own.
  # Crossplane installs its CRDs when it starts, so Helm never deletes them.
  versions:
    - version: "2.3.4"
      kubernetes: ">=1.33"
      chart: {url: "https://charts.crossplane.io/stable", name: crossplane, version: "2.3.4"}
    - version: "2.2.4"
      kubernetes: ">=1.33"
      chart: {url: "https://charts.crossplane.io/stable", name: crossplane, version: "2.2.4"}
  upgrades: {stepBy: Minor}
  channels:
    stable: "2.3.4"
  presets:
    standard:
      description: One replica; every kind of each installed provider is activated
    selective:
      description: One replica; providers that support it add only the kinds that you activate
      values:
        # A provider can install hundreds of CRDs. A default policy that an earlier install created is kept.
        provider: {defaultActivations: []}
    ha:
      description: Two replicas each of Crossplane and its RBAC manager
      values:
        replicas: 2
        rbacManager: {replicas: 2}
  defaultPreset: standard
  parameters:
    - provider.packages
    - provider.defaultActivations
    - function.packages
    - configuration.packages
    - imagePullSecrets
    - metrics.enabled
    - packageCache.sizeLimit
    - functionCache.sizeLimit
    - priorityClassName
    - replicas
    - resourcesCrossplane
    - nodeSelector
    - tolerations
    - resourcesRBACManager
    - rbacManager.replicas
    - rbacManager.nodeSelector
    - rbacManager.tolerations
  parameterSchemas:
    provider.packages: {type: array, description: The Provider packages to install}
    provider.defaultActivations: {type: array, description: The managed resource kinds that are active by default}
    function.packages: {type: array, description: The Function packages to install}
    configuration.packages: {type: array, description: The Configuration packages to install}
    imagePullSecrets: {type: array, description: The Secrets for pulling the images of Crossplane}
    metrics.enabled: {type: boolean, description: Whether to expose Prometheus metrics}
    packageCache.sizeLimit: {type: quantity, description: The size of the package cache}
    functionCache.sizeLimit: {type: quantity, description: The size of the function cache}
    priorityClassName: {type: string, description: The PriorityClass of Crossplane}
    replicas: {type: integer, minimum: 0, description: The number of pods of Crossplane}
    resourcesCrossplane: {type: object, description: The CPU and memory of Crossplane}
    nodeSelector: {type: object, description: The labels of the nodes that may run Crossplane}
    tolerations: {type: array, description: The tolerations of Crossplane}
    resourcesRBACManager: {type: object, description: The CPU and memory of the RBAC manager}
    rbacManager.replicas: {type: integer, minimum: 0, description: The number of pods of the RBAC manager}
    rbacManager.nodeSelector: {type: object, description: The labels of the nodes that may run the RBAC manager}
    rbacManager.tolerations: {type: array, description: The tolerations of the RBAC manager}
  # Deleting these objects can delete cloud resources. Uninstalling Crossplane while they exist orphans those resources.
  precious:
    - {category: managed}
    - {category: composite}
    - {category: claim}
    - {group: apiextensions.crossplane.io, kind: CompositeResourceDefinition}
    - {group: apiextensions.crossplane.io, kind: Composition}
    - {group: pkg.crossplane.io, kind: Provider}
    - {group: pkg.crossplane.io, kind: Function}
    - {group: pkg.crossplane.io, kind: Configuration}
  # The providers' pods are in Crossplane's namespace too.
  pauseAfterRestore:
    kinds: [{category: managed}]
  kinds:
    - &resource
      category: managed
      reports: true
      # A cloud error appears in the Synced condition, while Ready may still be true.
      failed: >-
        object.status.conditions.exists(c, c.type == "Synced" && c.status == "False" && c.reason != "ReconcilePaused")
      message: object.status.conditions.filter(c, c.type == "Synced")[0].message
      waiting: cannot resolve references
      paused: &paused object.metadata.annotations["crossplane.io/paused"] == "true"
      patience: 30m
    # These kinds have the same conditions. An error in their Composition also appears in Synced.
    - {<<: *resource, category: composite}
    - {<<: *resource, category: claim}
    - group: apiextensions.crossplane.io
      kind: CompositeResourceDefinition
      reports: true
      healthy: object.status.conditions.exists(c, c.type == "Established" && c.status == "True")
    - category: pkg
      reports: true
      healthy: >-
        ["Installed", "Healthy"].all(wanted, object.status.conditions.exists(c, c.type == wanted && c.status == "True"))
      # Despite its name, this reason is given only when the package cannot be fetched.
      failed: object.status.conditions.exists(c, c.status == "False" && c.reason == "UnpackingPackage")
      paused: *paused
      nextStep: Check the package's address and its packagePullSecrets.
