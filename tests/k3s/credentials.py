"""What is derived from the authorities at each start: certificates and kubeconfigs."""

import base64
import contextlib
import json

import yaml

from certificates import leaf
from layout import link, write

# Each kubeconfig in cred/, with its certificate and that one's subject.
CLIENTS = {
    "admin": ("client-admin", "/O=system:masters/CN=system:admin"),
    "supervisor": ("client-supervisor", "/O=system:masters/CN=system:k3s-supervisor"),
    "controller": ("client-controller", "/CN=system:kube-controller-manager"),
    "scheduler": ("client-scheduler", "/CN=system:kube-scheduler"),
    "api-server": ("client-kube-apiserver", "/O=system:masters/CN=system:apiserver"),
    "cloud-controller": ("client-k3s-cloud-controller", "/CN=k3s-cloud-controller-manager"),
}


def issue(settings):
    tls = settings.tls
    for name, (stem, subject) in CLIENTS.items():
        leaf(tls / stem, tls / "client-ca", subject)
        write(settings.cred / f"{name}.kubeconfig", kubeconfig(settings, stem, "", str))
    leaf(tls / "client-auth-proxy", tls / "request-header-ca", "/CN=system:auth-proxy")
    leaf(tls / "serving-kube-apiserver", tls / "server-ca", "/CN=kube-apiserver", settings.names)
    for name in "server-ca", "client-ca":
        write(tls / f"{name}.nochain.crt", (tls / f"{name}.crt").read_bytes(), 0o644)
    write(tls / "service.current.key", (tls / "service.key").read_bytes())

    data = {f"tls.{suffix}": encoded(tls / f"serving-kube-apiserver.{suffix}") for suffix in ("crt", "key")}
    metadata = {"name": "k3s-serving", "namespace": "kube-system"}
    write(tls / "dynamic-cert.json", json.dumps({"metadata": metadata, "data": data, "type": "kubernetes.io/tls"}))
    write(settings.kubeconfig, kubeconfig(settings, "client-admin", "-data", encoded), settings.kubeconfig_mode)
    # Whoever's it was, k3s replaces the usual kubeconfig. It only logs a failure.
    if settings.kubeconfig != settings.default_kubeconfig:
        with contextlib.suppress(OSError):
            settings.default_kubeconfig.parent.mkdir(parents=True, exist_ok=True)
            link(settings.default_kubeconfig, settings.kubeconfig)


def cache_is_damaged(settings):
    try:
        return not isinstance(json.loads((settings.tls / "dynamic-cert.json").read_bytes()), dict)
    except FileNotFoundError:
        return False
    except ValueError:
        return True


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def kubeconfig(settings, stem, suffix, render):
    cluster = {"server": settings.url, f"certificate-authority{suffix}": render(settings.tls / "server-ca.crt")}
    user = {
        f"client-certificate{suffix}": render(settings.tls / f"{stem}.crt"),
        f"client-key{suffix}": render(settings.tls / f"{stem}.key"),
    }
    return yaml.safe_dump({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "default", "cluster": cluster}],
        "users": [{"name": "default", "user": user}],
        "contexts": [{"name": "default", "context": {"cluster": "default", "user": "default"}}],
        "current-context": "default",
    })
