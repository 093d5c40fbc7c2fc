apiVersion: moorage.dev/v1alpha1
kind: Offering
metadata:
  name: agones
spec:
  description: Hosts, scales and allocates dedicated game servers
  namespace: agones-system
  # Upstream documents neither a largest upgrade step nor downgrades, so this limit is Moorage's own.
  upgrades: {stepBy: Minor}
  versions:
    - version: "1.60.0"
      kubernetes: ">=1.34, <1.37"
      chart: &chart {url: "https://agones.dev/chart/stable", name: agones}
    - version: "1.59.0"
      kubernetes: ">=1.33, <1.36"
      chart: *chart
    - version: "1.58.0"
      kubernetes: ">=1.33, <1.36"
      chart: *chart
  channels:
    stable: "1.60.0"
  presets:
    small:
      description: One controller and one allocator, with no load balancer and no ping service
      values:
        # The extensions keep two replicas, because with one their disruption budget would block node drains.
        agones:
          controller: {replicas: 1}
          ping: {install: false}
          allocator: {replicas: 1, service: {serviceType: ClusterIP}}
    standard:
      description: The chart's default, which needs three load balancers
  defaultPreset: small
  parameters:
    - gameservers.namespaces
    - gameservers.minPort
    - gameservers.maxPort
    - gameservers.additionalPortRanges
    - agones.featureGates
    - agones.image.registry
    - agones.metrics.serviceMonitor
    - agones.controller.logLevel
    - agones.controller.resources
    - agones.controller.nodeSelector
    - agones.controller.tolerations
    - agones.extensions.resources
    - agones.extensions.nodeSelector
    - agones.extensions.tolerations
    - agones.allocator.replicas
    - agones.allocator.resources
    - agones.allocator.service
  parameterSchemas:
    gameservers.namespaces: {type: array, description: The namespaces in which game servers may run}
    gameservers.minPort: {type: integer, minimum: 1, maximum: 65535, description: The lowest host port for game servers}
    gameservers.maxPort: {type: integer, minimum: 1, maximum: 65535, description: The highest host port for game servers}
    gameservers.additionalPortRanges: {type: object, description: Further ranges of host ports by name}
    agones.featureGates: {type: string, description: "The feature gates, as in A=true&B=false"}
    agones.image.registry: {type: string, description: The registry of the Agones images}
    agones.metrics.serviceMonitor: {type: object, description: The settings of the ServiceMonitor}
    agones.controller.logLevel: {type: string, description: The log level of the controller}
    agones.controller.resources: {type: object, description: The CPU and memory of the controller}
    agones.controller.nodeSelector: {type: object, description: The labels of the nodes that may run the controller}
    agones.controller.tolerations: {type: array, description: The tolerations of the controller}
    agones.extensions.resources: {type: object, description: The CPU and memory of the extensions server}
    agones.extensions.nodeSelector: {type: object, description: The labels of the nodes that may run the extensions server}
    agones.extensions.tolerations: {type: array, description: The tolerations of the extensions server}
    agones.allocator.replicas: {type: integer, minimum: 0, description: The number of pods of the allocator}
    agones.allocator.resources: {type: object, description: The CPU and memory of the allocator}
    agones.allocator.service: {type: object, description: The settings of the allocator's Service}
  before:
    - name: servers-in-use
      during: [Upgrade]
      warn: true
      # Ready servers are filtered out, so that they do not count towards a check's limit on objects.
      resources: &servers {apiVersion: agones.dev/v1, kind: GameServer, fieldSelector: "status.state!=Ready"}
      expect: &idle >-
        !items.exists(s, has(s.status) && has(s.status.state) && s.status.state in ["Allocated", "Reserved"])
      message: >-
        ${items.map(s, has(s.status) && has(s.status.state) ? s.status.state : "").filter(s, s == "Allocated").size()} Allocated and
        ${items.map(s, has(s.status) && has(s.status.state) ? s.status.state : "").filter(s, s == "Reserved").size()} Reserved
        game servers play on with the old sidecar, and none can be created for about half a minute
    - name: drain
      during: [Upgrade]
      optional: true
      resources: *servers
      expect: *idle
      timeout: 6h
      message: Game servers are Allocated or Reserved. Stop allocating on this cluster, and let the matches end.
    # The chart's pre-delete hook deletes every game server, in use or not.
    - name: no-live-match
      during: [Uninstall]
      resources: *servers
      expect: *idle
      message: Game servers are Allocated or Reserved, and an uninstall would end their matches. Let them finish.
  after:
    - name: allocation-api
      resources: {apiVersion: apiregistration.k8s.io/v1, kind: APIService, name: v1.allocation.agones.dev}
      expect: >-
        items.exists(a, has(a.status) && has(a.status.conditions) &&
          a.status.conditions.exists(c, c.type == "Available" && c.status == "True"))
      message: The allocation API does not answer. Look at the agones-extensions pods.
  precious:
    - {group: agones.dev, kind: Fleet}
    - {group: agones.dev, kind: GameServer}
  kinds:
    - group: agones.dev
      kind: GameServer
      healthy: "true"
      failed: has(object.status) && has(object.status.state) && object.status.state in ["Error", "Unhealthy"]
      message: '"it is in the state " + object.status.state'
      nextStep: Look at the game server's events and its pod.
  actions:
    roll-fleets:
      description: Replaces each Fleet's servers, so that they get the new sidecar. Allocated ones finish first
      resources: {apiVersion: agones.dev/v1, kind: Fleet}
      patch: {spec: {template: {metadata: {labels: {rolled-at: "${action.time}"}}}}}
