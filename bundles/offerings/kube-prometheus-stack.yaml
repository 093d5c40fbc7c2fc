apiVersion: moorage.dev/v1alpha1
kind: Offering
metadata:
  name: kube-prometheus-stack
spec:
  description: Prometheus, Alertmanager and Grafana, with dashboards and alerts for Kubernetes
  namespace: monitoring
  # These are the chart's versions, because it bundles several programs.
  # Moorage upgrades the CRDs in crds/ itself, so crds.upgradeJob stays off.
  versions:
    - version: "88.5.3"
      kubernetes: ">=1.25"
      chart: {url: "oci://ghcr.io/prometheus-community/charts/kube-prometheus-stack", version: "88.5.3"}
      values: &common
        # Hosted control planes do not expose these components, so their alerts would fire permanently.
        kubeControllerManager: {enabled: false}
        kubeEtcd: {enabled: false}
        kubeProxy: {enabled: false}
        kubeScheduler: {enabled: false}
        prometheus-node-exporter:
          # On the host's network, the exporter would serve port 9100 to anyone who can reach the node.
          hostNetwork: false
          prometheus:
            monitor:
              # Without the host's network, these metrics describe the exporter's pod and must not be mistaken for the
              # node's.
              metricRelabelings:
                - sourceLabels: [__name__]
                  regex: node_(network_(receive|transmit)_.+_total|netstat_.+|sockstat_.+|nf_conntrack_entries|arp_entries|udp_queues)
                  action: drop
        prometheus:
          prometheusSpec:
            # Select other add-ons' monitors and rules too, not only those with this Helm release's label.
            podMonitorSelectorNilUsesHelmValues: false
            probeSelectorNilUsesHelmValues: false
            ruleSelectorNilUsesHelmValues: false
            scrapeConfigSelectorNilUsesHelmValues: false
            serviceMonitorSelectorNilUsesHelmValues: false
    - version: "87.21.0"
      kubernetes: ">=1.25"
      chart: {url: "oci://ghcr.io/prometheus-community/charts/kube-prometheus-stack", version: "87.21.0"}
      values: *common
    - version: "86.3.2"
      kubernetes: ">=1.25"
      chart: {url: "oci://ghcr.io/prometheus-community/charts/kube-prometheus-stack", version: "86.3.2"}
      values: *common
  # Changes to the CRDs come with major versions of the chart.
  upgrades: {stepBy: Major}
  channels:
    stable: "88.5.3"
  presets:
    minimal:
      description: Prometheus and its exporters only; metrics are lost with the pod
      values:
        alertmanager: {enabled: false}
        grafana: {enabled: false}
    standard:
      description: Prometheus, Alertmanager and Grafana; their data is lost with the pods
    persistent:
      description: Prometheus, Alertmanager and Grafana on volumes of the default StorageClass
      values:
        prometheus:
          prometheusSpec:
            storageSpec:
              volumeClaimTemplate:
                spec:
                  accessModes: [ReadWriteOnce]
                  resources: {requests: {storage: 20Gi}}
        alertmanager:
          alertmanagerSpec:
            storage:
              volumeClaimTemplate:
                spec:
                  accessModes: [ReadWriteOnce]
                  resources: {requests: {storage: 1Gi}}
        grafana:
          persistence:
            enabled: true
            size: 5Gi
            # Unlike the other two claims, this one is part of the Helm release, so Helm would delete it.
            annotations: {helm.sh/resource-policy: keep}
          # The old pod must give up the volume before a new one can start on another node.
          deploymentStrategy:
            rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
      before:
        - name: default-storage-class
          during: [Install, Upgrade]
          resources: {apiVersion: storage.k8s.io/v1, kind: StorageClass}
          expect: >-
            items.exists(s, has(s.metadata.annotations) &&
            "storageclass.kubernetes.io/is-default-class" in s.metadata.annotations &&
            s.metadata.annotations["storageclass.kubernetes.io/is-default-class"] == "true")
          message: >-
            Annotate a StorageClass with storageclass.kubernetes.io/is-default-class=true,
            or choose the standard preset, which needs no volumes.
  defaultPreset: standard
  parameters:
    - global.imagePullSecrets
    - defaultRules.disabled
    # For clusters that do expose their control plane.
    - kubeControllerManager.enabled
    - kubeEtcd.enabled
    - kubeProxy.enabled
    - kubeScheduler.enabled
    # The node exporter needs the host's files and PID namespace, which some clusters forbid.
    - nodeExporter.enabled
    - prometheus.prometheusSpec.logLevel
    - prometheus.prometheusSpec.replicas
    - prometheus.prometheusSpec.retention
    - prometheus.prometheusSpec.retentionSize
    - prometheus.prometheusSpec.scrapeInterval
    - prometheus.prometheusSpec.evaluationInterval
    - prometheus.prometheusSpec.externalLabels
    - prometheus.prometheusSpec.remoteWrite
    - prometheus.prometheusSpec.resources
    - prometheus.prometheusSpec.nodeSelector
    - prometheus.prometheusSpec.tolerations
    - prometheus.prometheusSpec.storageSpec.volumeClaimTemplate.spec.resources.requests.storage
    - prometheus.prometheusSpec.storageSpec.volumeClaimTemplate.spec.storageClassName
    - alertmanager.config
    - alertmanager.alertmanagerSpec.logLevel
    - alertmanager.alertmanagerSpec.replicas
    - alertmanager.alertmanagerSpec.retention
    - alertmanager.alertmanagerSpec.resources
    - alertmanager.alertmanagerSpec.nodeSelector
    - alertmanager.alertmanagerSpec.tolerations
    - alertmanager.alertmanagerSpec.storage.volumeClaimTemplate.spec.resources.requests.storage
    - alertmanager.alertmanagerSpec.storage.volumeClaimTemplate.spec.storageClassName
    - grafana.admin
    - grafana.ingress
    - grafana.resources
    - grafana.nodeSelector
    - grafana.tolerations
    - grafana.persistence.size
    - grafana.persistence.storageClassName
    - prometheusOperator.logLevel
    - prometheusOperator.resources
    - prometheusOperator.nodeSelector
    - prometheusOperator.tolerations
    - prometheusOperator.admissionWebhooks.patch.nodeSelector
    - prometheusOperator.admissionWebhooks.patch.tolerations
    - kube-state-metrics.resources
    - kube-state-metrics.nodeSelector
    - kube-state-metrics.tolerations
    - prometheus-node-exporter.hostNetwork
    - prometheus-node-exporter.prometheus.monitor.metricRelabelings
    - prometheus-node-exporter.resources
    - prometheus-node-exporter.nodeSelector
    - prometheus-node-exporter.tolerations
  parameterSchemas:
    global.imagePullSecrets: {type: array, description: The Secrets for pulling the images of every component}
    defaultRules.disabled: {type: object, description: The default alerts to turn off}
    kubeControllerManager.enabled: {type: boolean, description: Whether to scrape the controller manager}
    kubeEtcd.enabled: {type: boolean, description: Whether to scrape etcd}
    kubeProxy.enabled: {type: boolean, description: Whether to scrape kube-proxy}
    kubeScheduler.enabled: {type: boolean, description: Whether to scrape the scheduler}
    nodeExporter.enabled: {type: boolean, description: Whether to run the node exporter}
    prometheus.prometheusSpec.logLevel: {type: string, description: The log level of Prometheus}
    prometheus.prometheusSpec.replicas: {type: integer, minimum: 0, description: The number of pods of Prometheus}
    prometheus.prometheusSpec.retention: {type: string, description: "How long metrics are kept, such as 10d"}
    prometheus.prometheusSpec.retentionSize: {type: string, description: "How much disk space metrics may take, such as 8GB"}
    prometheus.prometheusSpec.scrapeInterval: {type: string, description: "The time between scrapes, such as 30s"}
    prometheus.prometheusSpec.evaluationInterval: {type: string, description: The time between evaluations of the rules}
    prometheus.prometheusSpec.externalLabels: {type: object, description: Labels for the metrics and alerts that leave Prometheus}
    prometheus.prometheusSpec.remoteWrite: {type: array, description: The servers that Prometheus forwards metrics to}
    prometheus.prometheusSpec.resources: {type: object, description: The CPU and memory of Prometheus}
    prometheus.prometheusSpec.nodeSelector: {type: object, description: The labels of the nodes that may run Prometheus}
    prometheus.prometheusSpec.tolerations: {type: array, description: The tolerations of Prometheus}
    prometheus.prometheusSpec.storageSpec.volumeClaimTemplate.spec.resources.requests.storage: {type: quantity, description: The size of Prometheus's volume}
    prometheus.prometheusSpec.storageSpec.volumeClaimTemplate.spec.storageClassName: {type: string, description: The StorageClass of Prometheus's volume}
    alertmanager.config: {description: Alertmanager's routes and receivers}
    alertmanager.alertmanagerSpec.logLevel: {type: string, description: The log level of Alertmanager}
    alertmanager.alertmanagerSpec.replicas: {type: integer, minimum: 0, description: The number of pods of Alertmanager}
    alertmanager.alertmanagerSpec.retention: {type: string, description: "How long Alertmanager keeps its data, such as 120h"}
    alertmanager.alertmanagerSpec.resources: {type: object, description: The CPU and memory of Alertmanager}
    alertmanager.alertmanagerSpec.nodeSelector: {type: object, description: The labels of the nodes that may run Alertmanager}
    alertmanager.alertmanagerSpec.tolerations: {type: array, description: The tolerations of Alertmanager}
    alertmanager.alertmanagerSpec.storage.volumeClaimTemplate.spec.resources.requests.storage: {type: quantity, description: The size of Alertmanager's volume}
    alertmanager.alertmanagerSpec.storage.volumeClaimTemplate.spec.storageClassName: {type: string, description: The StorageClass of Alertmanager's volume}
    grafana.admin: {type: object, description: The Secret that has Grafana's administrator login}
    grafana.ingress: {type: object, description: The settings of Grafana's Ingress}
    grafana.resources: {type: object, description: The CPU and memory of Grafana}
    grafana.nodeSelector: {type: object, description: The labels of the nodes that may run Grafana}
    grafana.tolerations: {type: array, description: The tolerations of Grafana}
    grafana.persistence.size: {type: quantity, description: The size of Grafana's volume}
    grafana.persistence.storageClassName: {type: string, description: The StorageClass of Grafana's volume}
    prometheusOperator.logLevel: {type: string, description: The log level of the operator}
    prometheusOperator.resources: {type: object, description: The CPU and memory of the operator}
    prometheusOperator.nodeSelector: {type: object, description: The labels of the nodes that may run the operator}
    prometheusOperator.tolerations: {type: array, description: The tolerations of the operator}
    prometheusOperator.admissionWebhooks.patch.nodeSelector: {type: object, description: The labels of the nodes that may run the webhook's certificate Jobs}
    prometheusOperator.admissionWebhooks.patch.tolerations: {type: array, description: The tolerations of the webhook's certificate Jobs}
    kube-state-metrics.resources: {type: object, description: The CPU and memory of kube-state-metrics}
    kube-state-metrics.nodeSelector: {type: object, description: The labels of the nodes that may run kube-state-metrics}
    kube-state-metrics.tolerations: {type: array, description: The tolerations of kube-state-metrics}
    prometheus-node-exporter.hostNetwork: {type: boolean, description: Whether the node exporter uses the host's network}
    prometheus-node-exporter.prometheus.monitor.metricRelabelings: {type: array, description: Relabelling rules for the node exporter's metrics}
    prometheus-node-exporter.resources: {type: object, description: The CPU and memory of the node exporter}
    prometheus-node-exporter.nodeSelector: {type: object, description: The labels of the nodes that may run the node exporter}
    prometheus-node-exporter.tolerations: {type: array, description: The tolerations of the node exporter}
  kinds:
    # The operator creates these kinds' pods. The kinds have no Ready condition, so without a rule they would always
    # count as healthy.
    - &workload
      group: monitoring.coreos.com
      kind: Prometheus
      reports: true
      healthy: object.status.conditions.exists(c, c.type == "Available" && c.status == "True")
      failed: object.status.conditions.exists(c, c.type == "Reconciled" && c.status == "False")
      # A Reconciled condition that is true can have a message that is only informational.
      message: >-
        (object.status.conditions.filter(c, c.type == "Reconciled" && c.status == "False") +
         object.status.conditions.filter(c, c.type == "Available"))[0].message
      # The operator retries immediately after a conflict.
      working: the object has been modified
      paused: object.spec.paused
    - {<<: *workload, kind: PrometheusAgent}
    - {<<: *workload, kind: Alertmanager}
    - {<<: *workload, kind: ThanosRuler}
