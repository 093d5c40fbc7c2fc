# Every flag of `k3s server`, hidden ones included, as k3s's pkg/cli/cmds defines them in v1.37.
types:
  bool: [alsologtostderr, cluster-init, cluster-reset, debug, disable-agent, disable-apiserver,
    disable-cloud-controller, disable-controller-manager, disable-default-registry-endpoint, disable-etcd,
    disable-helm-controller, disable-kube-proxy, disable-network-policy, disable-scheduler, docker,
    embedded-registry, enable-pprof, etcd-disable-snapshots, etcd-expose-metrics, etcd-s3, etcd-s3-insecure,
    etcd-s3-skip-ssl-verify, etcd-snapshot-compress, flannel-external-ip, flannel-ipv6-masq, kine-tls,
    nonroot-devices, prefer-bundled-bin, protect-kernel-defaults, rootless, secrets-encryption, selinux,
    supervisor-metrics, tls-san-security, with-node-id]
  int: [advertise-port, apiserver-port, etcd-s3-retention, etcd-snapshot-retention, https-listen-port,
    lb-server-port, supervisor-port, v]
  duration: [etcd-s3-timeout, etcd-snapshot-reconcile-interval]
  list: [airgap-extra-registry, cluster-cidr, cluster-dns, disable, etcd-arg, etcd-snapshot-restrictions,
    helm-controller-arg, kube-apiserver-arg, kube-cloud-controller-arg, kube-cloud-controller-manager-arg,
    kube-controller-arg, kube-controller-manager-arg, kube-proxy-arg, kube-scheduler-arg, kubelet-arg,
    node-external-dns, node-external-ip, node-internal-dns, node-ip, node-label, node-taint, service-cidr, tls-san]
  string: [advertise-address, agent-token, agent-token-file, apiserver-bind-address, bind-address, cluster-domain,
    cluster-reset-restore-path, config, container-runtime-endpoint, data-dir, datastore-cafile,
    datastore-certfile, datastore-endpoint, datastore-keyfile, default-local-storage-path, default-runtime,
    egress-selector-mode, etcd-s3-access-key, etcd-s3-bucket, etcd-s3-bucket-lookup-type, etcd-s3-config-secret,
    etcd-s3-endpoint, etcd-s3-endpoint-ca, etcd-s3-folder, etcd-s3-proxy, etcd-s3-region, etcd-s3-secret-key,
    etcd-s3-session-token, etcd-snapshot-dir, etcd-snapshot-name, etcd-snapshot-schedule-cron, flannel-backend,
    flannel-cni-conf, flannel-conf, flannel-iface, helm-job-image, image-credential-provider-bin-dir,
    image-credential-provider-config, image-service-endpoint, log, node-name, pause-image, private-registry,
    resolv-conf, secrets-encryption-provider, server, service-node-port-range, servicelb-namespace, snapshotter,
    system-default-registry, token, token-file, vmodule, vpn-auth, vpn-auth-file, write-kubeconfig,
    write-kubeconfig-group, write-kubeconfig-mode, write-kubeconfig-name]

aliases: {c: config, d: data-dir, i: node-ip, l: log, o: write-kubeconfig, s: server, t: token}

# Lists whose items k3s splits again at commas.
split: [cluster-cidr, cluster-dns, disable, node-ip, service-cidr, tls-san]

choices:
  disable: [coredns, local-storage, metrics-server, runtimes, servicelb, traefik]
  egress-selector-mode: [agent, cluster, disabled, pod]
  flannel-backend: [host-gw, none, vxlan, wireguard-native]
  secrets-encryption-provider: [aescbc, secretbox]

# Only the variables behind flags that the stand-in acts on.
environment:
  K3S_DATASTORE_ENDPOINT: datastore-endpoint
  K3S_DATA_DIR: data-dir
  K3S_KUBECONFIG_MODE: write-kubeconfig-mode
  K3S_KUBECONFIG_OUTPUT: write-kubeconfig
  K3S_NODE_NAME: node-name
  K3S_TOKEN: token
  K3S_TOKEN_FILE: token-file
