$defs:
  Action:
    oneOf:
    - enum:
      - Create
      - Update
      - Remove
      type: string
    - const: Release
      type: string
  AddonLogs:
    properties:
      cluster:
        type: string
      containers:
        items:
          $ref: "#/$defs/ContainerLog"
        type: array
      omittedPods:
        items:
          type: string
        type: array
    required:
    - cluster
    - containers
    - omittedPods
    type: object
  AddonProgress:
    oneOf:
    - enum:
      - Changing
      - Ready
      - Failed
      type: string
    - const: Queued
      type: string
    - const: Delayed
      type: string
    - const: AwaitingAcceptance
      type: string
    - const: Blocked
      type: string
    - const: Staying
      type: string
  AddonStatus:
    properties:
      availableVersion:
        type:
        - string
        - "null"
      changes:
        items:
          $ref: "#/$defs/ChangeRecord"
        type: array
      clusters:
        items:
          $ref: "#/$defs/ClusterPhase"
        type: array
      conditions:
        items:
          $ref: "#/$defs/io.k8s.apimachinery.pkg.apis.meta.v1.Condition"
        type: array
      customValues:
        items:
          type: string
        type: array
      deadline:
        format: date-time
        type:
        - string
        - "null"
      deprecated:
        anyOf:
        - $ref: "#/$defs/Deprecation"
        - type: "null"
      history:
        items:
          $ref: "#/$defs/Rollout"
        type: array
      message:
        type: string
      nextStep:
        type:
        - string
        - "null"
      notices:
        items:
          type: string
        type: array
      observedGeneration:
        format: int64
        type:
        - integer
        - "null"
      phase:
        anyOf:
        - $ref: "#/$defs/Phase"
        - type: "null"
      preset:
        type:
        - string
        - "null"
      ready:
        type: string
      reason:
        type: string
      removal:
        anyOf:
        - $ref: "#/$defs/ClusterRemoval"
        - type: "null"
      rollout:
        anyOf:
        - $ref: "#/$defs/Rollout"
        - type: "null"
      running:
        type: string
      since:
        format: date-time
        type:
        - string
        - "null"
      support:
        anyOf:
        - $ref: "#/$defs/Support"
        - type: "null"
      version:
        type:
        - string
        - "null"
    type: object
  AddonView:
    properties:
      message:
        type: string
      name:
        type: string
      namespace:
        type: string
      progress:
        $ref: "#/$defs/AddonProgress"
      running:
        type: string
    required:
    - namespace
    - name
    - running
    - progress
    - message
    type: object
  Adoption:
    properties:
      cluster:
        type: string
      revision:
        format: int32
        type:
        - integer
        - "null"
      uid:
        type:
        - string
        - "null"
    required:
    - cluster
    type: object
  Allowed:
    properties:
      local:
        type: boolean
      ownClusters:
        type: boolean
    required:
    - ownClusters
    - local
    type: object
  Application:
    properties:
      spec:
        $ref: "#/$defs/ApplicationSpec"
      status:
        anyOf:
        - $ref: "#/$defs/ApplicationStatus"
        - type: "null"
    required:
    - spec
    type: object
  ApplicationMember:
    properties:
      change:
        type:
        - string
        - "null"
      hasChanged:
        type: boolean
      kind:
        type: string
      message:
        type: string
      name:
        type: string
      phase:
        $ref: "#/$defs/Phase"
      running:
        type:
        - string
        - "null"
      version:
        type: string
    required:
    - kind
    - name
    - phase
    type: object
  ApplicationRevision:
    properties:
      began:
        format: date-time
        type: string
      checkedAs:
        format: int64
        type: integer
      digest:
        type: string
      ended:
        format: date-time
        type:
        - string
        - "null"
      from:
        type:
        - string
        - "null"
      message:
        type: string
      number:
        format: int64
        type: integer
      result:
        $ref: "#/$defs/RevisionResult"
      stage:
        $ref: "#/$defs/ApplicationStage"
      terms:
        type: string
      traceId:
        type: string
      version:
        type: string
    required:
    - number
    - version
    - digest
    - terms
    - checkedAs
    - stage
    - result
    - began
    type: object
  ApplicationSpec:
    properties:
      addons:
        items:
          type: string
        maxItems: 64
        type: array
      after:
        items:
          $ref: "#/$defs/Check"
        maxItems: 32
        type: array
      before:
        items:
          $ref: "#/$defs/Check"
        maxItems: 32
        type: array
      cluster:
        type:
        - string
        - "null"
      promote:
        anyOf:
        - $ref: "#/$defs/Check"
        - type: "null"
      syncs:
        items:
          type: string
        maxItems: 64
        type: array
      targetNamespace:
        pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
        type:
        - string
        - "null"
      timeout:
        anyOf:
        - $ref: "#/$defs/DurationString"
        - type: "null"
      workloads:
        items:
          $ref: "#/$defs/Resources"
        maxItems: 32
        type: array
    type: object
  ApplicationStage:
    enum:
    - Before
    - Deploying
    - After
    - Promotion
    - Done
    type: string
  ApplicationStatus:
    properties:
      checks:
        items:
          $ref: "#/$defs/CheckResult"
        type: array
      cleared:
        items:
          type: string
        type: array
      conditions:
        items:
          $ref: "#/$defs/io.k8s.apimachinery.pkg.apis.meta.v1.Condition"
        type: array
      deadline:
        format: date-time
        type:
        - string
        - "null"
      history:
        items:
          $ref: "#/$defs/ApplicationRevision"
        type: array
      members:
        items:
          $ref: "#/$defs/ApplicationMember"
        type: array
      message:
        type: string
      nextStep:
        type:
        - string
        - "null"
      observedGeneration:
        format: int64
        type:
        - integer
        - "null"
      phase:
        anyOf:
        - $ref: "#/$defs/Phase"
        - type: "null"
      ready:
        type: string
      reason:
        type: string
      revision:
        anyOf:
        - $ref: "#/$defs/ApplicationRevision"
        - type: "null"
      since:
        format: date-time
        type:
        - string
        - "null"
    type: object
  Attempt:
    properties:
      aim:
        type: string
      began:
        format: date-time
        type: string
      cause:
        type:
        - string
        - "null"
      checks:
        items:
          $ref: "#/$defs/CheckResult"
        type: array
      ended:
        format: date-time
        type:
        - string
        - "null"
      failedPods:
        items:
          $ref: "#/$defs/FailedPod"
        type: array
      from:
        type:
        - string
        - "null"
      number:
        format: int64
        type: integer
      operation:
        $ref: "#/$defs/Operation"
      stages:
        items:
          $ref: "#/$defs/StageEntry"
        type: array
      state:
        $ref: "#/$defs/AttemptState"
      to:
        type: string
      traceId:
        type: string
    required:
    - number
    - operation
    - to
    - state
    - began
    - traceId
    - aim
    type: object
  AttemptStage:
    enum:
    - Before
    - Apply
    - Health
    - After
    - Rollback
    type: string
  AttemptState:
    enum:
    - Running
    - Succeeded
    - Failed
    - RollingBack
    - RolledBack
    - Stopped
    - Superseded
    type: string
  AttemptSummary:
    properties:
      began:
        format: date-time
        type: string
      cause:
        type:
        - string
        - "null"
      ended:
        format: date-time
        type:
        - string
        - "null"
      failedPods:
        items:
          $ref: "#/$defs/FailedPod"
        type: array
      from:
        type:
        - string
        - "null"
      number:
        format: int64
        type: integer
      operation:
        $ref: "#/$defs/Operation"
      state:
        $ref: "#/$defs/AttemptState"
      to:
        type: string
      traceId:
        type: string
    required:
    - number
    - operation
    - to
    - state
    - began
    - traceId
    type: object
  BackedUp:
    properties:
      place:
        type: string
      time:
        format: date-time
        type: string
    required:
    - time
    - place
    type: object
  CatalogEntry:
    properties:
      allowed:
        $ref: "#/$defs/Allowed"
      spec:
        $ref: "#/$defs/OfferingSpec"
      status:
        anyOf:
        - $ref: "#/$defs/OfferingStatus"
        - type: "null"
    required:
    - spec
    - allowed
    type: object
  Change:
    enum:
    - Opened
    - Cleared
    type: string
  ChangeKind:
    enum:
    - Install
    - Upgrade
    - Rollback
    - Uninstall
    type: string
  ChangeRecord:
    properties:
      by:
        type: string
      changed:
        items:
          type: string
        type: array
      rollout:
        format: int64
        type:
        - integer
        - "null"
      time:
        format: date-time
        type: string
    required:
    - time
    - by
    type: object
  ChangeStage:
    enum:
    - PreHooks
    - Objects
    - PostHooks
    type: string
  ChannelRollout:
    properties:
      began:
        format: date-time
        type: string
      conditions:
        items:
          $ref: "#/$defs/io.k8s.apimachinery.pkg.apis.meta.v1.Condition"
        type: array
      deadline:
        format: date-time
        type:
        - string
        - "null"
      failures:
        items:
          type: string
        type: array
      from:
        type:
        - string
        - "null"
      id:
        type: string
      isRollback:
        type: boolean
      message:
        type: string
      nextStep:
        type:
        - string
        - "null"
      number:
        format: int64
        type: integer
      observedGeneration:
        format: int64
        type:
        - integer
        - "null"
      phase:
        anyOf:
        - $ref: "#/$defs/Phase"
        - type: "null"
      progressed:
        format: date-time
        type: string
      reason:
        type: string
      requests:
        $ref: "#/$defs/RolloutRequests"
      since:
        format: date-time
        type:
        - string
        - "null"
      state:
        $ref: "#/$defs/RolloutState"
      version:
        type: string
      waves:
        items:
          $ref: "#/$defs/ChannelWave"
        type: array
    required:
    - id
    - number
    - version
    - state
    - began
    - progressed
    type: object
  ChannelView:
    properties:
      channel:
        type: string
      pinned:
        format: uint
        minimum: 0
        type: integer
      rollout:
        $ref: "#/$defs/ChannelRollout"
      waves:
        items:
          $ref: "#/$defs/WaveView"
        type: array
    required:
    - channel
    - rollout
    - waves
    - pinned
    type: object
  ChannelWave:
    properties:
      addons:
        format: uint32
        minimum: 0
        type: integer
      number:
        format: uint16
        maximum: 65535
        minimum: 0
        type: integer
      ready:
        format: uint32
        minimum: 0
        type: integer
      settled:
        format: date-time
        type:
        - string
        - "null"
      state:
        $ref: "#/$defs/WaveState"
    required:
    - number
    - state
    - addons
    - ready
    type: object
  ChartSource:
    properties:
      digest:
        pattern: ^(sha256:)?[0-9a-f]{64}$
        type:
        - string
        - "null"
      name:
        type:
        - string
        - "null"
      plainHttp:
        type: boolean
      secretRef:
        anyOf:
        - $ref: "#/$defs/SecretRef"
        - type: "null"
      url:
        maxLength: 2048
        pattern: ^((oci|https?|bundle)://[^/@]+|file://(localhost)?)(/.*)?$
        type: string
      version:
        type:
        - string
        - "null"
    required:
    - url
    type: object
  Check:
    properties:
      during:
        items:
          $ref: "#/$defs/Operation"
        type: array
      expect:
        maxLength: 2048
        minLength: 1
        type:
        - string
        - "null"
      for:
        anyOf:
        - $ref: "#/$defs/DurationString"
        - type: "null"
      http:
        anyOf:
        - $ref: "#/$defs/HttpCheck"
        - type: "null"
      job:
        anyOf:
        - $ref: "#/$defs/JobCheck"
        - type: "null"
      message:
        type:
        - string
        - "null"
      name:
        pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
        type: string
      optional:
        type: boolean
      prometheus:
        anyOf:
        - $ref: "#/$defs/PrometheusCheck"
        - type: "null"
      resources:
        anyOf:
        - $ref: "#/$defs/Resources"
        - type: "null"
      timeout:
        anyOf:
        - $ref: "#/$defs/DurationString"
        - type: "null"
      warn:
        type: boolean
    required:
    - name
    type: object
  CheckPhase:
    enum:
    - Before
    - After
    - Promotion
    type: string
  CheckResult:
    properties:
      baselines:
        additionalProperties:
          type: string
        type: object
      began:
        format: date-time
        type:
        - string
        - "null"
      detail:
        type: string
      ended:
        format: date-time
        type:
        - string
        - "null"
      holdingSince:
        format: date-time
        type:
        - string
        - "null"
      id:
        type: string
      job:
        type:
        - string
        - "null"
      moment:
        $ref: "#/$defs/CheckPhase"
      name:
        type: string
      state:
        $ref: "#/$defs/CheckState"
    required:
    - id
    - name
    - moment
    - state
    type: object
  CheckSecret:
    properties:
      name:
        type: string
    required:
    - name
    type: object
  CheckService:
    properties:
      name:
        pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
        type: string
      namespace:
        pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
        type:
        - string
        - "null"
      path:
        type: string
      port:
        format: uint16
        maximum: 65535
        minimum: 1
        type: integer
      tls:
        type: boolean
    required:
    - name
    - port
    type: object
  CheckState:
    enum:
    - Pending
    - Running
    - Passed
    - Warned
    - Failed
    type: string
  ClusterDetails:
    properties:
      installations:
        items:
          $ref: "#/$defs/Installation"
        type: array
      spec:
        properties:
          abandon:
            type: boolean
          before:
            items:
              $ref: "#/$defs/Check"
            maxItems: 32
            type: array
          replaceWith:
            type:
            - string
            - "null"
          secretRef:
            properties:
              key:
                type:
                - string
                - "null"
              name:
                maxLength: 253
                minLength: 1
                type: string
                x-kubernetes-validations:
                - rule: self == oldSelf
            required:
            - name
            type:
            - object
            - "null"
        type: object
      status:
        anyOf:
        - $ref: "#/$defs/ClusterStatus"
        - type: "null"
    required:
    - spec
    - installations
    type: object
    x-kubernetes-validations:
    - rule: self.metadata.name.matches('^[-a-z0-9]{1,63}$')
    - rule: (self.metadata.name == 'local') != has(self.spec.secretRef)
  ClusterDiff:
    properties:
      changes:
        items:
          $ref: "#/$defs/ObjectChange"
        type: array
      cluster:
        type: string
      error:
        type:
        - string
        - "null"
      goal:
        $ref: "#/$defs/Goal"
      notices:
        items:
          type: string
        type: array
      refusal:
        type:
        - string
        - "null"
    required:
    - cluster
    - goal
    - changes
    - notices
    - refusal
    - error
    type: object
  ClusterPhase:
    properties:
      name:
        type: string
      phase:
        $ref: "#/$defs/Phase"
    required:
    - name
    - phase
    type: object
  ClusterPreview:
    properties:
      after:
        items:
          $ref: "#/$defs/Check"
        type: array
      before:
        items:
          $ref: "#/$defs/Check"
        type: array
      from:
        type:
        - string
        - "null"
      name:
        type: string
      nextStep:
        type:
        - string
        - "null"
      notCompared:
        type:
        - string
        - "null"
      overwritten:
        items:
          $ref: "#/$defs/ObjectKey"
        type: array
      path:
        items:
          type: string
        type: array
      refusal:
        type:
        - string
        - "null"
    required:
    - name
    - from
    - path
    - refusal
    - nextStep
    - before
    - after
    - overwritten
    - notCompared
    type: object
  ClusterRelease:
    properties:
      cluster:
        type: string
      error:
        type:
        - string
        - "null"
      findings:
        items:
          type: string
        type: array
      objects:
        format: uint
        minimum: 0
        type: integer
      release:
        type: string
      repairs:
        items:
          $ref: "#/$defs/Repair"
        type: array
      state:
        $ref: "#/$defs/ReleaseState"
    required:
    - cluster
    - release
    - state
    - objects
    - repairs
    - findings
    - error
    type: object
  ClusterRemoval:
    properties:
      clusters:
        items:
          type: string
        type: array
      needsConfirmation:
        type: boolean
      outOf:
        format: uint32
        minimum: 0
        type: integer
      rollout:
        $ref: "#/$defs/Rollout"
    required:
    - clusters
    - outOf
    - rollout
    type: object
  ClusterStatus:
    properties:
      conditions:
        items:
          $ref: "#/$defs/io.k8s.apimachinery.pkg.apis.meta.v1.Condition"
        type: array
      credentialsExpire:
        format: date-time
        type:
        - string
        - "null"
      deadline:
        format: date-time
        type:
        - string
        - "null"
      duplicateOf:
        type:
        - string
        - "null"
      id:
        type:
        - string
        - "null"
      lastSeen:
        format: date-time
        type:
        - string
        - "null"
      latencyMilliseconds:
        format: int64
        type:
        - integer
        - "null"
      message:
        type: string
      nextStep:
        type:
        - string
        - "null"
      nodes:
        format: int64
        type:
        - integer
        - "null"
      observedGeneration:
        format: int64
        type:
        - integer
        - "null"
      phase:
        anyOf:
        - $ref: "#/$defs/Phase"
        - type: "null"
      readsAllSecrets:
        type: boolean
      reason:
        type: string
      server:
        type:
        - string
        - "null"
      since:
        format: date-time
        type:
        - string
        - "null"
      version:
        type:
        - string
        - "null"
    type: object
  ClusterUninstall:
    properties:
      abandonResources:
        type: boolean
      allowDeleting:
        items:
          type: string
        type: array
      cluster:
        type: string
      skipHooks:
        type: boolean
    required:
    - cluster
    type: object
  Comparison:
    oneOf:
    - const: Live
      type: string
    - const: Isolated
      type: string
    - const: None
      type: string
  ComponentState:
    oneOf:
    - enum:
      - Starting
      - Running
      - Restarting
      type: string
    - const: Unhealthy
      type: string
  ComponentStatus:
    properties:
      lastFailure:
        type:
        - string
        - "null"
      name:
        type: string
      pid:
        format: uint32
        minimum: 0
        type:
        - integer
        - "null"
      restarts:
        format: uint32
        minimum: 0
        type: integer
      state:
        $ref: "#/$defs/ComponentState"
    required:
    - name
    - state
    - pid
    - restarts
    - lastFailure
    type: object
  ConfirmReport:
    properties:
      actsOn:
        items:
          $ref: "#/$defs/ObjectKey"
        type: array
      cluster:
        type: string
      inSync:
        type: boolean
      message:
        type: string
      owner:
        $ref: "#/$defs/ObjectKey"
    required:
    - owner
    - cluster
    - inSync
    - message
    type: object
  ContainerLog:
    properties:
      container:
        type: string
      error:
        type:
        - string
        - "null"
      lines:
        items:
          type: string
        type: array
      namespace:
        type: string
      pod:
        type: string
      truncated:
        type: boolean
    required:
    - namespace
    - pod
    - container
    - lines
    - truncated
    - error
    type: object
  Contents:
    properties:
      appliance:
        $ref: "#/$defs/Identity"
      applied:
        items:
          $ref: "#/$defs/Digest"
        type: array
        uniqueItems: true
      bytes:
        format: uint64
        minimum: 0
        type: integer
      clusterId:
        type: string
      epoch:
        format: uint64
        minimum: 0
        type: integer
      hasDatastore:
        type: boolean
      moorage:
        type: string
      taken:
        format: date-time
        type: string
      version:
        $ref: "#/$defs/EngineVersion"
      volumes:
        items:
          $ref: "#/$defs/Volume"
        type: array
    required:
    - moorage
    - taken
    - appliance
    - version
    - epoch
    - clusterId
    - bytes
    - hasDatastore
    - volumes
    - applied
    type: object
  Credential:
    properties:
      expires:
        format: date-time
        pattern: >-
          ^[0-9]{4}-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$
        type: string
      name:
        maxLength: 63
        pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
        type: string
      renewalSeconds:
        format: uint32
        minimum: 0
        type:
        - integer
        - "null"
      role:
        $ref: "#/$defs/TenantRole"
    required:
    - name
    - role
    - expires
    type: object
  CustomValues:
    enum:
    - Allow
    - Deny
    type: string
  DeletionPolicy:
    enum:
    - Release
    - Uninstall
    type: string
  Deprecation:
    properties:
      date:
        format: date
        type: string
      message:
        maxLength: 512
        type: string
    required:
    - date
    type: object
  DeselectedCluster:
    properties:
      goal:
        $ref: "#/$defs/Goal"
      name:
        type: string
      needsConfirmation:
        type: boolean
    required:
    - name
    - goal
    - needsConfirmation
    type: object
  Details:
    properties:
      history:
        items:
          $ref: "#/$defs/Entry"
        type: array
      installations:
        items:
          $ref: "#/$defs/Installation"
        type: array
      spec:
        properties:
          abandonResources:
            type: boolean
          abandonedOn:
            items:
              type: string
            type: array
          acceptedVersion:
            type:
            - string
            - "null"
          adopt:
            items:
              $ref: "#/$defs/Adoption"
            type: array
          after:
            items:
              $ref: "#/$defs/Check"
            maxItems: 32
            type: array
          allowDeleting:
            items:
              type: string
            type: array
          allowReplacing:
            items:
              type: string
            type: array
          before:
            items:
              $ref: "#/$defs/Check"
            maxItems: 32
            type: array
          channel:
            type:
            - string
            - "null"
          clusters:
            $ref: "#/$defs/Placement"
          deletionPolicy:
            $ref: "#/$defs/DeletionPolicy"
            default: Release
          drift:
            $ref: "#/$defs/DriftPolicy"
          forceVersion:
            type:
            - string
            - "null"
          guard:
            $ref: "#/$defs/Guard"
          management:
            $ref: "#/$defs/Management"
            default: Managed
          offering:
            maxLength: 253
            minLength: 1
            type: string
          onFailure:
            $ref: "#/$defs/OnFailure"
          overrides:
            items:
              $ref: "#/$defs/Override"
            maxItems: 64
            type: array
          preset:
            type:
            - string
            - "null"
          releaseName:
            maxLength: 53
            pattern: ^[a-z0-9]([-.a-z0-9]{0,51}[a-z0-9])?$
            type:
            - string
            - "null"
          releasedFrom:
            items:
              type: string
            type: array
          retry:
            format: int64
            type: integer
          rollout:
            $ref: "#/$defs/RolloutPolicy"
          skipHooks:
            type: boolean
          targetNamespace:
            maxLength: 63
            pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
            type:
            - string
            - "null"
          timeout:
            anyOf:
            - $ref: "#/$defs/DurationString"
            - type: "null"
          uninstalledFrom:
            items:
              $ref: "#/$defs/ClusterUninstall"
            type: array
          values:
            $ref: "#/$defs/Values"
          valuesFrom:
            items:
              $ref: "#/$defs/ValuesSource"
            maxItems: 32
            type: array
          version:
            type:
            - string
            - "null"
          withChecks:
            items:
              type: string
            maxItems: 32
            type: array
        required:
        - offering
        - management
        - deletionPolicy
        type: object
        x-kubernetes-validations:
        - rule: "!(has(self.version) && has(self.channel))"
        - rule: >-
            self.offering == oldSelf.offering && has(self.releaseName) ==
            has(oldSelf.releaseName) && (!has(self.releaseName) || self.releaseName == oldSelf.releaseName) &&
            has(self.targetNamespace) == has(oldSelf.targetNamespace) &&
            (!has(self.targetNamespace) || self.targetNamespace == oldSelf.targetNamespace)
      status:
        anyOf:
        - $ref: "#/$defs/AddonStatus"
        - type: "null"
    required:
    - spec
    - installations
    - history
    type: object
    x-kubernetes-validations:
    - rule: self.metadata.name.matches('^[-a-z0-9]{1,53}$')
  Details2:
    properties:
      history:
        items:
          $ref: "#/$defs/Entry"
        type: array
      installations:
        items:
          $ref: "#/$defs/Installation"
        type: array
      spec:
        properties:
          abandonResources:
            type: boolean
          abandonedOn:
            items:
              type: string
            type: array
          adopt:
            items:
              $ref: "#/$defs/Adoption"
            type: array
          after:
            items:
              $ref: "#/$defs/Check"
            maxItems: 32
            type: array
          allowDeleting:
            items:
              type: string
            type: array
          allowEmpty:
            type: boolean
          allowReplacing:
            items:
              type: string
            type: array
          before:
            items:
              $ref: "#/$defs/Check"
            maxItems: 32
            type: array
          clusters:
            $ref: "#/$defs/Placement"
          deletionPolicy:
            $ref: "#/$defs/DeletionPolicy"
            default: Release
          dependsOn:
            items:
              type: string
            type: array
          drift:
            $ref: "#/$defs/DriftPolicy"
          forceVersion:
            type:
            - string
            - "null"
          guard:
            $ref: "#/$defs/Guard"
          interval:
            anyOf:
            - $ref: "#/$defs/DurationString"
            - type: "null"
          management:
            $ref: "#/$defs/Management"
            default: Managed
          onFailure:
            $ref: "#/$defs/OnFailure"
          overrides:
            items:
              $ref: "#/$defs/Override"
            maxItems: 64
            type: array
          prune:
            type: boolean
          releasedFrom:
            items:
              type: string
            type: array
          retry:
            format: int64
            type: integer
          rollout:
            $ref: "#/$defs/RolloutPolicy"
          skipHooks:
            type: boolean
          source:
            $ref: "#/$defs/Source"
          targetNamespace:
            maxLength: 63
            pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
            type:
            - string
            - "null"
          timeout:
            anyOf:
            - $ref: "#/$defs/DurationString"
            - type: "null"
          uninstalledFrom:
            items:
              $ref: "#/$defs/ClusterUninstall"
            type: array
          values:
            $ref: "#/$defs/Values"
          valuesFrom:
            items:
              $ref: "#/$defs/ValuesSource"
            maxItems: 32
            type: array
          webhook:
            anyOf:
            - $ref: "#/$defs/Webhook"
            - type: "null"
          withChecks:
            items:
              type: string
            maxItems: 32
            type: array
        required:
        - source
        - management
        - deletionPolicy
        type: object
        x-kubernetes-validations:
        - rule: >-
            has(self.targetNamespace) == has(oldSelf.targetNamespace) &&
            (!has(self.targetNamespace) || self.targetNamespace == oldSelf.targetNamespace)
      status:
        anyOf:
        - $ref: "#/$defs/SyncStatus"
        - type: "null"
    required:
    - spec
    - installations
    - history
    type: object
    x-kubernetes-validations:
    - rule: self.metadata.name.matches('^[-a-z0-9]{1,53}$')
  Digest:
    type: string
  Drift:
    properties:
      by:
        items:
          type: string
        type: array
      fields:
        items:
          type: string
        type: array
      fighting:
        type: boolean
      object:
        $ref: "#/$defs/ObjectKey"
      refused:
        format: int32
        maximum: 65535
        minimum: 0
        type:
        - integer
        - "null"
    required:
    - object
    type: object
  DriftMode:
    enum:
    - Repair
    - Report
    type: string
  DriftPolicy:
    properties:
      ignore:
        items:
          $ref: "#/$defs/Ignore"
        maxItems: 64
        type: array
      mode:
        $ref: "#/$defs/DriftMode"
    type: object
  DurationString:
    pattern: ^([1-9][0-9]{0,4}[hms]|0[ms]){1,3}$
    type: string
  EffectiveValue:
    properties:
      deployed:
        type: boolean
      masked:
        type: boolean
      origin:
        $ref: "#/$defs/ValueOrigin"
      path:
        type: string
      value: {}
    required:
    - path
    - value
    - masked
    - origin
    - deployed
    type: object
  EffectiveValues:
    properties:
      changeWaiting:
        type: boolean
      cluster:
        type: string
      deployed:
        type: boolean
      values:
        items:
          $ref: "#/$defs/EffectiveValue"
        type: array
      version:
        type: string
    required:
    - cluster
    - version
    - deployed
    - changeWaiting
    - values
    type: object
  EngineKind:
    oneOf:
    - enum:
      - k3s
      - upstream
      type: string
    - const: external
      type: string
  EngineVersion:
    type: string
  Entry:
    properties:
      action:
        type: string
      detail:
        type: string
      subject:
        type: string
      time:
        format: date-time
        type: string
    required:
    - time
    - subject
    - action
    - detail
    type: object
  ExternalResources:
    properties:
      abandon:
        additionalProperties:
          type: string
        minProperties: 1
        type: object
      finalizers:
        items:
          type: string
        type: array
      identify:
        type:
        - string
        - "null"
      kinds:
        items:
          $ref: "#/$defs/KindSelector"
        minItems: 1
        type: array
      pause:
        anyOf:
        - $ref: "#/$defs/Values"
        - type: "null"
      secrets:
        type:
        - string
        - "null"
      unacquirable:
        type:
        - string
        - "null"
    required:
    - kinds
    - abandon
    type: object
  FailedPod:
    properties:
      container:
        type: string
      events:
        items:
          type: string
        type: array
      log:
        items:
          type: string
        type: array
      name:
        type: string
    required:
    - name
    - container
    type: object
  FilesDiff:
    properties:
      objects:
        items:
          $ref: "#/$defs/ObjectDiff"
        type: array
      owners:
        items:
          $ref: "#/$defs/OwnerDiff"
        type: array
    required:
    - objects
    - owners
    type: object
  Finding:
    properties:
      check:
        type: string
      message:
        type: string
      remedy:
        type:
        - string
        - "null"
      severity:
        $ref: "#/$defs/Severity"
    required:
    - check
    - severity
    - message
    - remedy
    type: object
  Finding2:
    oneOf:
    - properties:
        message:
          type: string
        severity:
          const: Error
          type: string
      required:
      - severity
      - message
      type: object
    - properties:
        message:
          type: string
        severity:
          const: Warning
          type: string
      required:
      - severity
      - message
      type: object
  FleetEntry:
    properties:
      addon:
        type: string
      channel:
        type:
        - string
        - "null"
      cluster:
        type:
        - string
        - "null"
      deprecated:
        anyOf:
        - $ref: "#/$defs/Deprecation"
        - type: "null"
      latest:
        type:
        - string
        - "null"
      message:
        type: string
      namespace:
        type: string
      offering:
        type: string
      outdated:
        anyOf:
        - $ref: "#/$defs/OutdatedReason"
        - type: "null"
      phase:
        $ref: "#/$defs/Phase"
      preset:
        type:
        - string
        - "null"
      version:
        type:
        - string
        - "null"
      wanted:
        type:
        - string
        - "null"
    required:
    - namespace
    - addon
    - cluster
    - offering
    - preset
    - channel
    - version
    - wanted
    - latest
    - outdated
    - deprecated
    - phase
    - message
    type: object
  GitSource:
    properties:
      path:
        type: string
      ref:
        type:
        - string
        - "null"
      secretRef:
        anyOf:
        - $ref: "#/$defs/SecretRef"
        - type: "null"
      url:
        maxLength: 2048
        pattern: ^(https?://[^/@]+/|ssh://([^/@:]+@)?[^/@]+/|file:///|[^/@:]+@[^/@:]+:).*$
        type: string
    required:
    - url
    type: object
  Goal:
    enum:
    - Managed
    - Paused
    - Released
    - Uninstalled
    - Abandoned
    type: string
  Guard:
    enum:
    - Keep
    - Remove
    type: string
  HistoryOutput:
    properties:
      attempts:
        items:
          $ref: "#/$defs/OnCluster"
        type: array
      changes:
        items:
          $ref: "#/$defs/ChangeRecord"
        type: array
      rollouts:
        items:
          $ref: "#/$defs/Rollout"
        type: array
    required:
    - changes
    - rollouts
    - attempts
    type: object
  HookRun:
    properties:
      began:
        format: date-time
        type: string
      failed:
        type: boolean
      index:
        format: uint32
        minimum: 0
        type: integer
      stage:
        $ref: "#/$defs/ChangeStage"
      succeeded:
        format: date-time
        type:
        - string
        - "null"
    required:
    - index
    - stage
    - began
    type: object
  HttpCheck:
    properties:
      body:
        anyOf:
        - $ref: "#/$defs/Values"
        - type: "null"
      method:
        $ref: "#/$defs/HttpMethod"
      secretRef:
        anyOf:
        - $ref: "#/$defs/CheckSecret"
        - type: "null"
      service:
        anyOf:
        - $ref: "#/$defs/CheckService"
        - type: "null"
      url:
        maxLength: 2048
        type:
        - string
        - "null"
    type: object
  HttpMethod:
    enum:
    - GET
    - POST
    type: string
  HttpSource:
    properties:
      digest:
        pattern: ^(sha256:)?[0-9a-f]{64}$
        type: string
      path:
        type: string
      secretRef:
        anyOf:
        - $ref: "#/$defs/SecretRef"
        - type: "null"
      url:
        maxLength: 2048
        pattern: ^https?://[^/@]+/.*$
        type: string
    required:
    - url
    - digest
    type: object
  Identity:
    properties:
      engine:
        $ref: "#/$defs/EngineKind"
      id:
        type: string
      k3sDir:
        type:
        - string
        - "null"
      network:
        $ref: "#/$defs/Network"
      nodeName:
        type: string
    required:
    - id
    - engine
    - nodeName
    - network
    - k3sDir
    type: object
  Ignore:
    properties:
      kind:
        type:
        - string
        - "null"
      name:
        type:
        - string
        - "null"
      namespace:
        type:
        - string
        - "null"
      paths:
        items:
          pattern: ^/.+
          type: string
        maxItems: 64
        minItems: 1
        type: array
    required:
    - paths
    type: object
  ImageSource:
    properties:
      files:
        items:
          type: string
        maxItems: 64
        minItems: 1
        type: array
      plainHttp:
        type: boolean
      secretRef:
        anyOf:
        - $ref: "#/$defs/SecretRef"
        - type: "null"
      url:
        maxLength: 2048
        pattern: ^oci://[^/@]+/.+$
        type: string
    required:
    - url
    - files
    type: object
  Installation:
    properties:
      spec:
        $ref: "#/$defs/InstallationSpec"
      status:
        anyOf:
        - $ref: "#/$defs/InstallationStatus"
        - type: "null"
    required:
    - spec
    type: object
  InstallationSpec:
    properties:
      abandonResources:
        type: boolean
      adopt:
        anyOf:
        - $ref: "#/$defs/Adoption"
        - type: "null"
      after:
        items:
          $ref: "#/$defs/Check"
        maxItems: 32
        type: array
      allowDeleting:
        items:
          type: string
        type: array
      allowReplacing:
        items:
          type: string
        type: array
      before:
        items:
          $ref: "#/$defs/Check"
        maxItems: 32
        type: array
      cluster:
        type: string
      clusterLabels:
        additionalProperties:
          type: string
        type:
        - object
        - "null"
      drift:
        $ref: "#/$defs/DriftPolicy"
      forceVersion:
        type:
        - string
        - "null"
      goal:
        $ref: "#/$defs/Goal"
      guard:
        $ref: "#/$defs/Guard"
      onFailure:
        $ref: "#/$defs/OnFailure"
      overrides:
        items:
          $ref: "#/$defs/Override"
        maxItems: 64
        type: array
      owner:
        $ref: "#/$defs/Owner"
      package:
        $ref: "#/$defs/Package"
      releaseName:
        type: string
      retry:
        format: int64
        type: integer
      skipHooks:
        type: boolean
      sourceDigest:
        type:
        - string
        - "null"
      targetNamespace:
        type: string
      timeout:
        anyOf:
        - $ref: "#/$defs/DurationString"
        - type: "null"
      trace:
        type:
        - string
        - "null"
      values:
        $ref: "#/$defs/Values"
      valuesDigest:
        type:
        - string
        - "null"
      valuesFrom:
        items:
          $ref: "#/$defs/ValuesSource"
        maxItems: 32
        type: array
      withChecks:
        items:
          type: string
        maxItems: 32
        type: array
    required:
    - owner
    - cluster
    - goal
    - releaseName
    - targetNamespace
    - package
    type: object
  InstallationStatus:
    properties:
      attempt:
        anyOf:
        - $ref: "#/$defs/Attempt"
        - type: "null"
      brokenSince:
        format: date-time
        type:
        - string
        - "null"
      change:
        anyOf:
        - $ref: "#/$defs/UnfinishedChange"
        - type: "null"
      checked:
        type: boolean
      clusterId:
        type:
        - string
        - "null"
      conditions:
        items:
          $ref: "#/$defs/io.k8s.apimachinery.pkg.apis.meta.v1.Condition"
        type: array
      crds:
        items:
          type: string
        type: array
      crdsFrom:
        type:
        - string
        - "null"
      deadline:
        format: date-time
        type:
        - string
        - "null"
      drift:
        items:
          $ref: "#/$defs/Drift"
        type: array
      finishedJobs:
        items:
          type: string
        type: array
      hasWayBack:
        type: boolean
      history:
        items:
          $ref: "#/$defs/AttemptSummary"
        type: array
      inventory:
        items:
          $ref: "#/$defs/ObjectKey"
        type: array
      jobsRetried:
        format: int64
        type:
        - integer
        - "null"
      lastGood:
        type:
        - string
        - "null"
      message:
        type: string
      nextStep:
        type:
        - string
        - "null"
      noWayBack:
        type:
        - string
        - "null"
      notices:
        items:
          type: string
        type: array
      objects:
        format: int64
        type:
        - integer
        - "null"
      observedGeneration:
        format: int64
        type:
        - integer
        - "null"
      phase:
        anyOf:
        - $ref: "#/$defs/Phase"
        - type: "null"
      preset:
        type:
        - string
        - "null"
      reason:
        type: string
      revision:
        format: int32
        type:
        - integer
        - "null"
      revisionUid:
        type:
        - string
        - "null"
      since:
        format: date-time
        type:
        - string
        - "null"
      touched:
        type: boolean
      unfinishedJobs:
        items:
          $ref: "#/$defs/ObjectKey"
        type: array
      unhealthy:
        type: boolean
      version:
        type:
        - string
        - "null"
    type: object
  JobCheck:
    properties:
      args:
        items:
          type: string
        type: array
      command:
        items:
          type: string
        type: array
      env:
        additionalProperties:
          type: string
        type: object
      envFromSecrets:
        items:
          type: string
        type: array
      image:
        minLength: 1
        type: string
      namespace:
        pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
        type:
        - string
        - "null"
      runAsUser:
        format: uint32
        maximum: 2147483647
        minimum: 0
        type:
        - integer
        - "null"
      serviceAccountName:
        type:
        - string
        - "null"
    required:
    - image
    type: object
  KindRule:
    minProperties: 1
    properties:
      category:
        type:
        - string
        - "null"
      failed:
        maxLength: 2048
        type:
        - string
        - "null"
      group:
        type:
        - string
        - "null"
      healthy:
        maxLength: 2048
        type:
        - string
        - "null"
      kind:
        type:
        - string
        - "null"
      message:
        maxLength: 2048
        type:
        - string
        - "null"
      nextStep:
        type:
        - string
        - "null"
      outdated:
        maxLength: 2048
        type:
        - string
        - "null"
      patience:
        anyOf:
        - $ref: "#/$defs/DurationString"
        - type: "null"
      paused:
        maxLength: 2048
        type:
        - string
        - "null"
      reports:
        type: boolean
      waiting:
        maxLength: 1024
        type:
        - string
        - "null"
      working:
        maxLength: 1024
        type:
        - string
        - "null"
    type: object
  KindSelector:
    minProperties: 1
    properties:
      category:
        type:
        - string
        - "null"
      group:
        type:
        - string
        - "null"
      kind:
        type:
        - string
        - "null"
    type: object
  Linted:
    properties:
      file:
        type: string
      findings:
        items:
          $ref: "#/$defs/Finding2"
        type: array
      offering:
        type: string
    required:
    - file
    - offering
    - findings
    type: object
  LintedObject:
    properties:
      file:
        type: string
      findings:
        items:
          $ref: "#/$defs/Finding2"
        type: array
      object:
        anyOf:
        - $ref: "#/$defs/ObjectKey"
        - type: "null"
    required:
    - file
    - object
    - findings
    type: object
  Management:
    enum:
    - Managed
    - Paused
    - Unmanaged
    type: string
  Manifests:
    properties:
      allowEmpty:
        type: boolean
      prune:
        type: boolean
      revision:
        type:
        - string
        - "null"
      source:
        $ref: "#/$defs/Source"
    required:
    - source
    type: object
  Member:
    properties:
      kind:
        $ref: "#/$defs/MemberKind"
      name:
        maxLength: 253
        minLength: 1
        type: string
      role:
        $ref: "#/$defs/TenantRole"
    required:
    - kind
    - name
    - role
    type: object
  MemberKind:
    enum:
    - User
    - Group
    type: string
  MirroredObject:
    properties:
      apiVersion:
        pattern: ^([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+$
        type: string
      kind:
        type: string
      name:
        type: string
    required:
    - apiVersion
    - kind
    - name
    type: object
  Network:
    properties:
      pods:
        type: string
      services:
        type: string
    required:
    - pods
    - services
    type: object
  NotifyFormat:
    enum:
    - json
    - slack
    - cloudevents
    type: string
  ObjectChange:
    properties:
      action:
        $ref: "#/$defs/Action"
      diff:
        type: string
      object:
        $ref: "#/$defs/ObjectKey"
    required:
    - object
    - action
    - diff
    type: object
  ObjectDiff:
    properties:
      diff:
        type: string
      file:
        type:
        - string
        - "null"
      message:
        type:
        - string
        - "null"
      object:
        $ref: "#/$defs/ObjectKey"
      outcome:
        $ref: "#/$defs/ObjectOutcome"
    required:
    - file
    - object
    - outcome
    - diff
    - message
    type: object
  ObjectKey:
    properties:
      apiVersion:
        type: string
      kind:
        type: string
      name:
        type: string
      namespace:
        type:
        - string
        - "null"
    required:
    - apiVersion
    - kind
    - name
    type: object
  ObjectOutcome:
    oneOf:
    - enum:
      - Unchanged
      - Create
      - Update
      type: string
    - const: Remove
      type: string
    - const: Release
      type: string
    - const: NotCompared
      type: string
    - const: Error
      type: string
  ObjectPatch:
    properties:
      merge:
        $ref: "#/$defs/Values"
      when:
        type: string
    required:
    - when
    - merge
    type: object
  Objective:
    properties:
      expect:
        maxLength: 2048
        minLength: 1
        type: string
      key:
        type: boolean
      name:
        pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
        type: string
      query:
        type: string
      warn:
        maxLength: 2048
        minLength: 1
        type:
        - string
        - "null"
      weight:
        format: uint16
        maximum: 65535
        minimum: 1
        type:
        - integer
        - "null"
    required:
    - name
    - query
    - expect
    type: object
  OciSource:
    properties:
      path:
        type: string
      plainHttp:
        type: boolean
      secretRef:
        anyOf:
        - $ref: "#/$defs/SecretRef"
        - type: "null"
      url:
        maxLength: 2048
        pattern: ^oci://[^/@]+/.+$
        type: string
    required:
    - url
    type: object
  OfferingAction:
    properties:
      description:
        type: string
      patch:
        $ref: "#/$defs/Values"
      resources:
        $ref: "#/$defs/Resources"
    required:
    - description
    - resources
    - patch
    type: object
  OfferingDetails:
    properties:
      allowed:
        $ref: "#/$defs/Allowed"
      chartError:
        type:
        - string
        - "null"
      parameters:
        items:
          $ref: "#/$defs/Parameter"
        type: array
      preset:
        type:
        - string
        - "null"
      spec:
        $ref: "#/$defs/OfferingSpec"
      status:
        anyOf:
        - $ref: "#/$defs/OfferingStatus"
        - type: "null"
      version:
        type: string
    required:
    - spec
    - allowed
    - version
    - preset
    - parameters
    - chartError
    type: object
  OfferingSpec:
    properties:
      actions:
        additionalProperties:
          $ref: "#/$defs/OfferingAction"
        type: object
      after:
        items:
          $ref: "#/$defs/Check"
        maxItems: 32
        type: array
      before:
        items:
          $ref: "#/$defs/Check"
        maxItems: 32
        type: array
      channels:
        additionalProperties:
          type: string
        type: object
      customValues:
        $ref: "#/$defs/CustomValues"
      defaultPreset:
        maxLength: 63
        type:
        - string
        - "null"
      dependsOn:
        items:
          type: string
        type: array
      description:
        type: string
      disposable:
        items:
          $ref: "#/$defs/KindSelector"
        type: array
      externalResources:
        anyOf:
        - $ref: "#/$defs/ExternalResources"
        - type: "null"
      facts:
        $ref: "#/$defs/Values"
      filters:
        items:
          type: string
        type: array
      generators:
        items:
          type: string
        type: array
      guard:
        items:
          $ref: "#/$defs/Values"
        type: array
      ignoreDrift:
        items:
          $ref: "#/$defs/Ignore"
        maxItems: 64
        type: array
      instructions:
        items:
          type: string
        type: array
      kinds:
        items:
          $ref: "#/$defs/KindRule"
        maxItems: 64
        type: array
      leftovers:
        items:
          $ref: "#/$defs/ObjectKey"
        type: array
      namespace:
        pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
        type:
        - string
        - "null"
      parameterSchemas:
        additionalProperties:
          $ref: "#/$defs/ParameterSchema"
        type: object
      parameters:
        items:
          type: string
        type: array
      patches:
        items:
          $ref: "#/$defs/ObjectPatch"
        type: array
      pauseAfterRestore:
        anyOf:
        - $ref: "#/$defs/PauseAfterRestore"
        - type: "null"
      precious:
        items:
          $ref: "#/$defs/KindSelector"
        type: array
      presets:
        additionalProperties:
          $ref: "#/$defs/Preset"
        type: object
      rollout:
        $ref: "#/$defs/RolloutPolicy"
      secretValues:
        items:
          type: string
        type: array
      sources:
        items:
          $ref: "#/$defs/Source"
        type: array
      upgrades:
        $ref: "#/$defs/Upgrades"
      valueRules:
        items:
          $ref: "#/$defs/ValueRule"
        type: array
      versions:
        items:
          $ref: "#/$defs/Version"
        maxItems: 256
        type: array
        x-kubernetes-list-map-keys:
        - version
        x-kubernetes-list-type: map
    required:
    - versions
    type: object
    x-kubernetes-validations:
    - rule: "!has(self.defaultPreset) || (has(self.presets) && self.defaultPreset in self.presets)"
  OfferingStatus:
    properties:
      channels:
        additionalProperties:
          $ref: "#/$defs/ChannelRollout"
        type: object
      conditions:
        items:
          $ref: "#/$defs/io.k8s.apimachinery.pkg.apis.meta.v1.Condition"
        type: array
      deadline:
        format: date-time
        type:
        - string
        - "null"
      message:
        type: string
      nextStep:
        type:
        - string
        - "null"
      observedGeneration:
        format: int64
        type:
        - integer
        - "null"
      phase:
        anyOf:
        - $ref: "#/$defs/Phase"
        - type: "null"
      reason:
        type: string
      since:
        format: date-time
        type:
        - string
        - "null"
    type: object
  OfferingUsage:
    properties:
      addonHours:
        format: double
        type: number
      availability:
        format: double
        type:
        - number
        - "null"
      availableHours:
        format: double
        type: number
      offering:
        type:
        - string
        - "null"
      preset:
        type:
        - string
        - "null"
      unavailableHours:
        format: double
        type: number
    required:
    - offering
    - preset
    - addonHours
    - availability
    - availableHours
    - unavailableHours
    type: object
  OnCluster:
    properties:
      began:
        format: date-time
        type: string
      cause:
        type:
        - string
        - "null"
      cluster:
        type: string
      ended:
        format: date-time
        type:
        - string
        - "null"
      failedPods:
        items:
          $ref: "#/$defs/FailedPod"
        type: array
      from:
        type:
        - string
        - "null"
      number:
        format: int64
        type: integer
      operation:
        $ref: "#/$defs/Operation"
      state:
        $ref: "#/$defs/AttemptState"
      to:
        type: string
      traceId:
        type: string
    required:
    - cluster
    - number
    - operation
    - to
    - state
    - began
    - traceId
    type: object
  OnFailure:
    enum:
    - RollBack
    - KeepTrying
    type: string
  Operation:
    enum:
    - Install
    - Upgrade
    - Uninstall
    type: string
  OutdatedReason:
    oneOf:
    - enum:
      - Paused
      type: string
    - const: Pinned
      type: string
    - const: NotAccepted
      type: string
    - const: Failed
      type: string
    - const: Pending
      type: string
  Override:
    properties:
      selector:
        $ref: "#/$defs/io.k8s.apimachinery.pkg.apis.meta.v1.LabelSelector"
      values:
        $ref: "#/$defs/Values"
    required:
    - selector
    - values
    type: object
  Overview:
    properties:
      engine:
        $ref: "#/$defs/EngineKind"
      engineVersion:
        $ref: "#/$defs/EngineVersion"
      epoch:
        format: uint64
        minimum: 0
        type: integer
      findings:
        items:
          $ref: "#/$defs/Finding"
        type: array
      id:
        type: string
      idle:
        type:
        - string
        - "null"
      lastBackup:
        anyOf:
        - $ref: "#/$defs/BackedUp"
        - type: "null"
      node:
        type: boolean
      parts:
        items:
          $ref: "#/$defs/ComponentStatus"
        type: array
      pid:
        format: uint32
        minimum: 0
        type: integer
      problems:
        format: uint
        minimum: 0
        type:
        - integer
        - "null"
      ready:
        type: boolean
      server:
        type: string
      started:
        format: date-time
        type: string
      version:
        type: string
    required:
    - id
    - version
    - engine
    - engineVersion
    - epoch
    - node
    - server
    - pid
    - started
    - ready
    - idle
    - parts
    - lastBackup
    - findings
    - problems
    type: object
  Owner:
    properties:
      kind:
        $ref: "#/$defs/OwnerKind"
      name:
        type: string
      uid:
        type: string
    required:
    - kind
    - name
    - uid
    type: object
  OwnerDiff:
    properties:
      clusters:
        items:
          $ref: "#/$defs/VersionedClusterDiff"
        type: array
      comparison:
        $ref: "#/$defs/Comparison"
      error:
        type:
        - string
        - "null"
      kind:
        $ref: "#/$defs/OwnerKind"
      name:
        type: string
      namespace:
        type: string
      notices:
        items:
          type: string
        type: array
    required:
    - kind
    - namespace
    - name
    - comparison
    - notices
    - error
    - clusters
    type: object
  OwnerKind:
    enum:
    - Addon
    - Sync
    type: string
  Package:
    properties:
      actions:
        additionalProperties:
          $ref: "#/$defs/OfferingAction"
        type: object
      after:
        items:
          $ref: "#/$defs/Check"
        maxItems: 32
        type: array
      before:
        items:
          $ref: "#/$defs/Check"
        maxItems: 32
        type: array
      channel:
        type:
        - string
        - "null"
      chart:
        anyOf:
        - $ref: "#/$defs/ChartSource"
        - type: "null"
      customValues:
        $ref: "#/$defs/CustomValues"
      dependsOn:
        items:
          type: string
        type: array
      disposable:
        items:
          $ref: "#/$defs/KindSelector"
        type: array
      externalResources:
        anyOf:
        - $ref: "#/$defs/ExternalResources"
        - type: "null"
      facts:
        $ref: "#/$defs/Values"
      filters:
        items:
          type: string
        type: array
      generators:
        items:
          type: string
        type: array
      guard:
        items:
          $ref: "#/$defs/Values"
        type: array
      ignoreDrift:
        items:
          $ref: "#/$defs/Ignore"
        maxItems: 64
        type: array
      instructions:
        items:
          type: string
        type: array
      kinds:
        items:
          $ref: "#/$defs/KindRule"
        maxItems: 64
        type: array
      kubernetes:
        type:
        - string
        - "null"
      leftovers:
        items:
          $ref: "#/$defs/ObjectKey"
        type: array
      manifests:
        anyOf:
        - $ref: "#/$defs/Manifests"
        - type: "null"
      namespace:
        type: string
      noRollback:
        type:
        - string
        - "null"
      offering:
        type: string
      parameters:
        items:
          type: string
        type: array
      patches:
        items:
          $ref: "#/$defs/ObjectPatch"
        type: array
      pauseAfterRestore:
        anyOf:
        - $ref: "#/$defs/PauseAfterRestore"
        - type: "null"
      precious:
        items:
          $ref: "#/$defs/KindSelector"
        type: array
      preset:
        type:
        - string
        - "null"
      secretValues:
        items:
          type: string
        type: array
      sources:
        items:
          $ref: "#/$defs/Source"
        type: array
      valueRules:
        items:
          $ref: "#/$defs/ValueRule"
        type: array
      values:
        $ref: "#/$defs/Values"
      version:
        type: string
    required:
    - offering
    - version
    - namespace
    type: object
  Parameter:
    properties:
      default: {}
      description:
        maxLength: 1024
        type: string
      enum:
        items:
          type: string
        maxItems: 256
        type: array
      maximum:
        format: int64
        type:
        - integer
        - "null"
      minimum:
        format: int64
        type:
        - integer
        - "null"
      path:
        type: string
      pattern:
        maxLength: 1024
        type:
        - string
        - "null"
      secret:
        type: boolean
      type:
        anyOf:
        - $ref: "#/$defs/ParameterType"
        - type: "null"
    required:
    - path
    - secret
    type: object
  ParameterSchema:
    properties:
      description:
        maxLength: 1024
        type: string
      enum:
        items:
          type: string
        maxItems: 256
        type: array
      maximum:
        format: int64
        type:
        - integer
        - "null"
      minimum:
        format: int64
        type:
        - integer
        - "null"
      pattern:
        maxLength: 1024
        type:
        - string
        - "null"
      type:
        anyOf:
        - $ref: "#/$defs/ParameterType"
        - type: "null"
    type: object
  ParameterType:
    enum:
    - string
    - integer
    - number
    - boolean
    - array
    - object
    - intOrString
    - quantity
    type: string
  PauseAfterRestore:
    properties:
      except:
        items:
          type: string
        maxItems: 32
        type: array
      kinds:
        items:
          $ref: "#/$defs/KindSelector"
        type: array
    type: object
  Phase:
    enum:
    - Pending
    - Progressing
    - Ready
    - Failed
    - Paused
    - Unmanaged
    type: string
  Placement:
    properties:
      names:
        items:
          type: string
        minItems: 1
        type: array
      selector:
        anyOf:
        - $ref: "#/$defs/io.k8s.apimachinery.pkg.apis.meta.v1.LabelSelector"
        - type: "null"
    type: object
  Preset:
    properties:
      after:
        items:
          $ref: "#/$defs/Check"
        maxItems: 32
        type: array
      before:
        items:
          $ref: "#/$defs/Check"
        maxItems: 32
        type: array
      description:
        type: string
      facts:
        $ref: "#/$defs/Values"
      filters:
        items:
          type: string
        type: array
      generators:
        items:
          type: string
        type: array
      instructions:
        items:
          type: string
        type: array
      patches:
        items:
          $ref: "#/$defs/ObjectPatch"
        type: array
      secretValues:
        items:
          type: string
        type: array
      sources:
        items:
          $ref: "#/$defs/Source"
        type: array
      valueRules:
        items:
          $ref: "#/$defs/ValueRule"
        type: array
      values:
        $ref: "#/$defs/Values"
    type: object
  Preview:
    properties:
      leaving:
        items:
          $ref: "#/$defs/DeselectedCluster"
        type: array
      noRollback:
        type:
        - string
        - "null"
      policy:
        $ref: "#/$defs/RolloutPolicy"
      waves:
        items:
          $ref: "#/$defs/WavePreview"
        type: array
    required:
    - policy
    - waves
    - noRollback
    - leaving
    type: object
  Problem:
    properties:
      apiVersion:
        type:
        - string
        - "null"
      cluster:
        type:
        - string
        - "null"
      deadline:
        format: date-time
        type:
        - string
        - "null"
      home:
        type:
        - string
        - "null"
      kind:
        type: string
      message:
        type: string
      name:
        type: string
      namespace:
        type:
        - string
        - "null"
      nextStep:
        type:
        - string
        - "null"
      phase:
        $ref: "#/$defs/Phase"
      reason:
        type: string
      since:
        format: date-time
        type:
        - string
        - "null"
      waiting:
        items:
          $ref: "#/$defs/Problem"
        type: array
    required:
    - kind
    - namespace
    - name
    - cluster
    - home
    - phase
    - reason
    - message
    - nextStep
    - since
    - deadline
    type: object
  PrometheusCheck:
    properties:
      objectives:
        items:
          $ref: "#/$defs/Objective"
        maxItems: 16
        type: array
      passScore:
        format: uint8
        maximum: 100
        minimum: 1
        type:
        - integer
        - "null"
      query:
        type:
        - string
        - "null"
      secretRef:
        anyOf:
        - $ref: "#/$defs/CheckSecret"
        - type: "null"
      service:
        anyOf:
        - $ref: "#/$defs/CheckService"
        - type: "null"
      url:
        maxLength: 2048
        type:
        - string
        - "null"
      warnScore:
        format: uint8
        maximum: 100
        minimum: 1
        type:
        - integer
        - "null"
    type: object
  Quota:
    properties:
      addons:
        format: uint16
        maximum: 65535
        minimum: 0
        type:
        - integer
        - "null"
      clusters:
        format: uint16
        maximum: 65535
        minimum: 0
        type:
        - integer
        - "null"
      pods:
        format: uint16
        maximum: 65535
        minimum: 0
        type:
        - integer
        - "null"
      processorPercent:
        format: uint16
        maximum: 65535
        minimum: 1
        type:
        - integer
        - "null"
      sourceMiB:
        format: uint16
        maximum: 65535
        minimum: 0
        type:
        - integer
        - "null"
      storedMiB:
        format: uint16
        maximum: 65535
        minimum: 0
        type:
        - integer
        - "null"
      syncs:
        format: uint16
        maximum: 65535
        minimum: 0
        type:
        - integer
        - "null"
      writeMiBPerMinute:
        format: uint16
        maximum: 65535
        minimum: 1
        type:
        - integer
        - "null"
    type: object
  QuotaUse:
    properties:
      limit:
        format: uint64
        minimum: 0
        type: integer
      resource:
        type: string
      used:
        format: uint64
        minimum: 0
        type:
        - integer
        - "null"
    required:
    - resource
    - limit
    - used
    type: object
  ReceiverSummary:
    properties:
      error:
        type:
        - string
        - "null"
      format:
        anyOf:
        - $ref: "#/$defs/NotifyFormat"
        - type: "null"
      name:
        type: string
      origin:
        type:
        - string
        - "null"
      signed:
        type: boolean
      topics:
        items:
          $ref: "#/$defs/Topic"
        type: array
    required:
    - name
    - origin
    - format
    - topics
    - signed
    - error
    type: object
  ReleaseState:
    enum:
    - Planned
    - Unreachable
    - Released
    - Abandoned
    type: string
  Repair:
    properties:
      fields:
        items:
          type: string
        type: array
      manager:
        type: string
      object:
        $ref: "#/$defs/ObjectKey"
    required:
    - object
    - manager
    - fields
    type: object
  Resources:
    properties:
      apiVersion:
        pattern: ^([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+$
        type: string
      fieldSelector:
        maxLength: 1024
        minLength: 1
        type:
        - string
        - "null"
      kind:
        minLength: 1
        type: string
      name:
        type:
        - string
        - "null"
      namespace:
        pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
        type:
        - string
        - "null"
      selector:
        anyOf:
        - $ref: "#/$defs/io.k8s.apimachinery.pkg.apis.meta.v1.LabelSelector"
        - type: "null"
    required:
    - apiVersion
    - kind
    type: object
  RevisionResult:
    enum:
    - Progressing
    - Succeeded
    - Failed
    - Superseded
    type: string
  Rollout:
    properties:
      began:
        format: date-time
        type: string
      digest:
        type: string
      ended:
        format: date-time
        type:
        - string
        - "null"
      failed:
        items:
          type: string
        type: array
      id:
        type: string
      inputs:
        additionalProperties:
          type: string
        type: object
      number:
        format: int64
        type: integer
      state:
        $ref: "#/$defs/RolloutState"
      traceId:
        type: string
      version:
        type: string
      waves:
        items:
          $ref: "#/$defs/WaveStatus"
        type: array
    required:
    - id
    - number
    - digest
    - traceId
    - state
    - began
    type: object
  RolloutPolicy:
    properties:
      approvalTimeout:
        anyOf:
        - $ref: "#/$defs/DurationString"
        - type: "null"
      maxFailures:
        format: uint16
        maximum: 65535
        minimum: 0
        type: integer
      maxParallel:
        format: uint16
        maximum: 65535
        minimum: 1
        type:
        - integer
        - "null"
      timeZone:
        type:
        - string
        - "null"
      waves:
        items:
          $ref: "#/$defs/Wave"
        maxItems: 32
        type: array
      windows:
        items:
          type: string
        maxItems: 32
        type: array
    type: object
  RolloutRequests:
    properties:
      approved:
        format: uint16
        maximum: 65535
        minimum: 0
        type: integer
      approvedNow:
        format: uint16
        maximum: 65535
        minimum: 0
        type: integer
      downgrade:
        type: boolean
      halt:
        type: boolean
      ignoredFailures:
        items:
          type: string
        type: array
      rollout:
        type: string
    type: object
  RolloutState:
    enum:
    - Progressing
    - Waiting
    - Halted
    - Succeeded
    - Superseded
    type: string
  SecretRef:
    properties:
      name:
        type: string
      namespace:
        type:
        - string
        - "null"
    required:
    - name
    type: object
  Severity:
    oneOf:
    - enum:
      - Ok
      - Warning
      type: string
    - const: Failure
      type: string
  Source:
    oneOf:
    - additionalProperties: false
      properties:
        git:
          $ref: "#/$defs/GitSource"
      required:
      - git
      type: object
    - additionalProperties: false
      properties:
        oci:
          $ref: "#/$defs/OciSource"
      required:
      - oci
      type: object
    - additionalProperties: false
      properties:
        image:
          $ref: "#/$defs/ImageSource"
      required:
      - image
      type: object
    - additionalProperties: false
      properties:
        http:
          $ref: "#/$defs/HttpSource"
      required:
      - http
      type: object
    - additionalProperties: false
      properties:
        objects:
          items:
            $ref: "#/$defs/MirroredObject"
          maxItems: 256
          type: array
      required:
      - objects
      type: object
    - additionalProperties: false
      properties:
        inline:
          items:
            $ref: "#/$defs/Values"
          type: array
      required:
      - inline
      type: object
  StageEntry:
    properties:
      began:
        format: date-time
        type: string
      stage:
        $ref: "#/$defs/AttemptStage"
    required:
    - stage
    - began
    type: object
  Support:
    enum:
    - Supported
    - Customized
    type: string
  SyncStatus:
    properties:
      changes:
        items:
          $ref: "#/$defs/ChangeRecord"
        type: array
      clusters:
        items:
          $ref: "#/$defs/ClusterPhase"
        type: array
      conditions:
        items:
          $ref: "#/$defs/io.k8s.apimachinery.pkg.apis.meta.v1.Condition"
        type: array
      deadline:
        format: date-time
        type:
        - string
        - "null"
      history:
        items:
          $ref: "#/$defs/Rollout"
        type: array
      message:
        type: string
      nextStep:
        type:
        - string
        - "null"
      observedGeneration:
        format: int64
        type:
        - integer
        - "null"
      phase:
        anyOf:
        - $ref: "#/$defs/Phase"
        - type: "null"
      ready:
        type: string
      reason:
        type: string
      refreshed:
        type:
        - string
        - "null"
      removal:
        anyOf:
        - $ref: "#/$defs/ClusterRemoval"
        - type: "null"
      revision:
        type:
        - string
        - "null"
      rollout:
        anyOf:
        - $ref: "#/$defs/Rollout"
        - type: "null"
      running:
        type: string
      since:
        format: date-time
        type:
        - string
        - "null"
    type: object
  TenantRole:
    enum:
    - Admin
    - Viewer
    type: string
  TenantStatus:
    properties:
      addons:
        default: 0
        format: uint
        minimum: 0
        type: integer
      clusters:
        default: 0
        format: uint
        minimum: 0
        type: integer
      conditions:
        items:
          $ref: "#/$defs/io.k8s.apimachinery.pkg.apis.meta.v1.Condition"
        type: array
      deadline:
        format: date-time
        type:
        - string
        - "null"
      message:
        type: string
      nextStep:
        type:
        - string
        - "null"
      observedGeneration:
        format: int64
        type:
        - integer
        - "null"
      phase:
        anyOf:
        - $ref: "#/$defs/Phase"
        - type: "null"
      reason:
        type: string
      since:
        format: date-time
        type:
        - string
        - "null"
      storedMiB:
        format: uint32
        minimum: 0
        type:
        - integer
        - "null"
      syncs:
        default: 0
        format: uint
        minimum: 0
        type: integer
    required:
    - addons
    - syncs
    - clusters
    type: object
  TimelineEntry:
    properties:
      change:
        $ref: "#/$defs/Change"
      problem:
        $ref: "#/$defs/Problem"
      time:
        format: date-time
        type: string
    required:
    - time
    - change
    - problem
    type: object
  Topic:
    enum:
    - problem
    - rollout
    - application
    type: string
  UnfinishedChange:
    properties:
      hooks:
        items:
          $ref: "#/$defs/HookRun"
        type: array
      kind:
        $ref: "#/$defs/ChangeKind"
      revision:
        format: int32
        type: integer
      secretPaths:
        items:
          type: string
        type: array
      stage:
        $ref: "#/$defs/ChangeStage"
    required:
    - kind
    - revision
    - stage
    type: object
  UpgradeReport:
    properties:
      from:
        type: string
      message:
        type: string
      name:
        type: string
      namespace:
        type: string
      notes:
        items:
          type: string
        type: array
      offering:
        type: string
      result:
        $ref: "#/$defs/UpgradeResult"
      to:
        type:
        - string
        - "null"
    required:
    - namespace
    - name
    - offering
    - from
    - to
    - result
    - message
    - notes
    type: object
  UpgradeResult:
    oneOf:
    - enum:
      - Unchanged
      - Ready
      - Failed
      type: string
    - const: WouldUpdate
      type: string
    - const: Updated
      type: string
    - const: Refused
      type: string
    - const: Paused
      type: string
    - const: Unfinished
      type: string
  Upgrades:
    properties:
      stepBy:
        anyOf:
        - $ref: "#/$defs/VersionStep"
        - type: "null"
    type: object
  Usage:
    properties:
      addonHours:
        format: double
        type: number
      availability:
        format: double
        type:
        - number
        - "null"
      availableHours:
        format: double
        type: number
      clusterHours:
        format: double
        type: number
      clusters:
        format: uint64
        minimum: 0
        type: integer
      description:
        type: string
      month:
        type: string
      offerings:
        items:
          $ref: "#/$defs/OfferingUsage"
        type: array
      tenant:
        type: string
      unavailableHours:
        format: double
        type: number
    required:
    - tenant
    - description
    - month
    - addonHours
    - clusterHours
    - clusters
    - availability
    - availableHours
    - unavailableHours
    - offerings
    type: object
  ValueOrigin:
    oneOf:
    - properties:
        kind:
          const: Chart
          type: string
      required:
      - kind
      type: object
    - properties:
        kind:
          const: Offering
          type: string
      required:
      - kind
      type: object
    - properties:
        kind:
          const: Preset
          type: string
        name:
          type: string
      required:
      - kind
      - name
      type: object
    - properties:
        kind:
          const: ConfigMap
          type: string
        name:
          type: string
      required:
      - kind
      - name
      type: object
    - properties:
        kind:
          const: Secret
          type: string
        name:
          type: string
      required:
      - kind
      - name
      type: object
    - properties:
        kind:
          const: Values
          type: string
      required:
      - kind
      type: object
    - properties:
        index:
          format: uint
          minimum: 0
          type: integer
        kind:
          const: Override
          type: string
      required:
      - kind
      - index
      type: object
  ValueRule:
    properties:
      expect:
        type: string
      message:
        type: string
    required:
    - expect
    - message
    type: object
  Values:
    type: object
    x-kubernetes-preserve-unknown-fields: true
  ValuesKind:
    enum:
    - Secret
    - ConfigMap
    type: string
  ValuesSource:
    properties:
      key:
        type:
        - string
        - "null"
      kind:
        $ref: "#/$defs/ValuesKind"
      name:
        maxLength: 253
        minLength: 1
        type: string
      optional:
        type: boolean
      targetPath:
        type:
        - string
        - "null"
    required:
    - kind
    - name
    type: object
  Version:
    properties:
      chart:
        anyOf:
        - $ref: "#/$defs/ChartSource"
        - type: "null"
      deprecated:
        anyOf:
        - $ref: "#/$defs/Deprecation"
        - type: "null"
      from:
        type:
        - string
        - "null"
      kubernetes:
        type:
        - string
        - "null"
      manifests:
        anyOf:
        - $ref: "#/$defs/Source"
        - type: "null"
      noRollback:
        type:
        - string
        - "null"
      values:
        $ref: "#/$defs/Values"
      version:
        maxLength: 63
        minLength: 1
        type: string
    required:
    - version
    type: object
    x-kubernetes-validations:
    - rule: has(self.chart) != has(self.manifests)
  VersionStep:
    enum:
    - Minor
    - Major
    type: string
  VersionSummary:
    properties:
      installations:
        format: uint
        minimum: 0
        type: integer
      namespaces:
        format: uint
        minimum: 0
        type: integer
      offering:
        type: string
      outdated:
        format: uint
        minimum: 0
        type: integer
      ready:
        format: uint
        minimum: 0
        type: integer
      version:
        type:
        - string
        - "null"
    required:
    - offering
    - version
    - namespaces
    - installations
    - ready
    - outdated
    type: object
  VersionedClusterDiff:
    properties:
      changes:
        items:
          $ref: "#/$defs/ObjectChange"
        type: array
      cluster:
        type: string
      error:
        type:
        - string
        - "null"
      from:
        type:
        - string
        - "null"
      goal:
        $ref: "#/$defs/Goal"
      notices:
        items:
          type: string
        type: array
      refusal:
        type:
        - string
        - "null"
      to:
        type: string
    required:
    - from
    - to
    - cluster
    - goal
    - changes
    - notices
    - refusal
    - error
    type: object
  Volume:
    properties:
      capacity:
        type: string
      claim:
        type:
        - string
        - "null"
      name:
        type: string
      path:
        type:
        - string
        - "null"
    required:
    - name
    - claim
    - capacity
    - path
    type: object
  Wave:
    properties:
      approval:
        type: boolean
      selector:
        $ref: "#/$defs/io.k8s.apimachinery.pkg.apis.meta.v1.LabelSelector"
      soak:
        anyOf:
        - $ref: "#/$defs/DurationString"
        - type: "null"
      timeZone:
        type:
        - string
        - "null"
    type: object
  WaveKind:
    oneOf:
    - enum:
      - OwnerNamespaces
      type: string
    - const: Declared
      type: string
    - const: RemainingTenants
      type: string
  WavePreview:
    properties:
      approval:
        type: boolean
      clusters:
        items:
          $ref: "#/$defs/ClusterPreview"
        type: array
      number:
        format: uint16
        maximum: 65535
        minimum: 0
        type: integer
      selector:
        $ref: "#/$defs/io.k8s.apimachinery.pkg.apis.meta.v1.LabelSelector"
      soak:
        anyOf:
        - $ref: "#/$defs/DurationString"
        - type: "null"
      timeZone:
        type:
        - string
        - "null"
    required:
    - number
    - clusters
    type: object
  WaveState:
    enum:
    - Queued
    - AwaitingApproval
    - AwaitingWindow
    - Progressing
    - Soaking
    - Passed
    - Failed
    type: string
  WaveStatus:
    properties:
      clusters:
        items:
          type: string
        type: array
      number:
        format: uint16
        maximum: 65535
        minimum: 0
        type: integer
      ready:
        format: int64
        type: integer
      settled:
        format: date-time
        type:
        - string
        - "null"
      state:
        $ref: "#/$defs/WaveState"
    required:
    - number
    - state
    - clusters
    - ready
    type: object
  WaveView:
    properties:
      addons:
        items:
          $ref: "#/$defs/AddonView"
        type: array
      approval:
        type: boolean
      kind:
        $ref: "#/$defs/WaveKind"
      number:
        format: uint16
        maximum: 65535
        minimum: 0
        type: integer
      selector:
        $ref: "#/$defs/io.k8s.apimachinery.pkg.apis.meta.v1.LabelSelector"
      soak:
        anyOf:
        - $ref: "#/$defs/DurationString"
        - type: "null"
      state:
        $ref: "#/$defs/WaveState"
      timeZone:
        type:
        - string
        - "null"
    required:
    - number
    - kind
    - state
    - addons
    type: object
  Webhook:
    properties:
      secretRef:
        $ref: "#/$defs/WebhookSecret"
    required:
    - secretRef
    type: object
  WebhookSecret:
    $ref: "#/$defs/CheckSecret"
  io.k8s.apimachinery.pkg.apis.meta.v1.Condition:
    properties:
      lastTransitionTime:
        $ref: "#/$defs/io.k8s.apimachinery.pkg.apis.meta.v1.Time"
      message:
        type: string
      observedGeneration:
        format: int64
        type: integer
      reason:
        type: string
      status:
        type: string
      type:
        type: string
    required:
    - lastTransitionTime
    - message
    - reason
    - status
    - type
    type: object
  io.k8s.apimachinery.pkg.apis.meta.v1.LabelSelector:
    properties:
      matchExpressions:
        items:
          $ref: "#/$defs/io.k8s.apimachinery.pkg.apis.meta.v1.LabelSelectorRequirement"
        type: array
      matchLabels:
        additionalProperties:
          type: string
        type: object
    type: object
  io.k8s.apimachinery.pkg.apis.meta.v1.LabelSelectorRequirement:
    properties:
      key:
        type: string
      operator:
        type: string
      values:
        items:
          type: string
        type: array
    required:
    - key
    - operator
    type: object
  io.k8s.apimachinery.pkg.apis.meta.v1.Time:
    format: date-time
    type: string
addon diff:
  items:
    $ref: "#/$defs/ClusterDiff"
  type: array
addon history:
  $ref: "#/$defs/HistoryOutput"
addon list:
  items:
    properties:
      spec:
        $ref: "#/$defs/Details/properties/spec"
      status:
        anyOf:
        - $ref: "#/$defs/AddonStatus"
        - type: "null"
    required:
    - spec
    type: object
    x-kubernetes-validations:
    - rule: self.metadata.name.matches('^[-a-z0-9]{1,53}$')
  type: array
addon logs:
  $ref: "#/$defs/AddonLogs"
addon release:
  items:
    $ref: "#/$defs/ClusterRelease"
  type: array
addon show:
  $ref: "#/$defs/Details"
addon upgrade --dry-run:
  $ref: "#/$defs/Preview"
addon upgrade -l:
  items:
    $ref: "#/$defs/UpgradeReport"
  type: array
addon values:
  $ref: "#/$defs/EffectiveValues"
app history:
  items:
    $ref: "#/$defs/ApplicationRevision"
  type: array
app list:
  items:
    $ref: "#/$defs/Application"
  type: array
app show:
  $ref: "#/$defs/Application"
backup:
  $ref: "#/$defs/Contents"
catalog:
  items:
    $ref: "#/$defs/CatalogEntry"
  type: array
catalog NAME:
  $ref: "#/$defs/OfferingDetails"
catalog lint:
  items:
    $ref: "#/$defs/Linted"
  type: array
cluster list:
  items:
    properties:
      spec:
        $ref: "#/$defs/ClusterDetails/properties/spec"
      status:
        anyOf:
        - $ref: "#/$defs/ClusterStatus"
        - type: "null"
    required:
    - spec
    type: object
    x-kubernetes-validations:
    - rule: self.metadata.name.matches('^[-a-z0-9]{1,63}$')
    - rule: (self.metadata.name == 'local') != has(self.spec.secretRef)
  type: array
cluster show:
  $ref: "#/$defs/ClusterDetails"
confirm:
  items:
    $ref: "#/$defs/ConfirmReport"
  type: array
diff:
  $ref: "#/$defs/FilesDiff"
doctor:
  items:
    $ref: "#/$defs/Finding"
  type: array
fleet:
  items:
    $ref: "#/$defs/FleetEntry"
  type: array
fleet --summary:
  items:
    $ref: "#/$defs/VersionSummary"
  type: array
lint:
  items:
    $ref: "#/$defs/LintedObject"
  type: array
offering promote:
  $ref: "#/$defs/ChannelView"
offering rollback:
  $ref: "#/$defs/ChannelView"
offering status:
  items:
    $ref: "#/$defs/ChannelView"
  type: array
problems:
  items:
    $ref: "#/$defs/Problem"
  type: array
problems --timeline:
  items:
    $ref: "#/$defs/TimelineEntry"
  type: array
problems --watch:
  $ref: "#/$defs/TimelineEntry"
status:
  $ref: "#/$defs/Overview"
sync diff:
  items:
    $ref: "#/$defs/ClusterDiff"
  type: array
sync history:
  $ref: "#/$defs/HistoryOutput"
sync list:
  items:
    properties:
      spec:
        $ref: "#/$defs/Details2/properties/spec"
      status:
        anyOf:
        - $ref: "#/$defs/SyncStatus"
        - type: "null"
    required:
    - spec
    type: object
    x-kubernetes-validations:
    - rule: self.metadata.name.matches('^[-a-z0-9]{1,53}$')
  type: array
sync release:
  items:
    $ref: "#/$defs/ClusterRelease"
  type: array
sync show:
  $ref: "#/$defs/Details2"
sync update --dry-run:
  $ref: "#/$defs/Preview"
tenant list:
  items:
    properties:
      spec:
        properties:
          acceptSharedIdentity:
            type: boolean
          adoptNamespace:
            type: boolean
          allowedFolders:
            items:
              pattern: ^/
              type: string
            maxItems: 32
            type: array
          allowedImages:
            items:
              maxLength: 256
              pattern: ^[^\s,]+$
              type: string
            maxItems: 32
            type: array
          allowedNetworks:
            items:
              maxLength: 64
              type: string
            maxItems: 32
            type: array
          credentials:
            items:
              $ref: "#/$defs/Credential"
            maxItems: 256
            type: array
          description:
            maxLength: 256
            type: string
          grants:
            items:
              type: string
            type: array
          localOfferings:
            items:
              type: string
            type: array
          members:
            items:
              $ref: "#/$defs/Member"
            maxItems: 256
            type: array
          offerings:
            items:
              type: string
            type:
            - array
            - "null"
          quota:
            $ref: "#/$defs/Quota"
          suspended:
            type: boolean
        type: object
        x-kubernetes-validations:
        - rule: "!has(self.grants) || size(self.grants) == 0 || (has(self.acceptSharedIdentity) && self.acceptSharedIdentity)"
      status:
        anyOf:
        - $ref: "#/$defs/TenantStatus"
        - type: "null"
    required:
    - spec
    type: object
    x-kubernetes-validations:
    - rule: self.metadata.name.matches('^[-a-z0-9]{1,63}$')
  type: array
tenant notify list:
  items:
    $ref: "#/$defs/ReceiverSummary"
  type: array
tenant quota:
  items:
    $ref: "#/$defs/QuotaUse"
  type: array
tenant show:
  $ref: "#/tenant list/items"
tenant usage:
  items:
    $ref: "#/$defs/Usage"
  type: array
