components:
  schemas:
    Action:
      oneOf:
      - enum:
        - Create
        - Update
        - Remove
        type: string
      - const: Release
        type: string
    Addon:
      additionalProperties: false
      properties:
        apiVersion:
          const: moorage.dev/v1alpha1
        kind:
          const: Addon
        metadata:
          additionalProperties: true
          properties:
            name:
              maxLength: 253
              pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
              type: string
          required:
          - name
          type: object
        spec:
          additionalProperties: false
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
                $ref: "#/components/schemas/Adoption"
              type: array
            after:
              items:
                $ref: "#/components/schemas/Check"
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
                $ref: "#/components/schemas/Check"
              maxItems: 32
              type: array
            channel:
              type:
              - string
              - "null"
            clusters:
              $ref: "#/components/schemas/Placement"
            deletionPolicy:
              $ref: "#/components/schemas/DeletionPolicy"
              default: Release
            drift:
              $ref: "#/components/schemas/DriftPolicy"
            forceVersion:
              type:
              - string
              - "null"
            guard:
              $ref: "#/components/schemas/Guard"
            management:
              $ref: "#/components/schemas/Management"
              default: Managed
            offering:
              maxLength: 253
              minLength: 1
              type: string
            onFailure:
              $ref: "#/components/schemas/OnFailure"
            overrides:
              items:
                $ref: "#/components/schemas/Override"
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
              $ref: "#/components/schemas/RolloutPolicy"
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
              - $ref: "#/components/schemas/DurationString"
              - type: "null"
            uninstalledFrom:
              items:
                $ref: "#/components/schemas/ClusterUninstall"
              type: array
            values:
              $ref: "#/components/schemas/Values"
            valuesFrom:
              items:
                $ref: "#/components/schemas/ValuesSource"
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
          - $ref: "#/components/schemas/AddonStatus"
          - type: "null"
          readOnly: true
      required:
      - metadata
      - spec
      type: object
      x-kubernetes-validations:
      - rule: self.metadata.name.matches('^[-a-z0-9]{1,53}$')
    AddonLogs:
      properties:
        cluster:
          type: string
        containers:
          items:
            $ref: "#/components/schemas/ContainerLog"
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
    AddonRefusal:
      properties:
        cause:
          type: string
        nextStep:
          type: string
      required:
      - cause
      - nextStep
      type: object
    AddonStatus:
      properties:
        availableVersion:
          type:
          - string
          - "null"
        changes:
          items:
            $ref: "#/components/schemas/ChangeRecord"
          type: array
        clusters:
          items:
            $ref: "#/components/schemas/ClusterPhase"
          type: array
        conditions:
          items:
            $ref: "#/components/schemas/io.k8s.apimachinery.pkg.apis.meta.v1.Condition"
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
          - $ref: "#/components/schemas/Deprecation"
          - type: "null"
        history:
          items:
            $ref: "#/components/schemas/Rollout"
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
          - $ref: "#/components/schemas/Phase"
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
          - $ref: "#/components/schemas/ClusterRemoval"
          - type: "null"
        rollout:
          anyOf:
          - $ref: "#/components/schemas/Rollout"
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
          - $ref: "#/components/schemas/Support"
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
          $ref: "#/components/schemas/AddonProgress"
        running:
          type: string
      required:
      - namespace
      - name
      - running
      - progress
      - message
      type: object
    Address:
      additionalProperties: false
      properties:
        proxyUrl:
          type:
          - string
          - "null"
        server:
          type: string
      required:
      - server
      type: object
    Admitted:
      properties:
        account:
          type: string
      required:
      - account
      type: object
    AdoptAddon:
      additionalProperties: false
      properties:
        clusters:
          default: []
          items:
            $ref: "#/components/schemas/Name"
          type: array
        keepSpec:
          default: false
          type: boolean
        offering:
          default: null
          type:
          - string
          - "null"
        releaseName:
          default: null
          type:
          - string
          - "null"
        targetNamespace:
          anyOf:
          - $ref: "#/components/schemas/Name"
          - type: "null"
          default: null
        version:
          default: null
          type:
          - string
          - "null"
      type: object
    AdoptSync:
      additionalProperties: false
      properties:
        clusters:
          default: []
          items:
            $ref: "#/components/schemas/Name"
          type: array
      type: object
    Adoption:
      additionalProperties: false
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
    Appliance:
      properties:
        backups:
          $ref: "#/components/schemas/Backups"
        certificates:
          items:
            $ref: "#/components/schemas/Certificate"
          type: array
        status:
          additionalProperties: true
          type: object
      required:
      - status
      - backups
      - certificates
      type: object
    Application:
      additionalProperties: false
      properties:
        apiVersion:
          const: moorage.dev/v1alpha1
        kind:
          const: Application
        metadata:
          $ref: "#/components/schemas/Addon/properties/metadata"
        spec:
          $ref: "#/components/schemas/ApplicationSpec"
        status:
          anyOf:
          - $ref: "#/components/schemas/ApplicationStatus"
          - type: "null"
          readOnly: true
      required:
      - metadata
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
          $ref: "#/components/schemas/Phase"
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
          $ref: "#/components/schemas/RevisionResult"
        stage:
          $ref: "#/components/schemas/ApplicationStage"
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
      additionalProperties: false
      properties:
        addons:
          items:
            type: string
          maxItems: 64
          type: array
        after:
          items:
            $ref: "#/components/schemas/Check"
          maxItems: 32
          type: array
        before:
          items:
            $ref: "#/components/schemas/Check"
          maxItems: 32
          type: array
        cluster:
          type:
          - string
          - "null"
        promote:
          anyOf:
          - $ref: "#/components/schemas/Check"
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
          - $ref: "#/components/schemas/DurationString"
          - type: "null"
        workloads:
          items:
            $ref: "#/components/schemas/Resources"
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
            $ref: "#/components/schemas/CheckResult"
          type: array
        cleared:
          items:
            type: string
          type: array
        conditions:
          items:
            $ref: "#/components/schemas/io.k8s.apimachinery.pkg.apis.meta.v1.Condition"
          type: array
        deadline:
          format: date-time
          type:
          - string
          - "null"
        history:
          items:
            $ref: "#/components/schemas/ApplicationRevision"
          type: array
        members:
          items:
            $ref: "#/components/schemas/ApplicationMember"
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
          - $ref: "#/components/schemas/Phase"
          - type: "null"
        ready:
          type: string
        reason:
          type: string
        revision:
          anyOf:
          - $ref: "#/components/schemas/ApplicationRevision"
          - type: "null"
        since:
          format: date-time
          type:
          - string
          - "null"
      type: object
    Approval:
      additionalProperties: false
      properties:
        now:
          default: false
          type: boolean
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
            $ref: "#/components/schemas/CheckResult"
          type: array
        ended:
          format: date-time
          type:
          - string
          - "null"
        failedPods:
          items:
            $ref: "#/components/schemas/FailedPod"
          type: array
        from:
          type:
          - string
          - "null"
        number:
          format: int64
          type: integer
        operation:
          $ref: "#/components/schemas/Operation"
        stages:
          items:
            $ref: "#/components/schemas/StageEntry"
          type: array
        state:
          $ref: "#/components/schemas/AttemptState"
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
            $ref: "#/components/schemas/FailedPod"
          type: array
        from:
          type:
          - string
          - "null"
        number:
          format: int64
          type: integer
        operation:
          $ref: "#/components/schemas/Operation"
        state:
          $ref: "#/components/schemas/AttemptState"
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
    AuditEntry:
      properties:
        action:
          type: string
        address:
          format: ip
          type:
          - string
          - "null"
        name:
          type: string
        namespace:
          type:
          - string
          - "null"
        status:
          format: uint16
          maximum: 65535
          minimum: 0
          type:
          - integer
          - "null"
        time:
          format: date-time
          type: string
        user:
          type:
          - string
          - "null"
      required:
      - time
      - action
      - name
      type: object
    Backups:
      properties:
        enabled:
          type: boolean
        encrypted:
          type: boolean
        error:
          type:
          - string
          - "null"
        every:
          type: string
        files:
          items:
            type: string
          type: array
        keep:
          format: uint
          minimum: 0
          type: integer
        to:
          type: string
      required:
      - enabled
      - every
      - keep
      - to
      - encrypted
      - files
      type: object
    CallerInfo:
      properties:
        isOwner:
          type: boolean
        kubernetes:
          $ref: "#/components/schemas/Kubernetes"
        namespaces:
          items:
            type: string
          type: array
          uniqueItems: true
        ownerNamespaces:
          items:
            type: string
          type: array
          uniqueItems: true
        user:
          type: string
      required:
      - user
      - isOwner
      - namespaces
      - ownerNamespaces
      - kubernetes
      type: object
    CatalogEntry:
      properties:
        allowed:
          $ref: "#/components/schemas/Allowed"
        spec:
          $ref: "#/components/schemas/OfferingSpec"
        status:
          anyOf:
          - $ref: "#/components/schemas/OfferingStatus"
          - type: "null"
      required:
      - spec
      - allowed
      type: object
    Certificate:
      properties:
        begins:
          format: date-time
          type: string
        expires:
          format: date-time
          type: string
        path:
          type: string
        renewal:
          format: date-time
          type:
          - string
          - "null"
      required:
      - path
      - begins
      - expires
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
    ChangedObjects:
      additionalProperties: false
      properties:
        objects:
          items:
            additionalProperties: true
            type: object
          type: array
      required:
      - objects
      type: object
    ChannelApproval:
      additionalProperties: false
      properties:
        channel:
          type:
          - string
          - "null"
        now:
          default: false
          type: boolean
      type: object
    ChannelRollout:
      properties:
        began:
          format: date-time
          type: string
        conditions:
          items:
            $ref: "#/components/schemas/io.k8s.apimachinery.pkg.apis.meta.v1.Condition"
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
          - $ref: "#/components/schemas/Phase"
          - type: "null"
        progressed:
          format: date-time
          type: string
        reason:
          type: string
        requests:
          $ref: "#/components/schemas/RolloutRequests"
        since:
          format: date-time
          type:
          - string
          - "null"
        state:
          $ref: "#/components/schemas/RolloutState"
        version:
          type: string
        waves:
          items:
            $ref: "#/components/schemas/ChannelWave"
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
          $ref: "#/components/schemas/ChannelRollout"
        waves:
          items:
            $ref: "#/components/schemas/WaveView"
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
          $ref: "#/components/schemas/WaveState"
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
          - $ref: "#/components/schemas/SecretRef"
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
      additionalProperties: false
      properties:
        during:
          items:
            $ref: "#/components/schemas/Operation"
          type: array
        expect:
          maxLength: 2048
          minLength: 1
          type:
          - string
          - "null"
        for:
          anyOf:
          - $ref: "#/components/schemas/DurationString"
          - type: "null"
        http:
          anyOf:
          - $ref: "#/components/schemas/HttpCheck"
          - type: "null"
        job:
          anyOf:
          - $ref: "#/components/schemas/JobCheck"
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
          - $ref: "#/components/schemas/PrometheusCheck"
          - type: "null"
        resources:
          anyOf:
          - $ref: "#/components/schemas/Resources"
          - type: "null"
        timeout:
          anyOf:
          - $ref: "#/components/schemas/DurationString"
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
          $ref: "#/components/schemas/CheckPhase"
        name:
          type: string
        state:
          $ref: "#/components/schemas/CheckState"
      required:
      - id
      - name
      - moment
      - state
      type: object
    CheckSecret:
      additionalProperties: false
      properties:
        name:
          type: string
      required:
      - name
      type: object
    CheckService:
      additionalProperties: false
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
    Claim:
      additionalProperties: false
      properties:
        onlyFromCopy:
          default: false
          type: boolean
      type: object
    Cluster:
      additionalProperties: false
      properties:
        apiVersion:
          const: moorage.dev/v1alpha1
        kind:
          const: Cluster
        metadata:
          $ref: "#/components/schemas/Addon/properties/metadata"
        spec:
          additionalProperties: false
          properties:
            abandon:
              type: boolean
            before:
              items:
                $ref: "#/components/schemas/Check"
              maxItems: 32
              type: array
            replaceWith:
              type:
              - string
              - "null"
            secretRef:
              additionalProperties: false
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
          - $ref: "#/components/schemas/ClusterStatus"
          - type: "null"
          readOnly: true
      required:
      - metadata
      - spec
      type: object
      x-kubernetes-validations:
      - rule: self.metadata.name.matches('^[-a-z0-9]{1,63}$')
      - rule: (self.metadata.name == 'local') != has(self.spec.secretRef)
    ClusterDiff:
      properties:
        changes:
          items:
            $ref: "#/components/schemas/ObjectChange"
          type: array
        cluster:
          type: string
        error:
          type:
          - string
          - "null"
        goal:
          $ref: "#/components/schemas/Goal"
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
      type: object
    ClusterPhase:
      properties:
        name:
          type: string
        phase:
          $ref: "#/components/schemas/Phase"
      required:
      - name
      - phase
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
            $ref: "#/components/schemas/Repair"
          type: array
        state:
          $ref: "#/components/schemas/ReleaseState"
      required:
      - cluster
      - release
      - state
      - objects
      - repairs
      - findings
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
          $ref: "#/components/schemas/Rollout"
      required:
      - clusters
      - outOf
      - rollout
      type: object
    ClusterStatus:
      properties:
        conditions:
          items:
            $ref: "#/components/schemas/io.k8s.apimachinery.pkg.apis.meta.v1.Condition"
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
          - $ref: "#/components/schemas/Phase"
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
      additionalProperties: false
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
      type: object
    Credential:
      additionalProperties: false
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
          $ref: "#/components/schemas/TenantRole"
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
    Deployed:
      properties:
        cluster:
          type: string
        findings:
          items:
            type: string
          type: array
        revision:
          format: int32
          type: integer
        version:
          type: string
      required:
      - cluster
      - version
      - revision
      - findings
      type: object
    Deprecation:
      additionalProperties: false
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
    DeprecationChange:
      additionalProperties: false
      properties:
        deprecated:
          anyOf:
          - $ref: "#/components/schemas/Deprecation"
          - type: "null"
        version:
          type: string
      required:
      - version
      type: object
    DiffedPlan:
      properties:
        clusters:
          items:
            $ref: "#/components/schemas/ClusterDiff"
          type: array
        notes:
          items:
            type: string
          type: array
      required:
      - notes
      type: object
    Done:
      properties:
        notes:
          items:
            type: string
          type: array
      required:
      - notes
      type: object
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
          $ref: "#/components/schemas/ObjectKey"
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
      additionalProperties: false
      properties:
        ignore:
          items:
            $ref: "#/components/schemas/Ignore"
          maxItems: 64
          type: array
        mode:
          $ref: "#/components/schemas/DriftMode"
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
          $ref: "#/components/schemas/ValueOrigin"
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
            $ref: "#/components/schemas/EffectiveValue"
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
            $ref: "#/components/schemas/KindSelector"
          minItems: 1
          type: array
        pause:
          anyOf:
          - $ref: "#/components/schemas/Values"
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
    Failure:
      properties:
        error:
          type: string
        nextStep:
          type:
          - string
          - "null"
      required:
      - error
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
          - $ref: "#/components/schemas/Deprecation"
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
          - $ref: "#/components/schemas/OutdatedReason"
          - type: "null"
        phase:
          $ref: "#/components/schemas/Phase"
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
      - offering
      - phase
      - message
      type: object
    GitSource:
      additionalProperties: false
      properties:
        path:
          type: string
        ref:
          type:
          - string
          - "null"
        secretRef:
          anyOf:
          - $ref: "#/components/schemas/SecretRef"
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
          $ref: "#/components/schemas/ChangeStage"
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
      additionalProperties: false
      properties:
        body:
          anyOf:
          - $ref: "#/components/schemas/Values"
          - type: "null"
        method:
          $ref: "#/components/schemas/HttpMethod"
        secretRef:
          anyOf:
          - $ref: "#/components/schemas/CheckSecret"
          - type: "null"
        service:
          anyOf:
          - $ref: "#/components/schemas/CheckService"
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
      additionalProperties: false
      properties:
        digest:
          pattern: ^(sha256:)?[0-9a-f]{64}$
          type: string
        path:
          type: string
        secretRef:
          anyOf:
          - $ref: "#/components/schemas/SecretRef"
          - type: "null"
        url:
          maxLength: 2048
          pattern: ^https?://[^/@]+/.*$
          type: string
      required:
      - url
      - digest
      type: object
    Ignore:
      additionalProperties: false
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
      additionalProperties: false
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
          - $ref: "#/components/schemas/SecretRef"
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
        apiVersion:
          const: moorage.dev/v1alpha1
        kind:
          const: Installation
        metadata:
          $ref: "#/components/schemas/Addon/properties/metadata"
        spec:
          $ref: "#/components/schemas/InstallationSpec"
        status:
          anyOf:
          - $ref: "#/components/schemas/InstallationStatus"
          - type: "null"
          readOnly: true
      required:
      - metadata
      - spec
      type: object
    InstallationSpec:
      properties:
        abandonResources:
          type: boolean
        adopt:
          anyOf:
          - $ref: "#/components/schemas/Adoption"
          - type: "null"
        after:
          items:
            $ref: "#/components/schemas/Check"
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
            $ref: "#/components/schemas/Check"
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
          $ref: "#/components/schemas/DriftPolicy"
        forceVersion:
          type:
          - string
          - "null"
        goal:
          $ref: "#/components/schemas/Goal"
        guard:
          $ref: "#/components/schemas/Guard"
        onFailure:
          $ref: "#/components/schemas/OnFailure"
        overrides:
          items:
            $ref: "#/components/schemas/Override"
          maxItems: 64
          type: array
        owner:
          $ref: "#/components/schemas/Owner"
        package:
          $ref: "#/components/schemas/Package"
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
          - $ref: "#/components/schemas/DurationString"
          - type: "null"
        trace:
          type:
          - string
          - "null"
        values:
          $ref: "#/components/schemas/Values"
        valuesDigest:
          type:
          - string
          - "null"
        valuesFrom:
          items:
            $ref: "#/components/schemas/ValuesSource"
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
          - $ref: "#/components/schemas/Attempt"
          - type: "null"
        brokenSince:
          format: date-time
          type:
          - string
          - "null"
        change:
          anyOf:
          - $ref: "#/components/schemas/UnfinishedChange"
          - type: "null"
        checked:
          type: boolean
        clusterId:
          type:
          - string
          - "null"
        conditions:
          items:
            $ref: "#/components/schemas/io.k8s.apimachinery.pkg.apis.meta.v1.Condition"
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
            $ref: "#/components/schemas/Drift"
          type: array
        finishedJobs:
          items:
            type: string
          type: array
        hasWayBack:
          type: boolean
        history:
          items:
            $ref: "#/components/schemas/AttemptSummary"
          type: array
        inventory:
          items:
            $ref: "#/components/schemas/ObjectKey"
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
          - $ref: "#/components/schemas/Phase"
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
            $ref: "#/components/schemas/ObjectKey"
          type: array
        unhealthy:
          type: boolean
        version:
          type:
          - string
          - "null"
      type: object
    IssuedCredential:
      properties:
        expires:
          format: date-time
          type: string
        kubeconfig:
          type:
          - string
          - "null"
        name:
          type: string
        notes:
          items:
            type: string
          type: array
        role:
          $ref: "#/components/schemas/TenantRole"
        tenant:
          type: string
        token:
          type:
          - string
          - "null"
      required:
      - tenant
      - name
      - role
      - expires
      - notes
      type: object
    JobCheck:
      additionalProperties: false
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
          - $ref: "#/components/schemas/DurationString"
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
    Kubernetes:
      properties:
        certificateAuthorityData:
          type:
          - string
          - "null"
        server:
          type: string
      required:
      - server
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
          $ref: "#/components/schemas/Source"
      required:
      - source
      type: object
    Member:
      additionalProperties: false
      properties:
        kind:
          $ref: "#/components/schemas/MemberKind"
        name:
          maxLength: 253
          minLength: 1
          type: string
        role:
          $ref: "#/components/schemas/TenantRole"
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
    MergePatch:
      additionalProperties: true
      properties:
        metadata:
          type: object
        spec:
          type: object
      type: object
    MirroredObject:
      additionalProperties: false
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
    Name:
      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
      type: string
    NewCredential:
      additionalProperties: false
      properties:
        expires:
          default: 2592000s
          type: string
        for:
          anyOf:
          - $ref: "#/components/schemas/Name"
          - type: "null"
          default: null
        renewable:
          default: false
          type: boolean
        role:
          $ref: "#/components/schemas/TenantRole"
          default: Admin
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
          $ref: "#/components/schemas/Action"
        diff:
          type: string
        object:
          $ref: "#/components/schemas/ObjectKey"
      required:
      - object
      - action
      - diff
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
    ObjectPatch:
      properties:
        merge:
          $ref: "#/components/schemas/Values"
        when:
          type: string
      required:
      - when
      - merge
      type: object
    Objective:
      additionalProperties: false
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
      additionalProperties: false
      properties:
        path:
          type: string
        plainHttp:
          type: boolean
        secretRef:
          anyOf:
          - $ref: "#/components/schemas/SecretRef"
          - type: "null"
        url:
          maxLength: 2048
          pattern: ^oci://[^/@]+/.+$
          type: string
      required:
      - url
      type: object
    Offboarding:
      additionalProperties: false
      properties:
        abandon:
          default: false
          type: boolean
      type: object
    OffboardingPlan:
      properties:
        clusters:
          items:
            type: string
          type: array
        steps:
          items:
            type: string
          type: array
        unreachable:
          items:
            type: string
          type: array
      required:
      - steps
      - clusters
      - unreachable
      type: object
    Offering:
      properties:
        apiVersion:
          const: moorage.dev/v1alpha1
        kind:
          const: Offering
        metadata:
          $ref: "#/components/schemas/Addon/properties/metadata"
        spec:
          $ref: "#/components/schemas/OfferingSpec"
        status:
          anyOf:
          - $ref: "#/components/schemas/OfferingStatus"
          - type: "null"
          readOnly: true
      required:
      - metadata
      - spec
      type: object
    OfferingAction:
      properties:
        description:
          type: string
        patch:
          $ref: "#/components/schemas/Values"
        resources:
          $ref: "#/components/schemas/Resources"
      required:
      - description
      - resources
      - patch
      type: object
    OfferingParameters:
      properties:
        chartError:
          type:
          - string
          - "null"
        parameters:
          items:
            $ref: "#/components/schemas/Parameter"
          type: array
        preset:
          type:
          - string
          - "null"
        version:
          type: string
      required:
      - version
      - parameters
      type: object
    OfferingSpec:
      properties:
        actions:
          additionalProperties:
            $ref: "#/components/schemas/OfferingAction"
          type: object
        after:
          items:
            $ref: "#/components/schemas/Check"
          maxItems: 32
          type: array
        before:
          items:
            $ref: "#/components/schemas/Check"
          maxItems: 32
          type: array
        channels:
          additionalProperties:
            type: string
          type: object
        customValues:
          $ref: "#/components/schemas/CustomValues"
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
            $ref: "#/components/schemas/KindSelector"
          type: array
        externalResources:
          anyOf:
          - $ref: "#/components/schemas/ExternalResources"
          - type: "null"
        facts:
          $ref: "#/components/schemas/Values"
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
            $ref: "#/components/schemas/Values"
          type: array
        ignoreDrift:
          items:
            $ref: "#/components/schemas/Ignore"
          maxItems: 64
          type: array
        instructions:
          items:
            type: string
          type: array
        kinds:
          items:
            $ref: "#/components/schemas/KindRule"
          maxItems: 64
          type: array
        leftovers:
          items:
            $ref: "#/components/schemas/ObjectKey"
          type: array
        namespace:
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
          type:
          - string
          - "null"
        parameterSchemas:
          additionalProperties:
            $ref: "#/components/schemas/ParameterSchema"
          type: object
        parameters:
          items:
            type: string
          type: array
        patches:
          items:
            $ref: "#/components/schemas/ObjectPatch"
          type: array
        pauseAfterRestore:
          anyOf:
          - $ref: "#/components/schemas/PauseAfterRestore"
          - type: "null"
        precious:
          items:
            $ref: "#/components/schemas/KindSelector"
          type: array
        presets:
          additionalProperties:
            $ref: "#/components/schemas/Preset"
          type: object
        rollout:
          $ref: "#/components/schemas/RolloutPolicy"
        secretValues:
          items:
            type: string
          type: array
        sources:
          items:
            $ref: "#/components/schemas/Source"
          type: array
        upgrades:
          $ref: "#/components/schemas/Upgrades"
        valueRules:
          items:
            $ref: "#/components/schemas/ValueRule"
          type: array
        versions:
          items:
            $ref: "#/components/schemas/Version"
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
            $ref: "#/components/schemas/ChannelRollout"
          type: object
        conditions:
          items:
            $ref: "#/components/schemas/io.k8s.apimachinery.pkg.apis.meta.v1.Condition"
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
          - $ref: "#/components/schemas/Phase"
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
      - addonHours
      - availableHours
      - unavailableHours
      type: object
    OnChannel:
      additionalProperties: false
      properties:
        channel:
          type:
          - string
          - "null"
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
      additionalProperties: false
      properties:
        selector:
          $ref: "#/components/schemas/io.k8s.apimachinery.pkg.apis.meta.v1.LabelSelector"
        values:
          $ref: "#/components/schemas/Values"
      required:
      - selector
      - values
      type: object
    Owner:
      properties:
        kind:
          $ref: "#/components/schemas/OwnerKind"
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
            $ref: "#/components/schemas/VersionedClusterDiff"
          type: array
        comparison:
          $ref: "#/components/schemas/Comparison"
        error:
          type:
          - string
          - "null"
        kind:
          $ref: "#/components/schemas/OwnerKind"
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
            $ref: "#/components/schemas/OfferingAction"
          type: object
        after:
          items:
            $ref: "#/components/schemas/Check"
          maxItems: 32
          type: array
        before:
          items:
            $ref: "#/components/schemas/Check"
          maxItems: 32
          type: array
        channel:
          type:
          - string
          - "null"
        chart:
          anyOf:
          - $ref: "#/components/schemas/ChartSource"
          - type: "null"
        customValues:
          $ref: "#/components/schemas/CustomValues"
        dependsOn:
          items:
            type: string
          type: array
        disposable:
          items:
            $ref: "#/components/schemas/KindSelector"
          type: array
        externalResources:
          anyOf:
          - $ref: "#/components/schemas/ExternalResources"
          - type: "null"
        facts:
          $ref: "#/components/schemas/Values"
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
            $ref: "#/components/schemas/Values"
          type: array
        ignoreDrift:
          items:
            $ref: "#/components/schemas/Ignore"
          maxItems: 64
          type: array
        instructions:
          items:
            type: string
          type: array
        kinds:
          items:
            $ref: "#/components/schemas/KindRule"
          maxItems: 64
          type: array
        kubernetes:
          type:
          - string
          - "null"
        leftovers:
          items:
            $ref: "#/components/schemas/ObjectKey"
          type: array
        manifests:
          anyOf:
          - $ref: "#/components/schemas/Manifests"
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
            $ref: "#/components/schemas/ObjectPatch"
          type: array
        pauseAfterRestore:
          anyOf:
          - $ref: "#/components/schemas/PauseAfterRestore"
          - type: "null"
        precious:
          items:
            $ref: "#/components/schemas/KindSelector"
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
            $ref: "#/components/schemas/Source"
          type: array
        valueRules:
          items:
            $ref: "#/components/schemas/ValueRule"
          type: array
        values:
          $ref: "#/components/schemas/Values"
        version:
          type: string
      required:
      - offering
      - version
      - namespace
      type: object
    PageOfAddon:
      properties:
        continue:
          type:
          - string
          - "null"
        items:
          items:
            $ref: "#/components/schemas/Addon"
          type: array
      required:
      - items
      type: object
    PageOfApplication:
      properties:
        continue:
          type:
          - string
          - "null"
        items:
          items:
            $ref: "#/components/schemas/Application"
          type: array
      required:
      - items
      type: object
    PageOfAuditEntry:
      properties:
        continue:
          type:
          - string
          - "null"
        items:
          items:
            $ref: "#/components/schemas/AuditEntry"
          type: array
      required:
      - items
      type: object
    PageOfCatalogEntry:
      properties:
        continue:
          type:
          - string
          - "null"
        items:
          items:
            $ref: "#/components/schemas/CatalogEntry"
          type: array
      required:
      - items
      type: object
    PageOfChannelView:
      properties:
        continue:
          type:
          - string
          - "null"
        items:
          items:
            $ref: "#/components/schemas/ChannelView"
          type: array
      required:
      - items
      type: object
    PageOfCluster:
      properties:
        continue:
          type:
          - string
          - "null"
        items:
          items:
            $ref: "#/components/schemas/Cluster"
          type: array
      required:
      - items
      type: object
    PageOfDeployed:
      properties:
        continue:
          type:
          - string
          - "null"
        items:
          items:
            $ref: "#/components/schemas/Deployed"
          type: array
      required:
      - items
      type: object
    PageOfEntry:
      properties:
        continue:
          type:
          - string
          - "null"
        items:
          items:
            $ref: "#/components/schemas/Entry"
          type: array
      required:
      - items
      type: object
    PageOfFleetEntry:
      properties:
        continue:
          type:
          - string
          - "null"
        items:
          items:
            $ref: "#/components/schemas/FleetEntry"
          type: array
      required:
      - items
      type: object
    PageOfInstallation:
      properties:
        continue:
          type:
          - string
          - "null"
        items:
          items:
            $ref: "#/components/schemas/Installation"
          type: array
      required:
      - items
      type: object
    PageOfOffering:
      properties:
        continue:
          type:
          - string
          - "null"
        items:
          items:
            $ref: "#/components/schemas/Offering"
          type: array
      required:
      - items
      type: object
    PageOfProblem:
      properties:
        continue:
          type:
          - string
          - "null"
        items:
          items:
            $ref: "#/components/schemas/Problem"
          type: array
      required:
      - items
      type: object
    PageOfReceiverSummary:
      properties:
        continue:
          type:
          - string
          - "null"
        items:
          items:
            $ref: "#/components/schemas/ReceiverSummary"
          type: array
      required:
      - items
      type: object
    PageOfResource:
      properties:
        continue:
          type:
          - string
          - "null"
        items:
          items:
            $ref: "#/components/schemas/Resource"
          type: array
      required:
      - items
      type: object
    PageOfSync:
      properties:
        continue:
          type:
          - string
          - "null"
        items:
          items:
            $ref: "#/components/schemas/Sync"
          type: array
      required:
      - items
      type: object
    PageOfTenant:
      properties:
        continue:
          type:
          - string
          - "null"
        items:
          items:
            $ref: "#/components/schemas/Tenant"
          type: array
      required:
      - items
      type: object
    PageOfTimelineEntry:
      properties:
        continue:
          type:
          - string
          - "null"
        items:
          items:
            $ref: "#/components/schemas/TimelineEntry"
          type: array
      required:
      - items
      type: object
    PageOfUsage:
      properties:
        continue:
          type:
          - string
          - "null"
        items:
          items:
            $ref: "#/components/schemas/Usage"
          type: array
      required:
      - items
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
          - $ref: "#/components/schemas/ParameterType"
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
          - $ref: "#/components/schemas/ParameterType"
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
            $ref: "#/components/schemas/KindSelector"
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
      additionalProperties: false
      properties:
        names:
          items:
            type: string
          minItems: 1
          type: array
        selector:
          anyOf:
          - $ref: "#/components/schemas/io.k8s.apimachinery.pkg.apis.meta.v1.LabelSelector"
          - type: "null"
      type: object
    Preset:
      properties:
        after:
          items:
            $ref: "#/components/schemas/Check"
          maxItems: 32
          type: array
        before:
          items:
            $ref: "#/components/schemas/Check"
          maxItems: 32
          type: array
        description:
          type: string
        facts:
          $ref: "#/components/schemas/Values"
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
            $ref: "#/components/schemas/ObjectPatch"
          type: array
        secretValues:
          items:
            type: string
          type: array
        sources:
          items:
            $ref: "#/components/schemas/Source"
          type: array
        valueRules:
          items:
            $ref: "#/components/schemas/ValueRule"
          type: array
        values:
          $ref: "#/components/schemas/Values"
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
          $ref: "#/components/schemas/Phase"
        reason:
          type: string
        since:
          format: date-time
          type:
          - string
          - "null"
        waiting:
          items:
            $ref: "#/components/schemas/Problem"
          type: array
      required:
      - kind
      - name
      - phase
      - reason
      - message
      type: object
    PrometheusCheck:
      additionalProperties: false
      properties:
        objectives:
          items:
            $ref: "#/components/schemas/Objective"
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
          - $ref: "#/components/schemas/CheckSecret"
          - type: "null"
        service:
          anyOf:
          - $ref: "#/components/schemas/CheckService"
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
    Promotion:
      additionalProperties: false
      properties:
        channel:
          type:
          - string
          - "null"
        version:
          type: string
      required:
      - version
      type: object
    Proposal:
      additionalProperties: false
      properties:
        spec:
          additionalProperties: true
          type:
          - object
          - "null"
      type: object
    ProposedValues:
      additionalProperties: false
      properties:
        spec:
          $ref: "#/components/schemas/Addon/properties/spec"
      required:
      - spec
      type: object
    Quota:
      additionalProperties: false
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
      type: object
    ReceiverSpec:
      additionalProperties: false
      properties:
        format:
          $ref: "#/components/schemas/NotifyFormat"
          default: json
        signingKey:
          type:
          - string
          - "null"
        topics:
          items:
            $ref: "#/components/schemas/Topic"
          type: array
        url:
          type: string
      required:
      - url
      type: object
    ReceiverSummary:
      properties:
        error:
          type:
          - string
          - "null"
        format:
          anyOf:
          - $ref: "#/components/schemas/NotifyFormat"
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
            $ref: "#/components/schemas/Topic"
          type: array
      required:
      - name
      - topics
      - signed
      type: object
    ReleaseOptions:
      additionalProperties: false
      properties:
        abandon:
          default: false
          type: boolean
        clusters:
          default: []
          items:
            $ref: "#/components/schemas/Name"
          type: array
        guard:
          anyOf:
          - $ref: "#/components/schemas/Guard"
          - type: "null"
          default: null
      type: object
    ReleaseState:
      enum:
      - Planned
      - Unreachable
      - Released
      - Abandoned
      type: string
    Removal:
      additionalProperties: false
      properties:
        abandon:
          default: false
          type: boolean
        allowDeleting:
          default: []
          items:
            type: string
          type: array
        clusters:
          items:
            $ref: "#/components/schemas/Name"
          type: array
        noHooks:
          type: boolean
      type: object
    RemovalConfirmation:
      additionalProperties: false
      properties:
        id:
          type: string
      required:
      - id
      type: object
    Repair:
      properties:
        fields:
          items:
            type: string
          type: array
        manager:
          type: string
        object:
          $ref: "#/components/schemas/ObjectKey"
      required:
      - object
      - manager
      - fields
      type: object
    Resource:
      properties:
        apiVersion:
          type: string
        cluster:
          type: string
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
        reason:
          type: string
        since:
          format: date-time
          type:
          - string
          - "null"
        state:
          type: string
      required:
      - cluster
      - apiVersion
      - kind
      - name
      - state
      - reason
      - message
      type: object
    Resources:
      additionalProperties: false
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
          - $ref: "#/components/schemas/io.k8s.apimachinery.pkg.apis.meta.v1.LabelSelector"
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
    Revocation:
      additionalProperties: false
      properties:
        all:
          default: false
          type: boolean
        credentials:
          default: []
          items:
            type: string
          type: array
      type: object
    RollbackPlan:
      additionalProperties: false
      properties:
        force:
          default: false
          type: boolean
      type: object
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
          $ref: "#/components/schemas/RolloutState"
        traceId:
          type: string
        version:
          type: string
        waves:
          items:
            $ref: "#/components/schemas/WaveStatus"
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
      additionalProperties: false
      properties:
        approvalTimeout:
          anyOf:
          - $ref: "#/components/schemas/DurationString"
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
            $ref: "#/components/schemas/Wave"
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
    RunAction:
      additionalProperties: false
      properties:
        action:
          type: string
        clusters:
          default: []
          items:
            $ref: "#/components/schemas/Name"
          type: array
      required:
      - action
      type: object
    SecretRef:
      additionalProperties: false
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
    SecretValue:
      additionalProperties: false
      properties:
        content:
          type: string
        targetPath:
          type: string
      required:
      - targetPath
      - content
      type: object
    Source:
      oneOf:
      - additionalProperties: false
        properties:
          git:
            $ref: "#/components/schemas/GitSource"
        required:
        - git
        type: object
      - additionalProperties: false
        properties:
          oci:
            $ref: "#/components/schemas/OciSource"
        required:
        - oci
        type: object
      - additionalProperties: false
        properties:
          image:
            $ref: "#/components/schemas/ImageSource"
        required:
        - image
        type: object
      - additionalProperties: false
        properties:
          http:
            $ref: "#/components/schemas/HttpSource"
        required:
        - http
        type: object
      - additionalProperties: false
        properties:
          objects:
            items:
              $ref: "#/components/schemas/MirroredObject"
            maxItems: 256
            type: array
        required:
        - objects
        type: object
      - additionalProperties: false
        properties:
          inline:
            items:
              $ref: "#/components/schemas/Values"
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
          $ref: "#/components/schemas/AttemptStage"
      required:
      - stage
      - began
      type: object
    Support:
      enum:
      - Supported
      - Customized
      type: string
    Sync:
      additionalProperties: false
      properties:
        apiVersion:
          const: moorage.dev/v1alpha1
        kind:
          const: Sync
        metadata:
          $ref: "#/components/schemas/Addon/properties/metadata"
        spec:
          additionalProperties: false
          properties:
            abandonResources:
              type: boolean
            abandonedOn:
              items:
                type: string
              type: array
            adopt:
              items:
                $ref: "#/components/schemas/Adoption"
              type: array
            after:
              items:
                $ref: "#/components/schemas/Check"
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
                $ref: "#/components/schemas/Check"
              maxItems: 32
              type: array
            clusters:
              $ref: "#/components/schemas/Placement"
            deletionPolicy:
              $ref: "#/components/schemas/DeletionPolicy"
              default: Release
            dependsOn:
              items:
                type: string
              type: array
            drift:
              $ref: "#/components/schemas/DriftPolicy"
            forceVersion:
              type:
              - string
              - "null"
            guard:
              $ref: "#/components/schemas/Guard"
            interval:
              anyOf:
              - $ref: "#/components/schemas/DurationString"
              - type: "null"
            management:
              $ref: "#/components/schemas/Management"
              default: Managed
            onFailure:
              $ref: "#/components/schemas/OnFailure"
            overrides:
              items:
                $ref: "#/components/schemas/Override"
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
              $ref: "#/components/schemas/RolloutPolicy"
            skipHooks:
              type: boolean
            source:
              $ref: "#/components/schemas/Source"
            targetNamespace:
              maxLength: 63
              pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
              type:
              - string
              - "null"
            timeout:
              anyOf:
              - $ref: "#/components/schemas/DurationString"
              - type: "null"
            uninstalledFrom:
              items:
                $ref: "#/components/schemas/ClusterUninstall"
              type: array
            values:
              $ref: "#/components/schemas/Values"
            valuesFrom:
              items:
                $ref: "#/components/schemas/ValuesSource"
              maxItems: 32
              type: array
            webhook:
              anyOf:
              - $ref: "#/components/schemas/Webhook"
              - type: "null"
            withChecks:
              items:
                type: string
              maxItems: 32
              type: array
          required:
          - source
          type: object
          x-kubernetes-validations:
          - rule: >-
              has(self.targetNamespace) == has(oldSelf.targetNamespace) &&
              (!has(self.targetNamespace) || self.targetNamespace == oldSelf.targetNamespace)
        status:
          anyOf:
          - $ref: "#/components/schemas/SyncStatus"
          - type: "null"
          readOnly: true
      required:
      - metadata
      - spec
      type: object
      x-kubernetes-validations:
      - rule: self.metadata.name.matches('^[-a-z0-9]{1,53}$')
    SyncStatus:
      properties:
        changes:
          items:
            $ref: "#/components/schemas/ChangeRecord"
          type: array
        clusters:
          items:
            $ref: "#/components/schemas/ClusterPhase"
          type: array
        conditions:
          items:
            $ref: "#/components/schemas/io.k8s.apimachinery.pkg.apis.meta.v1.Condition"
          type: array
        deadline:
          format: date-time
          type:
          - string
          - "null"
        history:
          items:
            $ref: "#/components/schemas/Rollout"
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
          - $ref: "#/components/schemas/Phase"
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
          - $ref: "#/components/schemas/ClusterRemoval"
          - type: "null"
        revision:
          type:
          - string
          - "null"
        rollout:
          anyOf:
          - $ref: "#/components/schemas/Rollout"
          - type: "null"
        running:
          type: string
        since:
          format: date-time
          type:
          - string
          - "null"
      type: object
    Tenant:
      additionalProperties: false
      properties:
        apiVersion:
          const: moorage.dev/v1alpha1
        kind:
          const: Tenant
        metadata:
          $ref: "#/components/schemas/Addon/properties/metadata"
        spec:
          additionalProperties: false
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
                $ref: "#/components/schemas/Credential"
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
                $ref: "#/components/schemas/Member"
              maxItems: 256
              type: array
            offerings:
              items:
                type: string
              type:
              - array
              - "null"
            quota:
              $ref: "#/components/schemas/Quota"
            suspended:
              type: boolean
          type: object
          x-kubernetes-validations:
          - rule: "!has(self.grants) || size(self.grants) == 0 || (has(self.acceptSharedIdentity) && self.acceptSharedIdentity)"
        status:
          anyOf:
          - $ref: "#/components/schemas/TenantStatus"
          - type: "null"
          readOnly: true
      required:
      - metadata
      - spec
      type: object
      x-kubernetes-validations:
      - rule: self.metadata.name.matches('^[-a-z0-9]{1,63}$')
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
            $ref: "#/components/schemas/io.k8s.apimachinery.pkg.apis.meta.v1.Condition"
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
          - $ref: "#/components/schemas/Phase"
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
      type: object
    TimelineEntry:
      properties:
        change:
          $ref: "#/components/schemas/Change"
        problem:
          $ref: "#/components/schemas/Problem"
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
            $ref: "#/components/schemas/HookRun"
          type: array
        kind:
          $ref: "#/components/schemas/ChangeKind"
        revision:
          format: int32
          type: integer
        secretPaths:
          items:
            type: string
          type: array
        stage:
          $ref: "#/components/schemas/ChangeStage"
      required:
      - kind
      - revision
      - stage
      type: object
    Upgrades:
      properties:
        stepBy:
          anyOf:
          - $ref: "#/components/schemas/VersionStep"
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
            $ref: "#/components/schemas/OfferingUsage"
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
      additionalProperties: false
      properties:
        key:
          type:
          - string
          - "null"
        kind:
          $ref: "#/components/schemas/ValuesKind"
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
    ValuesVerdict:
      properties:
        refusal:
          anyOf:
          - $ref: "#/components/schemas/AddonRefusal"
          - type: "null"
      type: object
    Version:
      properties:
        chart:
          anyOf:
          - $ref: "#/components/schemas/ChartSource"
          - type: "null"
        deprecated:
          anyOf:
          - $ref: "#/components/schemas/Deprecation"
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
          - $ref: "#/components/schemas/Source"
          - type: "null"
        noRollback:
          type:
          - string
          - "null"
        values:
          $ref: "#/components/schemas/Values"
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
    VersionedClusterDiff:
      properties:
        changes:
          items:
            $ref: "#/components/schemas/ObjectChange"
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
          $ref: "#/components/schemas/Goal"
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
      - to
      - cluster
      - goal
      - changes
      - notices
      type: object
    Wave:
      additionalProperties: false
      properties:
        approval:
          type: boolean
        selector:
          $ref: "#/components/schemas/io.k8s.apimachinery.pkg.apis.meta.v1.LabelSelector"
        soak:
          anyOf:
          - $ref: "#/components/schemas/DurationString"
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
          $ref: "#/components/schemas/WaveState"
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
            $ref: "#/components/schemas/AddonView"
          type: array
        approval:
          type: boolean
        kind:
          $ref: "#/components/schemas/WaveKind"
        number:
          format: uint16
          maximum: 65535
          minimum: 0
          type: integer
        selector:
          $ref: "#/components/schemas/io.k8s.apimachinery.pkg.apis.meta.v1.LabelSelector"
        soak:
          anyOf:
          - $ref: "#/components/schemas/DurationString"
          - type: "null"
        state:
          $ref: "#/components/schemas/WaveState"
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
      additionalProperties: false
      properties:
        secretRef:
          $ref: "#/components/schemas/WebhookSecret"
      required:
      - secretRef
      type: object
    WebhookSecret:
      $ref: "#/components/schemas/CheckSecret"
    io.k8s.apimachinery.pkg.apis.meta.v1.Condition:
      properties:
        lastTransitionTime:
          $ref: "#/components/schemas/io.k8s.apimachinery.pkg.apis.meta.v1.Time"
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
      additionalProperties: false
      properties:
        matchExpressions:
          items:
            $ref: "#/components/schemas/io.k8s.apimachinery.pkg.apis.meta.v1.LabelSelectorRequirement"
          type: array
        matchLabels:
          additionalProperties:
            type: string
          type: object
      type: object
    io.k8s.apimachinery.pkg.apis.meta.v1.LabelSelectorRequirement:
      additionalProperties: false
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
  securitySchemes:
    bearer:
      scheme: bearer
      type: http
openapi: "3.1.0"
paths:
  /addons:
    get:
      operationId: get_addons
      parameters:
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      - in: query
        name: labelSelector
        schema:
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfAddon"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  /appliance:
    get:
      operationId: get_appliance
      parameters: []
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Appliance"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  /applications:
    get:
      operationId: get_applications
      parameters:
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      - in: query
        name: labelSelector
        schema:
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfApplication"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  /audit:
    get:
      operationId: get_audit
      parameters:
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      - in: query
        name: namespace
        schema:
          $ref: "#/components/schemas/Name"
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfAuditEntry"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  /catalog:
    get:
      operationId: get_catalog
      parameters:
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      - in: query
        name: labelSelector
        schema:
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfOffering"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/catalog/{name}":
    get:
      operationId: get_catalog_one
      parameters:
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Offering"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/catalog/{name}/approve":
    post:
      operationId: post_catalog_one_approve
      parameters:
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/ChannelApproval"
        required: false
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/catalog/{name}/deprecate":
    post:
      operationId: post_catalog_one_deprecate
      parameters:
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/DeprecationChange"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/catalog/{name}/halt":
    post:
      operationId: post_catalog_one_halt
      parameters:
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/OnChannel"
        required: false
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/catalog/{name}/promote":
    post:
      operationId: post_catalog_one_promote
      parameters:
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Promotion"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ChannelView"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/catalog/{name}/resume":
    post:
      operationId: post_catalog_one_resume
      parameters:
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/OnChannel"
        required: false
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/catalog/{name}/rollback":
    post:
      operationId: post_catalog_one_rollback
      parameters:
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/OnChannel"
        required: false
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ChannelView"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/catalog/{name}/rollouts":
    get:
      operationId: get_catalog_one_rollouts
      parameters:
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfChannelView"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  /clusters:
    get:
      operationId: get_clusters
      parameters:
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      - in: query
        name: labelSelector
        schema:
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfCluster"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  /events:
    get:
      operationId: get_events
      parameters:
      - in: query
        name: namespace
        schema:
          $ref: "#/components/schemas/Name"
      responses:
        "200":
          content:
            text/event-stream: {}
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  /fleet:
    get:
      operationId: get_fleet
      parameters:
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      - in: query
        name: namespace
        schema:
          $ref: "#/components/schemas/Name"
      - in: query
        name: cluster
        schema:
          $ref: "#/components/schemas/Name"
      - in: query
        name: labelSelector
        schema:
          type: string
      - in: query
        name: offering
        schema:
          type: string
      - in: query
        name: version
        schema:
          type: string
      - in: query
        name: outdated
        schema:
          type: boolean
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfFleetEntry"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  /installations:
    get:
      operationId: get_installations
      parameters:
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      - in: query
        name: labelSelector
        schema:
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfInstallation"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  /me:
    get:
      operationId: get_me
      parameters: []
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/CallerInfo"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  /me/renew:
    post:
      operationId: post_me_renew
      parameters:
      - in: query
        name: dryRun
        schema:
          type: boolean
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/IssuedCredential"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/addons":
    get:
      operationId: get_namespaces_addons
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      - in: query
        name: labelSelector
        schema:
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfAddon"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
    post:
      operationId: post_namespaces_addons
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: query
        name: dryRun
        schema:
          type: boolean
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Addon"
        required: true
      responses:
        "201":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Addon"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/addons/{name}":
    delete:
      operationId: delete_namespaces_addons_one
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
    get:
      operationId: get_namespaces_addons_one
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Addon"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
    patch:
      operationId: patch_namespaces_addons_one
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/MergePatch"
        required: false
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Addon"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/addons/{name}/adopt":
    post:
      operationId: post_namespaces_addons_one_adopt
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/AdoptAddon"
        required: false
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/DiffedPlan"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/addons/{name}/approve":
    post:
      operationId: post_namespaces_addons_one_approve
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Approval"
        required: false
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/addons/{name}/check-values":
    post:
      operationId: post_namespaces_addons_one_check-values
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/ProposedValues"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ValuesVerdict"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/addons/{name}/confirm-removal":
    post:
      operationId: post_namespaces_addons_one_confirm-removal
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/RemovalConfirmation"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/addons/{name}/diff":
    get:
      operationId: get_namespaces_addons_one_diff
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                items:
                  $ref: "#/components/schemas/ClusterDiff"
                type: array
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
    post:
      operationId: post_namespaces_addons_one_diff
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Proposal"
        required: false
      responses:
        "200":
          content:
            application/json:
              schema:
                items:
                  $ref: "#/components/schemas/ClusterDiff"
                type: array
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/addons/{name}/history":
    get:
      operationId: get_namespaces_addons_one_history
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfEntry"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/addons/{name}/kit":
    get:
      operationId: get_namespaces_addons_one_kit
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: cluster
        schema:
          $ref: "#/components/schemas/Name"
      responses:
        "200":
          content:
            application/gzip: {}
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/addons/{name}/logs":
    get:
      operationId: get_namespaces_addons_one_logs
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: pod
        schema:
          type: string
      - in: query
        name: container
        schema:
          type: string
      - in: query
        name: tail
        schema:
          maximum: 2000
          minimum: 1
          type: integer
      - in: query
        name: sinceSeconds
        schema:
          maximum: 4294967295
          minimum: 1
          type: integer
      - in: query
        name: previous
        schema:
          type: boolean
      - in: query
        name: cluster
        schema:
          $ref: "#/components/schemas/Name"
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/AddonLogs"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/addons/{name}/pause":
    post:
      operationId: post_namespaces_addons_one_pause
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/addons/{name}/records":
    get:
      operationId: get_namespaces_addons_one_records
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfDeployed"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/addons/{name}/release":
    post:
      operationId: post_namespaces_addons_one_release
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/ReleaseOptions"
        required: false
      responses:
        "200":
          content:
            application/json:
              schema:
                items:
                  $ref: "#/components/schemas/ClusterRelease"
                type: array
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/addons/{name}/resume":
    post:
      operationId: post_namespaces_addons_one_resume
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/DiffedPlan"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/addons/{name}/retry":
    post:
      operationId: post_namespaces_addons_one_retry
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/addons/{name}/rollback":
    post:
      operationId: post_namespaces_addons_one_rollback
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/RollbackPlan"
        required: false
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/addons/{name}/run":
    post:
      operationId: post_namespaces_addons_one_run
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/RunAction"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/addons/{name}/secrets":
    post:
      operationId: post_namespaces_addons_one_secrets
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/SecretValue"
        required: true
      responses:
        "201":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ValuesSource"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/addons/{name}/uninstall":
    post:
      operationId: post_namespaces_addons_one_uninstall
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Removal"
        required: false
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/addons/{name}/values":
    get:
      operationId: get_namespaces_addons_one_values
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: cluster
        schema:
          $ref: "#/components/schemas/Name"
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/EffectiveValues"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/applications":
    get:
      operationId: get_namespaces_applications
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      - in: query
        name: labelSelector
        schema:
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfApplication"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
    post:
      operationId: post_namespaces_applications
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: query
        name: dryRun
        schema:
          type: boolean
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Application"
        required: true
      responses:
        "201":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Application"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/applications/{name}":
    delete:
      operationId: delete_namespaces_applications_one
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
    get:
      operationId: get_namespaces_applications_one
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Application"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
    patch:
      operationId: patch_namespaces_applications_one
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/MergePatch"
        required: false
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Application"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/catalog":
    get:
      operationId: get_namespaces_catalog
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfCatalogEntry"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/catalog/{name}":
    get:
      operationId: get_namespaces_catalog_one
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/CatalogEntry"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/catalog/{name}/parameters":
    get:
      operationId: get_namespaces_catalog_one_parameters
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: version
        schema:
          type: string
      - in: query
        name: preset
        schema:
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/OfferingParameters"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/clusters":
    get:
      operationId: get_namespaces_clusters
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      - in: query
        name: labelSelector
        schema:
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfCluster"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
    post:
      operationId: post_namespaces_clusters
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: query
        name: dryRun
        schema:
          type: boolean
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Cluster"
        required: true
      responses:
        "201":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Cluster"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/clusters/{name}":
    delete:
      operationId: delete_namespaces_clusters_one
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
    get:
      operationId: get_namespaces_clusters_one
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Cluster"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
    patch:
      operationId: patch_namespaces_clusters_one
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/MergePatch"
        required: false
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Cluster"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/clusters/{name}/admission":
    post:
      operationId: post_namespaces_clusters_one_admission
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Address"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Admitted"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/clusters/{name}/claim":
    post:
      operationId: post_namespaces_clusters_one_claim
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Claim"
        required: false
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/diff":
    post:
      operationId: post_namespaces_diff
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/ChangedObjects"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                items:
                  $ref: "#/components/schemas/OwnerDiff"
                type: array
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/installations":
    get:
      operationId: get_namespaces_installations
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      - in: query
        name: labelSelector
        schema:
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfInstallation"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/installations/{name}":
    get:
      operationId: get_namespaces_installations_one
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Installation"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/receivers":
    get:
      operationId: get_namespaces_receivers
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfReceiverSummary"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/receivers/{name}":
    delete:
      operationId: delete_namespaces_receivers_one
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
    put:
      operationId: put_namespaces_receivers_one
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/ReceiverSpec"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/resources":
    get:
      operationId: get_namespaces_resources
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      - in: query
        name: cluster
        schema:
          $ref: "#/components/schemas/Name"
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfResource"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/syncs":
    get:
      operationId: get_namespaces_syncs
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      - in: query
        name: labelSelector
        schema:
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfSync"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
    post:
      operationId: post_namespaces_syncs
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: query
        name: dryRun
        schema:
          type: boolean
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Sync"
        required: true
      responses:
        "201":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Sync"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/syncs/{name}":
    delete:
      operationId: delete_namespaces_syncs_one
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
    get:
      operationId: get_namespaces_syncs_one
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Sync"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
    patch:
      operationId: patch_namespaces_syncs_one
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/MergePatch"
        required: false
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Sync"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/syncs/{name}/adopt":
    post:
      operationId: post_namespaces_syncs_one_adopt
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/AdoptSync"
        required: false
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/DiffedPlan"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/syncs/{name}/approve":
    post:
      operationId: post_namespaces_syncs_one_approve
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Approval"
        required: false
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/syncs/{name}/confirm-removal":
    post:
      operationId: post_namespaces_syncs_one_confirm-removal
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/RemovalConfirmation"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/syncs/{name}/diff":
    get:
      operationId: get_namespaces_syncs_one_diff
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                items:
                  $ref: "#/components/schemas/ClusterDiff"
                type: array
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
    post:
      operationId: post_namespaces_syncs_one_diff
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Proposal"
        required: false
      responses:
        "200":
          content:
            application/json:
              schema:
                items:
                  $ref: "#/components/schemas/ClusterDiff"
                type: array
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/syncs/{name}/history":
    get:
      operationId: get_namespaces_syncs_one_history
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfEntry"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/syncs/{name}/kit":
    get:
      operationId: get_namespaces_syncs_one_kit
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: cluster
        schema:
          $ref: "#/components/schemas/Name"
      responses:
        "200":
          content:
            application/gzip: {}
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/syncs/{name}/pause":
    post:
      operationId: post_namespaces_syncs_one_pause
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/syncs/{name}/records":
    get:
      operationId: get_namespaces_syncs_one_records
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfDeployed"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/syncs/{name}/release":
    post:
      operationId: post_namespaces_syncs_one_release
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/ReleaseOptions"
        required: false
      responses:
        "200":
          content:
            application/json:
              schema:
                items:
                  $ref: "#/components/schemas/ClusterRelease"
                type: array
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/syncs/{name}/resume":
    post:
      operationId: post_namespaces_syncs_one_resume
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/DiffedPlan"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/syncs/{name}/retry":
    post:
      operationId: post_namespaces_syncs_one_retry
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/syncs/{name}/rollback":
    post:
      operationId: post_namespaces_syncs_one_rollback
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/RollbackPlan"
        required: false
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/namespaces/{namespace}/syncs/{name}/uninstall":
    post:
      operationId: post_namespaces_syncs_one_uninstall
      parameters:
      - in: path
        name: namespace
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Removal"
        required: false
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  /openapi.json:
    get:
      operationId: get_openapi_json
      parameters: []
      responses:
        "200":
          content:
            application/json:
              schema: true
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  /problems:
    get:
      operationId: get_problems
      parameters:
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      - in: query
        name: namespace
        schema:
          $ref: "#/components/schemas/Name"
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfProblem"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  /syncs:
    get:
      operationId: get_syncs
      parameters:
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      - in: query
        name: labelSelector
        schema:
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfSync"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  /tenants:
    get:
      operationId: get_tenants
      parameters:
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      - in: query
        name: labelSelector
        schema:
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfTenant"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
    post:
      operationId: post_tenants
      parameters:
      - in: query
        name: dryRun
        schema:
          type: boolean
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Tenant"
        required: true
      responses:
        "201":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Tenant"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/tenants/{name}":
    delete:
      operationId: delete_tenants_one
      parameters:
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
    get:
      operationId: get_tenants_one
      parameters:
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Tenant"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
    patch:
      operationId: patch_tenants_one
      parameters:
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/MergePatch"
        required: false
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Tenant"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/tenants/{name}/credentials":
    post:
      operationId: post_tenants_one_credentials
      parameters:
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/NewCredential"
        required: false
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/IssuedCredential"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/tenants/{name}/handover":
    get:
      operationId: get_tenants_one_handover
      parameters:
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      responses:
        "200":
          content:
            application/gzip: {}
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/tenants/{name}/offboard":
    post:
      operationId: post_tenants_one_offboard
      parameters:
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      - in: query
        name: plan
        schema:
          pattern: ^[0-9a-f]{16}$
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Offboarding"
        required: false
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/OffboardingPlan"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/tenants/{name}/quota":
    get:
      operationId: get_tenants_one_quota
      parameters:
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                items:
                  $ref: "#/components/schemas/QuotaUse"
                type: array
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/tenants/{name}/revoke":
    post:
      operationId: post_tenants_one_revoke
      parameters:
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: dryRun
        schema:
          type: boolean
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Revocation"
        required: false
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/tenants/{name}/usage":
    get:
      operationId: get_tenants_one_usage
      parameters:
      - in: path
        name: name
        required: true
        schema:
          maxLength: 253
          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
          type: string
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      - in: query
        name: month
        schema:
          pattern: ^[0-9]{4}-(0[1-9]|1[0-2])$
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfUsage"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  /timeline:
    get:
      operationId: get_timeline
      parameters:
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      - in: query
        name: namespace
        schema:
          $ref: "#/components/schemas/Name"
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfTimelineEntry"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  /usage:
    get:
      operationId: get_usage
      parameters:
      - in: query
        name: limit
        schema:
          default: 100
          maximum: 500
          minimum: 1
          type: integer
      - in: query
        name: continue
        schema:
          type: string
      - in: query
        name: month
        schema:
          pattern: ^[0-9]{4}-(0[1-9]|1[0-2])$
          type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PageOfUsage"
        4XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
security:
- bearer: []
servers:
- url: /api/v1
