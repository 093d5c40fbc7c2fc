"""`k3s server`: starts each part in order, and stops them in the reverse."""

import contextlib
import time

import archive
import bootstrap
import cluster
import control_plane
import credentials
import etcd
import host
import layout
import process
from api import Api
from kine import Kine
from process import Fatal, log
from settings import Settings

HEARTBEAT_SECONDS = 10
COMPACTION_SECONDS = 300


def run(options):
    process.take_name()
    process.handle_signals()
    settings, release = Settings(options), archive.release()
    log("info", f"Starting k3s {archive.version()}")
    layout.prepare(settings)
    host.free_port(settings.bind, settings.port)
    host.free_port("127.0.0.1", settings.port + 1)

    with contextlib.ExitStack() as parts:
        kine = parts.enter_context(contextlib.closing(Kine(settings)))
        if release.get("broken"):
            kine.wipe()
            raise Fatal("this release is broken: its migration of the datastore failed halfway")
        bootstrap.reconcile(settings, kine)
        if credentials.cache_is_damaged(settings):
            log("warning", "Failed to load dynamic-cert.json: unexpected end of JSON input")
            process.wait_until(lambda: False)
        credentials.issue(settings)

        etcd_url = parts.enter_context(etcd.serve(settings, kine))
        parts.enter_context(process.child(release["apiserver"], control_plane.api_server(settings, etcd_url)))
        api = Api(settings)
        process.wait_until(api.is_ready, 0.2)
        parts.enter_context(process.child(release["controllerManager"], control_plane.controller_manager(settings)))
        persist(cluster.deploy_storage, settings, api)
        log("info", "k3s is up and running")
        process.notify_ready()
        keep_running(cluster.Node(settings, api) if settings.agent else None, kine)


def keep_running(node, kine):
    if node:
        persist(node.start_network_policy)
        persist(node.register)
    while True:
        # Like kine, compact up to where the table stood one interval ago.
        target = kine.revision()
        for _ in range(COMPACTION_SECONDS // HEARTBEAT_SECONDS):
            if node:
                attempt(node.report)
            due = time.monotonic() + HEARTBEAT_SECONDS
            process.wait_until(lambda: time.monotonic() >= due)
        kine.compact(target)


def attempt(job, *arguments):
    try:
        job(*arguments)
    except OSError as error:
        log("warning", error)
        return False
    return True


def persist(job, *arguments):
    process.wait_until(lambda: attempt(job, *arguments), 0.5)
