"""The flags of the API server and the controller manager."""

import ipaddress


def api_server(settings, etcd_url):
    tls = settings.tls
    flags = {
        "bind-address": settings.bind,
        "secure-port": settings.port,
        "advertise-address": settings.node_ip,
        "tls-cert-file": tls / "serving-kube-apiserver.crt",
        "tls-private-key-file": tls / "serving-kube-apiserver.key",
        "client-ca-file": tls / "client-ca.crt",
        "anonymous-auth": "false",
        "authorization-mode": "Node,RBAC",
        "enable-admission-plugins": "NodeRestriction",
        "allow-privileged": "true",
        "profiling": "false",
        "service-cluster-ip-range": joined(settings.service_cidrs),
        "api-audiences": f"https://kubernetes.default.svc.{settings.domain},k3s",
        "service-account-issuer": f"https://kubernetes.default.svc.{settings.domain}",
        "service-account-key-file": tls / "service.key",
        "service-account-signing-key-file": tls / "service.current.key",
        "etcd-servers": etcd_url,
        # The datastore compacts itself.
        "etcd-compaction-interval": "0",
        "requestheader-client-ca-file": tls / "request-header-ca.crt",
        "requestheader-allowed-names": "system:auth-proxy",
        "requestheader-username-headers": "X-Remote-User",
        "requestheader-group-headers": "X-Remote-Group",
        "requestheader-extra-headers-prefix": "X-Remote-Extra-",
        "proxy-client-cert-file": tls / "client-auth-proxy.crt",
        "proxy-client-key-file": tls / "client-auth-proxy.key",
        # Otherwise open watches hold up every shutdown for a minute.
        "shutdown-watch-termination-grace-period": "1s",
        "shutdown-send-retry-after": "true",
    }
    if ipaddress.ip_address(settings.node_ip).is_loopback:
        flags["endpoint-reconciler-type"] = "none"
    if settings.options.get("secrets-encryption"):
        flags["encryption-provider-config"] = settings.cred / "encryption-config.json"
    return flags | overrides(settings, "kube-apiserver-arg")


def controller_manager(settings):
    tls, kubeconfig = settings.tls, settings.cred / "controller.kubeconfig"
    flags = {
        "kubeconfig": kubeconfig,
        "authentication-kubeconfig": kubeconfig,
        "authorization-kubeconfig": kubeconfig,
        "bind-address": "127.0.0.1",
        "secure-port": 10257,
        "leader-elect": "false",
        "profiling": "false",
        "use-service-account-credentials": "true",
        "service-account-private-key-file": tls / "service.current.key",
        "root-ca-file": tls / "server-ca.crt",
        "cluster-signing-cert-file": tls / "client-ca.nochain.crt",
        "cluster-signing-key-file": tls / "client-ca.key",
        "allocate-node-cidrs": "true",
        "cluster-cidr": joined(settings.cluster_cidrs),
        "service-cluster-ip-range": joined(settings.service_cidrs),
        # By default it creates this folder under /usr.
        "flex-volume-plugin-dir": settings.data_dir / "agent/volume-plugins",
    }
    return flags | overrides(settings, "kube-controller-arg") | overrides(settings, "kube-controller-manager-arg")


def joined(networks):
    return ",".join(map(str, networks))


def overrides(settings, option):
    parts = (argument.lstrip("-").partition("=") for argument in settings.options.get(option, []))
    return {name: value if equals else "true" for name, equals, value in parts}
