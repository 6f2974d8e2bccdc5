"""The options that the node's commands share."""

import os
import socket
import sys
from pathlib import Path
from typing import Any

import click

from nodeagent.cli.options import DURATION, TARGET, F, option
from nodeagent.errors import InputError
from nodeagent.model.snapshot import NameOrigin
from nodeagent.settings import Settings

PATH = click.Path(path_type=Path, readable=False)

_NODE_NAME = option("--node-name", help="Default: NODE_NAME, the name in the kubelet's certificate, the host name.")
_HOST_ROOT = option(
    "--host-root",
    type=click.Path(path_type=Path, exists=True, file_okay=False),
    default="/",
    help="Where the host's files are mounted.",
)
_OVS_RUN_DIR = option("--ovs-run-dir", type=PATH, help="Open vSwitch's sockets. Default: the usual places.")
_OVN_RUN_DIR = option("--ovn-run-dir", type=PATH, help="OVN's sockets. Default: the usual places.")
_OPTIONS = (
    _NODE_NAME,
    option("--kubeconfig", type=PATH, help="Default: KUBECONFIG, the pod's service account, the kubelet's."),
    option("--api-server", metavar="URL", help="The API's own address. Default: the one that the node knows."),
    option(
        "--service-vip",
        "service_vips",
        type=TARGET,
        multiple=True,
        help="Repeatable. Default: the kubernetes Service's, else by the kernel's routes, else 172.30.0.1:443.",
    ),
    _HOST_ROOT,
    option("--ovs-log", type=PATH, help="ovs-vswitchd's log. Default: the usual places."),
    _OVS_RUN_DIR,
    _OVN_RUN_DIR,
    option("--interval", type=DURATION, default="5s", help="Between probes."),
    option("--probe-timeout", type=DURATION, default="1s", help="For each attempt."),
    option("--log-window", type=DURATION, default="10m", help="How long a log line or an event counts."),
    option("--pod-grace", type=DURATION, default="2m", help="How long a pod may wait for its network."),
    option("--canary-namespace", default=Settings.canary_namespace, help="Where the canary's pods run."),
    option("--state-dir", type=PATH, default="/var/lib/nodeagent", help="Where `run` keeps what it has seen."),
)


def node_options(command: F) -> F:
    for add in reversed(_OPTIONS):
        command = add(command)
    return command


def socket_options(command: F) -> F:
    """For a command that needs only OVS and OVN."""
    return _NODE_NAME(_HOST_ROOT(_OVS_RUN_DIR(_OVN_RUN_DIR(command))))


def node_settings(*, node_name: str | None, one_shot: bool, **options: Any) -> Settings:
    if sys.platform != "linux":
        raise InputError("this command runs only on a Linux node; here, give --node NAME to ask that node's agent")
    name, origin = _node_name(node_name, options["host_root"], options["kubeconfig"])
    return Settings(node_name=name, name_origin=origin, one_shot=one_shot, **options)


def _node_name(given: str | None, host_root: Path, kubeconfig: Path | None) -> tuple[str, NameOrigin]:
    from nodeagent.kube.discovery import certificate_node_name  # `diagnose --from` has no use for it

    if name := (given or os.environ.get("NODE_NAME", "")).strip():
        return name.lower(), "given"
    if certified := certificate_node_name(host_root, kubeconfig):
        return certified, "certificate"
    return socket.gethostname().lower(), "hostname"  # as the kubelet spells it
