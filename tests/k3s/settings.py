"""The options that the stand-in acts on, checked and with k3s's defaults."""

import ipaddress
import os
import re
import socket
from pathlib import Path

import host
from process import Fatal

# A kubelet refuses to start with any other label in Kubernetes's own domains.
RESERVED_LABEL = re.compile(r"([^/]*\.)?(kubernetes|k8s)\.io/.*")
ALLOWED_LABEL = re.compile(
    r"([^/]*\.)?(kubelet|node)\.kubernetes\.io/.*"
    r"|kubernetes\.io/(hostname|arch|os)|topology\.kubernetes\.io/(zone|region)"
)


class Settings:
    def __init__(self, options):
        def each(name, parse, default=()):
            given = options.get(name) or default
            try:
                return [parse(item) for item in ([given] if isinstance(given, str) else given)]
            except (ValueError, IndexError) as error:
                raise Fatal(f"invalid {name} {given}: {error}") from error

        root = os.getuid() == 0
        self.options = options
        self.agent = not options.get("disable-agent")
        if self.agent and not root:
            raise Fatal("server must run as root, or with --rootless and/or --disable-agent")

        default_dir = "/var/lib/rancher/k3s" if root else Path.home() / ".rancher/k3s"
        self.data_dir = Path(options.get("data-dir") or default_dir).absolute()
        self.server_dir = self.data_dir / "server"
        self.tls = self.server_dir / "tls"
        self.cred = self.server_dir / "cred"
        default_kubeconfig = "/etc/rancher/k3s/k3s.yaml" if root else Path.home() / ".kube/k3s.yaml"
        self.default_kubeconfig = Path(default_kubeconfig)
        self.kubeconfig = Path(options.get("write-kubeconfig") or default_kubeconfig)
        [self.kubeconfig_mode] = each("write-kubeconfig-mode", lambda mode: int(mode, 8), "600")

        self.port = options.get("https-listen-port", 6443)
        if not 0 < self.port < 65535:
            raise Fatal(f"invalid https-listen-port {self.port}")
        bound = each("bind-address", address)
        self.bind = bound[0] if bound else "0.0.0.0"
        self.host = bound[0] if bound else "127.0.0.1"
        self.url = f"https://[{self.host}]:{self.port}" if ":" in self.host else f"https://{self.host}:{self.port}"

        self.cluster_cidrs = each("cluster-cidr", network, "10.42.0.0/16")
        self.service_cidrs = each("service-cidr", network, "10.43.0.0/16")
        # With no pods, nothing uses it.
        each("cluster-dns", address)

        [self.node_name] = each("node-name", node_name, socket.gethostname())
        self.node_ip = each("node-ip", address, host.main_address())[0]
        self.labels = dict(each("node-label", label))
        self.domain = options.get("cluster-domain") or "cluster.local"
        self.names = {"localhost", "127.0.0.1", "::1", self.host, self.node_name, self.node_ip, *host.addresses()}
        self.names |= {"kubernetes", "kubernetes.default", "kubernetes.default.svc"}
        self.names |= {f"kubernetes.default.svc.{self.domain}", str(self.service_cidrs[0][1])}
        self.names |= set(options.get("tls-san", []))


def address(text):
    return str(ipaddress.ip_address(text))


def network(text):
    if "/" not in text:
        raise ValueError("no prefix length")
    return ipaddress.ip_network(text, strict=False)


def node_name(text):
    if not re.fullmatch(r"(?!-)[a-z0-9-]+(?<!-)(\.(?!-)[a-z0-9-]+(?<!-))*", text.lower()):
        raise ValueError("not a DNS name")
    return text.lower()


def label(text):
    key, value = text.split("=")
    if RESERVED_LABEL.fullmatch(key) and not ALLOWED_LABEL.fullmatch(key):
        raise ValueError(f"a kubelet may not set {key}")
    return key, value
