moorage:
  properties:
    --cache-dir:
      type: string
      variable: MOORAGE_CACHE_DIR
    --config:
      type: string
      variable: MOORAGE_CONFIG
    --data-dir:
      type: string
      variable: MOORAGE_DATA_DIR
    --help:
      short: h
      type: boolean
    --namespace:
      short: "n"
      type: string
    --version:
      short: V
      type: boolean
  required: []
moorage addon adopt:
  properties:
    --cluster:
      repeats: true
      type: string
    --dry-run:
      default: "false"
      type: boolean
    --keep-spec:
      default: "false"
      type: boolean
    --offering:
      type: string
    --plan:
      type: string
    --release-name:
      type: string
    --target-namespace:
      type: string
    --timeout:
      default: 10m
      type: string
    --version:
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage addon approve:
  properties:
    --dry-run:
      default: "false"
      type: boolean
    --now:
      default: "false"
      type: boolean
    --plan:
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage addon confirm-removal:
  properties:
    --dry-run:
      default: "false"
      type: boolean
    --plan:
      type: string
    "1":
      required: true
      type: string
    "2":
      required: true
      type: string
  required:
  - "1"
  - "2"
moorage addon diff:
  properties:
    --accept:
      default: "false"
      type: boolean
    --add-cluster:
      repeats: true
      type: string
    --allow-deleting:
      repeats: true
      type: string
    --allow-replacing:
      repeats: true
      type: string
    --channel:
      type: string
    --cluster:
      repeats: true
      type: string
    --drift:
      enum:
      - repair
      - report
      type: string
    --force:
      default: "false"
      type: boolean
    --guard:
      enum:
      - keep
      - remove
      type: string
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    --preset:
      type: string
    --reset-values:
      default: "false"
      type: boolean
    --selector:
      repeats: true
      type: string
    --set:
      repeats: true
      type: string
    --set-string:
      repeats: true
      type: string
    --unset:
      repeats: true
      type: string
    --values:
      repeats: true
      short: f
      type: string
    --values-from:
      repeats: true
      type: string
    --version:
      type: string
    --with:
      repeats: true
      type: string
    "1":
      required: true
      type: string
  required:
  - "1"
moorage addon export:
  properties:
    --cluster:
      repeats: true
      type: string
    "1":
      required: true
      type: string
    "2":
      required: true
      type: string
  required:
  - "1"
  - "2"
moorage addon history:
  properties:
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    "1":
      required: true
      type: string
  required:
  - "1"
moorage addon install:
  properties:
    --channel:
      type: string
    --cluster:
      repeats: true
      type: string
    --drift:
      enum:
      - repair
      - report
      type: string
    --dry-run:
      default: "false"
      type: boolean
    --guard:
      enum:
      - keep
      - remove
      type: string
    --label:
      repeats: true
      type: string
    --name:
      type: string
    --preset:
      type: string
    --secret-file:
      repeats: true
      type: string
    --selector:
      repeats: true
      type: string
    --set:
      repeats: true
      type: string
    --set-string:
      repeats: true
      type: string
    --target-namespace:
      type: string
    --timeout:
      default: 10m
      type: string
    --values:
      repeats: true
      short: f
      type: string
    --values-from:
      repeats: true
      type: string
    --version:
      type: string
    --wait:
      default: "false"
      type: boolean
    --with:
      repeats: true
      type: string
    "1":
      required: true
      type: string
  required:
  - "1"
moorage addon list:
  properties:
    --all-namespaces:
      default: "false"
      short: A
      type: boolean
    --label-selector:
      short: l
      type: string
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
  required: []
moorage addon logs:
  properties:
    --cluster:
      type: string
    --container:
      short: c
      type: string
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    --pod:
      type: string
    --previous:
      default: "false"
      short: p
      type: boolean
    --since:
      type: string
    --tail:
      default: "100"
      type: string
    "1":
      required: true
      type: string
  required:
  - "1"
moorage addon pause:
  properties:
    --dry-run:
      default: "false"
      type: boolean
    --plan:
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage addon release:
  properties:
    --abandon:
      default: "false"
      type: boolean
    --cluster:
      repeats: true
      type: string
    --dry-run:
      default: "false"
      type: boolean
    --export:
      type: string
    --forget:
      default: "false"
      type: boolean
    --guard:
      enum:
      - keep
      - remove
      type: string
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    --plan:
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage addon resume:
  properties:
    --dry-run:
      default: "false"
      type: boolean
    --plan:
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage addon retry:
  properties:
    --dry-run:
      default: "false"
      type: boolean
    --plan:
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage addon rollback:
  properties:
    --dry-run:
      default: "false"
      type: boolean
    --force:
      default: "false"
      type: boolean
    --plan:
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage addon run:
  properties:
    --cluster:
      repeats: true
      type: string
    --dry-run:
      default: "false"
      type: boolean
    --plan:
      type: string
    "1":
      required: true
      type: string
    "2":
      required: true
      type: string
  required:
  - "1"
  - "2"
moorage addon show:
  properties:
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    "1":
      required: true
      type: string
  required:
  - "1"
moorage addon uninstall:
  properties:
    --abandon:
      default: "false"
      type: boolean
    --allow-deleting:
      repeats: true
      type: string
    --cluster:
      repeats: true
      type: string
    --dry-run:
      default: "false"
      type: boolean
    --no-hooks:
      default: "false"
      type: boolean
    --plan:
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage addon upgrade:
  properties:
    --accept:
      default: "false"
      type: boolean
    --add-cluster:
      repeats: true
      type: string
    --all-namespaces:
      default: "false"
      short: A
      type: boolean
    --allow-deleting:
      repeats: true
      type: string
    --allow-replacing:
      repeats: true
      type: string
    --channel:
      type: string
    --cluster:
      repeats: true
      type: string
    --drift:
      enum:
      - repair
      - report
      type: string
    --dry-run:
      default: "false"
      type: boolean
    --force:
      default: "false"
      type: boolean
    --guard:
      enum:
      - keep
      - remove
      type: string
    --label:
      repeats: true
      type: string
    --label-selector:
      short: l
      type: string
    --offering:
      type: string
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    --plan:
      type: string
    --preset:
      type: string
    --remove-label:
      repeats: true
      type: string
    --reset-values:
      default: "false"
      type: boolean
    --secret-file:
      repeats: true
      type: string
    --selector:
      repeats: true
      type: string
    --set:
      repeats: true
      type: string
    --set-string:
      repeats: true
      type: string
    --timeout:
      default: 10m
      type: string
    --unset:
      repeats: true
      type: string
    --values:
      repeats: true
      short: f
      type: string
    --values-from:
      repeats: true
      type: string
    --version:
      type: string
    --wait:
      default: "false"
      type: boolean
    --with:
      repeats: true
      type: string
    "1":
      type: string
  required: []
moorage addon values:
  properties:
    --all:
      default: "false"
      short: a
      type: boolean
    --cluster:
      type: string
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    "1":
      required: true
      type: string
  required:
  - "1"
moorage app create:
  properties:
    --addon:
      repeats: true
      type: string
    --cluster:
      type: string
    --dry-run:
      default: "false"
      type: boolean
    --spec:
      short: f
      type: string
    --sync:
      repeats: true
      type: string
    --target-namespace:
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    --workload:
      repeats: true
      type: string
    "1":
      required: true
      type: string
  required:
  - "1"
moorage app delete:
  properties:
    --dry-run:
      default: "false"
      type: boolean
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage app history:
  properties:
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    "1":
      required: true
      type: string
  required:
  - "1"
moorage app list:
  properties:
    --all-namespaces:
      default: "false"
      short: A
      type: boolean
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
  required: []
moorage app retry:
  properties:
    --dry-run:
      default: "false"
      type: boolean
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage app show:
  properties:
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    "1":
      required: true
      type: string
  required:
  - "1"
moorage apply:
  properties:
    --dry-run:
      default: "false"
      type: boolean
    --filename:
      repeats: true
      required: true
      short: f
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
  required:
  - --filename
moorage backup:
  properties:
    --dry-run:
      default: "false"
      type: boolean
    --encrypt-to:
      repeats: true
      type: string
    --out:
      required: true
      type: string
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    --unencrypted:
      default: "false"
      type: boolean
  required:
  - --out
moorage backup-key:
  properties:
    --dry-run:
      default: "false"
      type: boolean
    --out:
      type: string
  required: []
moorage bootstrap:
  properties:
    --dry-run:
      default: "false"
      type: boolean
    --git:
      required: true
      type: string
    --name:
      default: appliance
      type: string
    --path:
      type: string
    --prune:
      default: "false"
      type: boolean
    --ref:
      type: string
    --secret:
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
  required:
  - --git
moorage bundle:
  properties:
    --api-port:
      type: string
      variable: MOORAGE_API_PORT
    --certificate-lifetime:
      type: string
      variable: MOORAGE_CERTIFICATE_LIFETIME
    --datastore-quota:
      type: string
      variable: MOORAGE_DATASTORE_QUOTA
    --engine:
      enum:
      - auto
      - k3s
      - upstream
      - external
      type: string
      variable: MOORAGE_ENGINE
    --engine-version:
      type: string
      variable: MOORAGE_ENGINE_VERSION
    --expose-node:
      enum:
      - "y"
      - "yes"
      - t
      - "true"
      - "on"
      - "1"
      - "n"
      - "no"
      - f
      - "false"
      - "off"
      - "0"
      type: string
      variable: MOORAGE_EXPOSE_NODE
    --external-address:
      type: string
      variable: MOORAGE_EXTERNAL_ADDRESS
    --image:
      repeats: true
      type: string
    --k3s-mirror:
      type: string
      variable: MOORAGE_K3S_MIRROR
    --kubeconfig:
      type: string
      variable: MOORAGE_KUBECONFIG
    --listen:
      type: string
      variable: MOORAGE_LISTEN
    --log-format:
      enum:
      - text
      - json
      type: string
      variable: MOORAGE_LOG_FORMAT
    --log-level:
      enum:
      - error
      - warn
      - info
      - debug
      type: string
      variable: MOORAGE_LOG_LEVEL
    --manifests-dir:
      type: string
      variable: MOORAGE_MANIFESTS_DIR
    --mirror:
      type: string
      variable: MOORAGE_MIRROR
    --no-node:
      enum:
      - "y"
      - "yes"
      - t
      - "true"
      - "on"
      - "1"
      - "n"
      - "no"
      - f
      - "false"
      - "off"
      - "0"
      type: string
      variable: MOORAGE_NO_NODE
    --no-pod-firewall:
      enum:
      - "y"
      - "yes"
      - t
      - "true"
      - "on"
      - "1"
      - "n"
      - "no"
      - f
      - "false"
      - "off"
      - "0"
      type: string
      variable: MOORAGE_NO_POD_FIREWALL
    --offering:
      repeats: true
      type: string
    --otlp-endpoint:
      type: string
      variable: MOORAGE_OTLP_ENDPOINT
    --owner-namespaces:
      repeats: true
      type: string
      variable: MOORAGE_OWNER_NAMESPACES
    --pod-cidr:
      type: string
      variable: MOORAGE_POD_CIDR
    --registries:
      type: string
      variable: MOORAGE_REGISTRIES
    --service-cidr:
      type: string
      variable: MOORAGE_SERVICE_CIDR
    "1":
      required: true
      type: string
  required:
  - "1"
moorage catalog:
  properties:
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    --preset:
      type: string
    --set:
      repeats: true
      type: string
    --version:
      type: string
    "1":
      type: string
  required: []
moorage catalog init:
  properties:
    --chart:
      required: true
      type: string
    --chart-name:
      type: string
    --name:
      type: string
    --out:
      type: string
    --parameter:
      repeats: true
      type: string
    --password-file:
      type: string
    --plain-http:
      default: "false"
      type: boolean
    --set:
      repeats: true
      type: string
    --username:
      type: string
    --version:
      repeats: true
      type: string
  required:
  - --chart
moorage catalog lint:
  properties:
    --offline:
      default: "false"
      type: boolean
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    "1":
      repeats: true
      required: true
      type: string
  required:
  - "1"
moorage cluster add:
  properties:
    --context:
      type: string
    --dry-run:
      default: "false"
      type: boolean
    --kubeconfig:
      required: true
      type: string
    --label:
      repeats: true
      type: string
    --replace:
      default: "false"
      type: boolean
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
  - --kubeconfig
moorage cluster claim:
  properties:
    --all:
      default: "false"
      type: boolean
    --dry-run:
      default: "false"
      type: boolean
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      type: string
  required: []
moorage cluster list:
  properties:
    --all-namespaces:
      default: "false"
      short: A
      type: boolean
    --label-selector:
      short: l
      type: string
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
  required: []
moorage cluster remove:
  properties:
    --abandon:
      default: "false"
      type: boolean
    --dry-run:
      default: "false"
      type: boolean
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage cluster show:
  properties:
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    "1":
      required: true
      type: string
  required:
  - "1"
moorage compact:
  properties:
    --dry-run:
      default: "false"
      type: boolean
  required: []
moorage completions:
  properties:
    "1":
      enum:
      - bash
      - elvish
      - fish
      - powershell
      - zsh
      required: true
      type: string
  required:
  - "1"
moorage confirm:
  properties:
    --dry-run:
      default: "false"
      type: boolean
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    --overwrite:
      default: "false"
      type: boolean
    --plan:
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
  required: []
moorage console:
  properties: {}
  required: []
moorage diff:
  properties:
    --filename:
      repeats: true
      required: true
      short: f
      type: string
    --output:
      default: table
      enum:
      - table
      - json
      - markdown
      short: o
      type: string
    --sync:
      type: string
  required:
  - --filename
moorage doctor:
  properties:
    --api-port:
      type: string
      variable: MOORAGE_API_PORT
    --certificate-lifetime:
      type: string
      variable: MOORAGE_CERTIFICATE_LIFETIME
    --datastore-quota:
      type: string
      variable: MOORAGE_DATASTORE_QUOTA
    --engine:
      enum:
      - auto
      - k3s
      - upstream
      - external
      type: string
      variable: MOORAGE_ENGINE
    --engine-version:
      type: string
      variable: MOORAGE_ENGINE_VERSION
    --expose-node:
      enum:
      - "y"
      - "yes"
      - t
      - "true"
      - "on"
      - "1"
      - "n"
      - "no"
      - f
      - "false"
      - "off"
      - "0"
      type: string
      variable: MOORAGE_EXPOSE_NODE
    --external-address:
      type: string
      variable: MOORAGE_EXTERNAL_ADDRESS
    --k3s-mirror:
      type: string
      variable: MOORAGE_K3S_MIRROR
    --kubeconfig:
      type: string
      variable: MOORAGE_KUBECONFIG
    --listen:
      type: string
      variable: MOORAGE_LISTEN
    --log-format:
      enum:
      - text
      - json
      type: string
      variable: MOORAGE_LOG_FORMAT
    --log-level:
      enum:
      - error
      - warn
      - info
      - debug
      type: string
      variable: MOORAGE_LOG_LEVEL
    --manifests-dir:
      type: string
      variable: MOORAGE_MANIFESTS_DIR
    --mirror:
      type: string
      variable: MOORAGE_MIRROR
    --no-node:
      enum:
      - "y"
      - "yes"
      - t
      - "true"
      - "on"
      - "1"
      - "n"
      - "no"
      - f
      - "false"
      - "off"
      - "0"
      type: string
      variable: MOORAGE_NO_NODE
    --no-pod-firewall:
      enum:
      - "y"
      - "yes"
      - t
      - "true"
      - "on"
      - "1"
      - "n"
      - "no"
      - f
      - "false"
      - "off"
      - "0"
      type: string
      variable: MOORAGE_NO_POD_FIREWALL
    --otlp-endpoint:
      type: string
      variable: MOORAGE_OTLP_ENDPOINT
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    --owner-namespaces:
      repeats: true
      type: string
      variable: MOORAGE_OWNER_NAMESPACES
    --pod-cidr:
      type: string
      variable: MOORAGE_POD_CIDR
    --registries:
      type: string
      variable: MOORAGE_REGISTRIES
    --service-cidr:
      type: string
      variable: MOORAGE_SERVICE_CIDR
  required: []
moorage eject:
  properties:
    --abandon:
      default: "false"
      type: boolean
    --dry-run:
      default: "false"
      type: boolean
    --export:
      type: string
    --no-start:
      default: "false"
      type: boolean
    --plan:
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    --yes:
      default: "false"
      short: "y"
      type: boolean
  required: []
moorage fetch:
  properties:
    --api-port:
      type: string
      variable: MOORAGE_API_PORT
    --certificate-lifetime:
      type: string
      variable: MOORAGE_CERTIFICATE_LIFETIME
    --datastore-quota:
      type: string
      variable: MOORAGE_DATASTORE_QUOTA
    --engine:
      enum:
      - auto
      - k3s
      - upstream
      - external
      type: string
      variable: MOORAGE_ENGINE
    --engine-version:
      type: string
      variable: MOORAGE_ENGINE_VERSION
    --expose-node:
      enum:
      - "y"
      - "yes"
      - t
      - "true"
      - "on"
      - "1"
      - "n"
      - "no"
      - f
      - "false"
      - "off"
      - "0"
      type: string
      variable: MOORAGE_EXPOSE_NODE
    --external-address:
      type: string
      variable: MOORAGE_EXTERNAL_ADDRESS
    --k3s-mirror:
      type: string
      variable: MOORAGE_K3S_MIRROR
    --kubeconfig:
      type: string
      variable: MOORAGE_KUBECONFIG
    --listen:
      type: string
      variable: MOORAGE_LISTEN
    --log-format:
      enum:
      - text
      - json
      type: string
      variable: MOORAGE_LOG_FORMAT
    --log-level:
      enum:
      - error
      - warn
      - info
      - debug
      type: string
      variable: MOORAGE_LOG_LEVEL
    --manifests-dir:
      type: string
      variable: MOORAGE_MANIFESTS_DIR
    --mirror:
      type: string
      variable: MOORAGE_MIRROR
    --no-node:
      enum:
      - "y"
      - "yes"
      - t
      - "true"
      - "on"
      - "1"
      - "n"
      - "no"
      - f
      - "false"
      - "off"
      - "0"
      type: string
      variable: MOORAGE_NO_NODE
    --no-pod-firewall:
      enum:
      - "y"
      - "yes"
      - t
      - "true"
      - "on"
      - "1"
      - "n"
      - "no"
      - f
      - "false"
      - "off"
      - "0"
      type: string
      variable: MOORAGE_NO_POD_FIREWALL
    --otlp-endpoint:
      type: string
      variable: MOORAGE_OTLP_ENDPOINT
    --owner-namespaces:
      repeats: true
      type: string
      variable: MOORAGE_OWNER_NAMESPACES
    --pod-cidr:
      type: string
      variable: MOORAGE_POD_CIDR
    --registries:
      type: string
      variable: MOORAGE_REGISTRIES
    --service-cidr:
      type: string
      variable: MOORAGE_SERVICE_CIDR
  required: []
moorage fleet:
  properties:
    --all-namespaces:
      default: "false"
      short: A
      type: boolean
    --cluster:
      type: string
    --label-selector:
      short: l
      type: string
    --offering:
      type: string
    --outdated:
      default: "false"
      type: boolean
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    --summary:
      default: "false"
      type: boolean
    --version:
      type: string
  required: []
moorage helm:
  properties:
    "1":
      repeats: true
      type: string
  required: []
moorage kubeconfig:
  properties: {}
  required: []
moorage kubectl:
  properties:
    "1":
      repeats: true
      type: string
  required: []
moorage lint:
  properties:
    --offline:
      default: "false"
      type: boolean
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    --strict:
      default: "false"
      type: boolean
    "1":
      repeats: true
      required: true
      type: string
  required:
  - "1"
moorage login:
  properties:
    --ca-file:
      type: string
    --server:
      type: string
    --token-file:
      type: string
    "1":
      type: string
  required: []
moorage logout:
  properties: {}
  required: []
moorage move:
  properties:
    --back:
      default: "false"
      type: boolean
    --context:
      type: string
    --dry-run:
      default: "false"
      type: boolean
    --plan:
      type: string
    --to:
      type: string
    --yes:
      default: "false"
      short: "y"
      type: boolean
  required: []
moorage offering approve:
  properties:
    --channel:
      default: stable
      type: string
    --dry-run:
      default: "false"
      type: boolean
    --now:
      default: "false"
      type: boolean
    --plan:
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage offering deprecate:
  properties:
    --date:
      type: string
    --dry-run:
      default: "false"
      type: boolean
    --message:
      type: string
    --plan:
      type: string
    --undo:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
    "2":
      required: true
      type: string
  required:
  - "1"
  - "2"
moorage offering halt:
  properties:
    --channel:
      default: stable
      type: string
    --dry-run:
      default: "false"
      type: boolean
    --plan:
      type: string
    "1":
      required: true
      type: string
  required:
  - "1"
moorage offering promote:
  properties:
    --channel:
      default: stable
      type: string
    --dry-run:
      default: "false"
      type: boolean
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    --plan:
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
    "2":
      required: true
      type: string
  required:
  - "1"
  - "2"
moorage offering resume:
  properties:
    --channel:
      default: stable
      type: string
    --dry-run:
      default: "false"
      type: boolean
    --plan:
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage offering rollback:
  properties:
    --channel:
      default: stable
      type: string
    --dry-run:
      default: "false"
      type: boolean
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    --plan:
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage offering status:
  properties:
    --channel:
      type: string
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage problems:
  properties:
    --cluster:
      type: string
    --failed:
      default: "false"
      type: boolean
    --kind:
      type: string
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    --timeline:
      default: "false"
      type: boolean
    --watch:
      default: "false"
      short: w
      type: boolean
  required: []
moorage reset:
  properties:
    --dry-run:
      default: "false"
      type: boolean
    --yes:
      default: "false"
      short: "y"
      type: boolean
  required: []
moorage restore:
  properties:
    --api-port:
      type: string
      variable: MOORAGE_API_PORT
    --certificate-lifetime:
      type: string
      variable: MOORAGE_CERTIFICATE_LIFETIME
    --datastore-quota:
      type: string
      variable: MOORAGE_DATASTORE_QUOTA
    --dry-run:
      default: "false"
      type: boolean
    --engine:
      enum:
      - auto
      - k3s
      - upstream
      - external
      type: string
      variable: MOORAGE_ENGINE
    --engine-version:
      type: string
      variable: MOORAGE_ENGINE_VERSION
    --expose-node:
      enum:
      - "y"
      - "yes"
      - t
      - "true"
      - "on"
      - "1"
      - "n"
      - "no"
      - f
      - "false"
      - "off"
      - "0"
      type: string
      variable: MOORAGE_EXPOSE_NODE
    --external-address:
      type: string
      variable: MOORAGE_EXTERNAL_ADDRESS
    --identity:
      type: string
    --k3s-mirror:
      type: string
      variable: MOORAGE_K3S_MIRROR
    --kubeconfig:
      type: string
      variable: MOORAGE_KUBECONFIG
    --listen:
      type: string
      variable: MOORAGE_LISTEN
    --log-format:
      enum:
      - text
      - json
      type: string
      variable: MOORAGE_LOG_FORMAT
    --log-level:
      enum:
      - error
      - warn
      - info
      - debug
      type: string
      variable: MOORAGE_LOG_LEVEL
    --manifests-dir:
      type: string
      variable: MOORAGE_MANIFESTS_DIR
    --mirror:
      type: string
      variable: MOORAGE_MIRROR
    --no-node:
      enum:
      - "y"
      - "yes"
      - t
      - "true"
      - "on"
      - "1"
      - "n"
      - "no"
      - f
      - "false"
      - "off"
      - "0"
      type: string
      variable: MOORAGE_NO_NODE
    --no-pod-firewall:
      enum:
      - "y"
      - "yes"
      - t
      - "true"
      - "on"
      - "1"
      - "n"
      - "no"
      - f
      - "false"
      - "off"
      - "0"
      type: string
      variable: MOORAGE_NO_POD_FIREWALL
    --otlp-endpoint:
      type: string
      variable: MOORAGE_OTLP_ENDPOINT
    --owner-namespaces:
      repeats: true
      type: string
      variable: MOORAGE_OWNER_NAMESPACES
    --pod-cidr:
      type: string
      variable: MOORAGE_POD_CIDR
    --registries:
      type: string
      variable: MOORAGE_REGISTRIES
    --service-cidr:
      type: string
      variable: MOORAGE_SERVICE_CIDR
    --yes:
      default: "false"
      short: "y"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage status:
  properties:
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
  required: []
moorage support-bundle:
  properties:
    --out:
      type: string
  required: []
moorage sync adopt:
  properties:
    --cluster:
      repeats: true
      type: string
    --dry-run:
      default: "false"
      type: boolean
    --plan:
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage sync approve:
  properties:
    --dry-run:
      default: "false"
      type: boolean
    --now:
      default: "false"
      type: boolean
    --plan:
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage sync confirm-removal:
  properties:
    --dry-run:
      default: "false"
      type: boolean
    --plan:
      type: string
    "1":
      required: true
      type: string
    "2":
      required: true
      type: string
  required:
  - "1"
  - "2"
moorage sync create:
  properties:
    --cluster:
      repeats: true
      type: string
    --depends-on:
      repeats: true
      type: string
    --drift:
      enum:
      - repair
      - report
      type: string
    --dry-run:
      default: "false"
      type: boolean
    --git:
      type: string
    --inline:
      repeats: true
      type: string
    --object:
      repeats: true
      type: string
    --oci:
      type: string
    --path:
      type: string
    --plain-http:
      default: "false"
      type: boolean
    --prune:
      enum:
      - "true"
      - "false"
      type: string
    --ref:
      type: string
    --secret:
      type: string
    --selector:
      repeats: true
      type: string
    --set:
      repeats: true
      type: string
    --set-string:
      repeats: true
      type: string
    --target-namespace:
      type: string
    --timeout:
      default: 10m
      type: string
    --values:
      repeats: true
      short: f
      type: string
    --values-from:
      repeats: true
      type: string
    --wait:
      default: "false"
      type: boolean
    --with:
      repeats: true
      type: string
    "1":
      required: true
      type: string
  required:
  - "1"
moorage sync diff:
  properties:
    --add-cluster:
      repeats: true
      type: string
    --allow-deleting:
      repeats: true
      type: string
    --allow-replacing:
      repeats: true
      type: string
    --cluster:
      repeats: true
      type: string
    --depends-on:
      repeats: true
      type: string
    --drift:
      enum:
      - repair
      - report
      type: string
    --git:
      type: string
    --inline:
      repeats: true
      type: string
    --object:
      repeats: true
      type: string
    --oci:
      type: string
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    --path:
      type: string
    --plain-http:
      default: "false"
      type: boolean
    --prune:
      enum:
      - "true"
      - "false"
      type: string
    --ref:
      type: string
    --reset-values:
      default: "false"
      type: boolean
    --secret:
      type: string
    --selector:
      repeats: true
      type: string
    --set:
      repeats: true
      type: string
    --set-string:
      repeats: true
      type: string
    --unset:
      repeats: true
      type: string
    --values:
      repeats: true
      short: f
      type: string
    --values-from:
      repeats: true
      type: string
    --with:
      repeats: true
      type: string
    "1":
      required: true
      type: string
  required:
  - "1"
moorage sync export:
  properties:
    --cluster:
      repeats: true
      type: string
    "1":
      required: true
      type: string
    "2":
      required: true
      type: string
  required:
  - "1"
  - "2"
moorage sync history:
  properties:
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    "1":
      required: true
      type: string
  required:
  - "1"
moorage sync list:
  properties:
    --all-namespaces:
      default: "false"
      short: A
      type: boolean
    --label-selector:
      short: l
      type: string
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
  required: []
moorage sync pause:
  properties:
    --dry-run:
      default: "false"
      type: boolean
    --plan:
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage sync release:
  properties:
    --abandon:
      default: "false"
      type: boolean
    --cluster:
      repeats: true
      type: string
    --dry-run:
      default: "false"
      type: boolean
    --export:
      type: string
    --forget:
      default: "false"
      type: boolean
    --guard:
      enum:
      - keep
      - remove
      type: string
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    --plan:
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage sync resume:
  properties:
    --dry-run:
      default: "false"
      type: boolean
    --plan:
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage sync retry:
  properties:
    --dry-run:
      default: "false"
      type: boolean
    --plan:
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage sync rollback:
  properties:
    --dry-run:
      default: "false"
      type: boolean
    --force:
      default: "false"
      type: boolean
    --plan:
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage sync show:
  properties:
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    "1":
      required: true
      type: string
  required:
  - "1"
moorage sync uninstall:
  properties:
    --abandon:
      default: "false"
      type: boolean
    --allow-deleting:
      repeats: true
      type: string
    --cluster:
      repeats: true
      type: string
    --dry-run:
      default: "false"
      type: boolean
    --no-hooks:
      default: "false"
      type: boolean
    --plan:
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage sync update:
  properties:
    --add-cluster:
      repeats: true
      type: string
    --allow-deleting:
      repeats: true
      type: string
    --allow-replacing:
      repeats: true
      type: string
    --cluster:
      repeats: true
      type: string
    --depends-on:
      repeats: true
      type: string
    --drift:
      enum:
      - repair
      - report
      type: string
    --dry-run:
      default: "false"
      type: boolean
    --git:
      type: string
    --inline:
      repeats: true
      type: string
    --object:
      repeats: true
      type: string
    --oci:
      type: string
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    --path:
      type: string
    --plain-http:
      default: "false"
      type: boolean
    --plan:
      type: string
    --prune:
      enum:
      - "true"
      - "false"
      type: string
    --ref:
      type: string
    --reset-values:
      default: "false"
      type: boolean
    --secret:
      type: string
    --selector:
      repeats: true
      type: string
    --set:
      repeats: true
      type: string
    --set-string:
      repeats: true
      type: string
    --timeout:
      default: 10m
      type: string
    --unset:
      repeats: true
      type: string
    --values:
      repeats: true
      short: f
      type: string
    --values-from:
      repeats: true
      type: string
    --wait:
      default: "false"
      type: boolean
    --with:
      repeats: true
      type: string
    "1":
      required: true
      type: string
  required:
  - "1"
moorage tenant create:
  properties:
    --accept-shared-identity:
      default: "false"
      type: boolean
    --admin:
      repeats: true
      type: string
    --adopt-namespace:
      default: "false"
      type: boolean
    --allowed-folders:
      repeats: true
      type: string
    --allowed-images:
      repeats: true
      type: string
    --allowed-networks:
      repeats: true
      type: string
    --any-offering:
      default: "false"
      type: boolean
    --description:
      type: string
    --dry-run:
      default: "false"
      type: boolean
    --grants:
      repeats: true
      type: string
    --label:
      repeats: true
      type: string
    --local-offerings:
      repeats: true
      type: string
    --max-addons:
      type: string
    --max-clusters:
      type: string
    --max-pods:
      type: string
    --max-processor-percent:
      type: string
    --max-source-mib:
      type: string
    --max-stored-mib:
      type: string
    --max-syncs:
      type: string
    --max-write-mib-per-minute:
      type: string
    --offerings:
      repeats: true
      type: string
    --remove-label:
      repeats: true
      type: string
    --remove-member:
      repeats: true
      type: string
    --suspended:
      enum:
      - "true"
      - "false"
      type: string
    --timeout:
      default: 10m
      type: string
    --viewer:
      repeats: true
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage tenant kubeconfig:
  properties:
    --dry-run:
      default: "false"
      type: boolean
    --expires:
      default: 30d
      type: string
    --for:
      type: string
    --renewable:
      default: "false"
      type: boolean
    --role:
      default: admin
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage tenant list:
  properties:
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
  required: []
moorage tenant notify list:
  properties:
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
  required: []
moorage tenant notify remove:
  properties:
    --dry-run:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage tenant notify set:
  properties:
    --dry-run:
      default: "false"
      type: boolean
    --format:
      default: json
      enum:
      - json
      - slack
      - cloudevents
      type: string
    --secret-file:
      type: string
    --topics:
      enum:
      - problem
      - rollout
      - application
      repeats: true
      type: string
    --url-file:
      required: true
      type: string
    "1":
      required: true
      type: string
  required:
  - "1"
  - --url-file
moorage tenant offboard:
  properties:
    --abandon:
      default: "false"
      type: boolean
    --dry-run:
      default: "false"
      type: boolean
    --export:
      type: string
    --plan:
      type: string
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    --yes:
      default: "false"
      short: "y"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage tenant quota:
  properties:
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    "1":
      type: string
  required: []
moorage tenant renew:
  properties:
    --dry-run:
      default: "false"
      type: boolean
    --out:
      type: string
  required: []
moorage tenant revoke:
  properties:
    --all:
      default: "false"
      type: boolean
    --dry-run:
      default: "false"
      type: boolean
    --timeout:
      default: 10m
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
    "2":
      repeats: true
      type: string
  required:
  - "1"
moorage tenant show:
  properties:
    --output:
      default: table
      enum:
      - table
      - json
      short: o
      type: string
    "1":
      type: string
  required: []
moorage tenant update:
  properties:
    --accept-shared-identity:
      default: "false"
      type: boolean
    --admin:
      repeats: true
      type: string
    --adopt-namespace:
      default: "false"
      type: boolean
    --allowed-folders:
      repeats: true
      type: string
    --allowed-images:
      repeats: true
      type: string
    --allowed-networks:
      repeats: true
      type: string
    --any-offering:
      default: "false"
      type: boolean
    --description:
      type: string
    --dry-run:
      default: "false"
      type: boolean
    --grants:
      repeats: true
      type: string
    --label:
      repeats: true
      type: string
    --local-offerings:
      repeats: true
      type: string
    --max-addons:
      type: string
    --max-clusters:
      type: string
    --max-pods:
      type: string
    --max-processor-percent:
      type: string
    --max-source-mib:
      type: string
    --max-stored-mib:
      type: string
    --max-syncs:
      type: string
    --max-write-mib-per-minute:
      type: string
    --offerings:
      repeats: true
      type: string
    --remove-label:
      repeats: true
      type: string
    --remove-member:
      repeats: true
      type: string
    --suspended:
      enum:
      - "true"
      - "false"
      type: string
    --timeout:
      default: 10m
      type: string
    --viewer:
      repeats: true
      type: string
    --wait:
      default: "false"
      type: boolean
    "1":
      required: true
      type: string
  required:
  - "1"
moorage tenant usage:
  properties:
    --by-offering:
      default: "false"
      type: boolean
    --month:
      type: string
    --output:
      default: table
      enum:
      - table
      - json
      - csv
      short: o
      type: string
    "1":
      type: string
  required: []
moorage up:
  properties:
    --api-port:
      type: string
      variable: MOORAGE_API_PORT
    --certificate-lifetime:
      type: string
      variable: MOORAGE_CERTIFICATE_LIFETIME
    --datastore-quota:
      type: string
      variable: MOORAGE_DATASTORE_QUOTA
    --dry-run:
      default: "false"
      type: boolean
    --engine:
      enum:
      - auto
      - k3s
      - upstream
      - external
      type: string
      variable: MOORAGE_ENGINE
    --engine-version:
      type: string
      variable: MOORAGE_ENGINE_VERSION
    --expose-node:
      enum:
      - "y"
      - "yes"
      - t
      - "true"
      - "on"
      - "1"
      - "n"
      - "no"
      - f
      - "false"
      - "off"
      - "0"
      type: string
      variable: MOORAGE_EXPOSE_NODE
    --external-address:
      type: string
      variable: MOORAGE_EXTERNAL_ADDRESS
    --k3s-mirror:
      type: string
      variable: MOORAGE_K3S_MIRROR
    --kubeconfig:
      type: string
      variable: MOORAGE_KUBECONFIG
    --listen:
      type: string
      variable: MOORAGE_LISTEN
    --log-format:
      enum:
      - text
      - json
      type: string
      variable: MOORAGE_LOG_FORMAT
    --log-level:
      enum:
      - error
      - warn
      - info
      - debug
      type: string
      variable: MOORAGE_LOG_LEVEL
    --manifests-dir:
      type: string
      variable: MOORAGE_MANIFESTS_DIR
    --mirror:
      type: string
      variable: MOORAGE_MIRROR
    --no-node:
      enum:
      - "y"
      - "yes"
      - t
      - "true"
      - "on"
      - "1"
      - "n"
      - "no"
      - f
      - "false"
      - "off"
      - "0"
      type: string
      variable: MOORAGE_NO_NODE
    --no-pod-firewall:
      enum:
      - "y"
      - "yes"
      - t
      - "true"
      - "on"
      - "1"
      - "n"
      - "no"
      - f
      - "false"
      - "off"
      - "0"
      type: string
      variable: MOORAGE_NO_POD_FIREWALL
    --otlp-endpoint:
      type: string
      variable: MOORAGE_OTLP_ENDPOINT
    --owner-namespaces:
      repeats: true
      type: string
      variable: MOORAGE_OWNER_NAMESPACES
    --pod-cidr:
      type: string
      variable: MOORAGE_POD_CIDR
    --registries:
      type: string
      variable: MOORAGE_REGISTRIES
    --service-cidr:
      type: string
      variable: MOORAGE_SERVICE_CIDR
  required: []
moorage upgrade:
  properties:
    --channel:
      type: string
    --dry-run:
      default: "false"
      type: boolean
    --force:
      default: "false"
      type: boolean
    --health-timeout:
      default: 300s
      type: string
    --timeout:
      default: 10m
      type: string
    --to:
      type: string
    --wait:
      default: "false"
      type: boolean
  required: []
