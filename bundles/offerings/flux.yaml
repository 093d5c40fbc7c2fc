apiVersion: moorage.dev/v1alpha1
kind: Offering
metadata:
  name: flux
spec:
  description: GitOps controllers that keep clusters in step with Git, OCI and Helm sources
  namespace: flux-system
  versions:
    - version: "2.8.5"
      kubernetes: ">=1.33, <1.36"
      chart: {url: "oci://ghcr.io/fluxcd-community/charts/flux2", version: "2.18.3"}
      values:
        crds:
          # The CRDs are templates, so an uninstall or a smaller preset would delete them and users' objects.
          annotations: {helm.sh/resource-policy: keep}
          # 2.8 drops beta APIs, so stored objects are rewritten before an upgrade. Older charts cannot do this.
          migration: {enabled: true}
    - version: "2.8.3"
      kubernetes: ">=1.33, <1.36"
      chart: {url: "oci://ghcr.io/fluxcd-community/charts/flux2", version: "2.18.2"}
      values: &keep
        crds:
          annotations: {helm.sh/resource-policy: keep}
    - version: "2.7.5"
      kubernetes: ">=1.32, <1.35"
      chart: {url: "oci://ghcr.io/fluxcd-community/charts/flux2", version: "2.17.2"}
      values: *keep
  # Each minor version drops beta APIs, and their stored objects must be migrated at each step.
  upgrades: {stepBy: Minor}
  channels:
    stable: "2.8.5"
  presets:
    base:
      description: Sources and Kustomizations
      values:
        # docs/reference/performance.md has the measurements.
        sourceController: &measured {resources: {requests: {memory: 64Mi}}}
        kustomizeController: *measured
        helmController: {create: false}
        notificationController: {create: false}
        imageReflectionController: {create: false}
        imageAutomationController: {create: false}
    standard:
      description: Sources, Kustomizations, Helm releases and notifications
      values:
        sourceController: *measured
        kustomizeController: *measured
        helmController: *measured
        notificationController: *measured
        imageReflectionController: {create: false}
        imageAutomationController: {create: false}
    full:
      description: The chart's default, which adds image scanning and automated image updates
      values:
        sourceController: *measured
        kustomizeController: *measured
        helmController: *measured
        notificationController: *measured
  defaultPreset: standard
  parameters:
    - logLevel
    - clusterDomain
    - watchAllNamespaces
    - imagePullSecrets
    - prometheus.podMonitor.create
    # The install Job, and from 2.8.5 the migration Job, must be able to run where the controllers do.
    - cli.nodeSelector
    - cli.tolerations
    - crds.migration.nodeSelector
    - crds.migration.tolerations
    - sourceController.resources
    - sourceController.nodeSelector
    - sourceController.tolerations
    - sourceController.serviceAccount.annotations
    - kustomizeController.resources
    - kustomizeController.nodeSelector
    - kustomizeController.tolerations
    - kustomizeController.serviceAccount.annotations
    - helmController.resources
    - helmController.nodeSelector
    - helmController.tolerations
    - helmController.serviceAccount.annotations
    - notificationController.resources
    - notificationController.nodeSelector
    - notificationController.tolerations
    - notificationController.serviceAccount.annotations
    - imageReflectionController.resources
    - imageReflectionController.nodeSelector
    - imageReflectionController.tolerations
    - imageReflectionController.serviceAccount.annotations
    - imageAutomationController.resources
    - imageAutomationController.nodeSelector
    - imageAutomationController.tolerations
    - imageAutomationController.serviceAccount.annotations
  parameterSchemas:
    logLevel: {type: string, description: The log level of every controller}
    clusterDomain: {type: string, description: The cluster's DNS domain}
    watchAllNamespaces: {type: boolean, description: Whether Flux watches every namespace}
    imagePullSecrets: {type: array, description: The Secrets for pulling the images of every controller}
    prometheus.podMonitor.create: {type: boolean, description: Whether to create a PodMonitor}
    cli.nodeSelector: {type: object, description: The labels of the nodes that may run the install Job}
    cli.tolerations: {type: array, description: The tolerations of the install Job}
    crds.migration.nodeSelector: {type: object, description: The labels of the nodes that may run the migration Job}
    crds.migration.tolerations: {type: array, description: The tolerations of the migration Job}
    sourceController.resources: {type: object, description: The CPU and memory of source-controller}
    sourceController.nodeSelector: {type: object, description: The labels of the nodes that may run source-controller}
    sourceController.tolerations: {type: array, description: The tolerations of source-controller}
    sourceController.serviceAccount.annotations: {type: object, description: Annotations for the ServiceAccount of source-controller}
    kustomizeController.resources: {type: object, description: The CPU and memory of kustomize-controller}
    kustomizeController.nodeSelector: {type: object, description: The labels of the nodes that may run kustomize-controller}
    kustomizeController.tolerations: {type: array, description: The tolerations of kustomize-controller}
    kustomizeController.serviceAccount.annotations: {type: object, description: Annotations for the ServiceAccount of kustomize-controller}
    helmController.resources: {type: object, description: The CPU and memory of helm-controller}
    helmController.nodeSelector: {type: object, description: The labels of the nodes that may run helm-controller}
    helmController.tolerations: {type: array, description: The tolerations of helm-controller}
    helmController.serviceAccount.annotations: {type: object, description: Annotations for the ServiceAccount of helm-controller}
    notificationController.resources: {type: object, description: The CPU and memory of notification-controller}
    notificationController.nodeSelector: {type: object, description: The labels of the nodes that may run notification-controller}
    notificationController.tolerations: {type: array, description: The tolerations of notification-controller}
    notificationController.serviceAccount.annotations: {type: object, description: Annotations for the ServiceAccount of notification-controller}
    imageReflectionController.resources: {type: object, description: The CPU and memory of image-reflector-controller}
    imageReflectionController.nodeSelector: {type: object, description: The labels of the nodes that may run image-reflector-controller}
    imageReflectionController.tolerations: {type: array, description: The tolerations of image-reflector-controller}
    imageReflectionController.serviceAccount.annotations: {type: object, description: Annotations for the ServiceAccount of image-reflector-controller}
    imageAutomationController.resources: {type: object, description: The CPU and memory of image-automation-controller}
    imageAutomationController.nodeSelector: {type: object, description: The labels of the nodes that may run image-automation-controller}
    imageAutomationController.tolerations: {type: array, description: The tolerations of image-automation-controller}
    imageAutomationController.serviceAccount.annotations: {type: object, description: Annotations for the ServiceAccount of image-automation-controller}
  kinds:
    - group: "*.toolkit.fluxcd.io"
      # A source or artifact that does not exist yet counts as waiting. A path that the artifact lacks is a failure.
      waiting: '^(DependencyNotReady|SourceNotReady|HelmChartNotReady|NoSourceArtifact):|^SourceUnavailable: .*not found|^ArtifactFailed: .*(artifact|") not found'
      working: "^Progressing"
      paused: has(object.spec.suspend) && object.spec.suspend
