"""Finds credentials, and the API's address, in the places where a node keeps them."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from nodeagent.kube.credentials import Credentials, read_file, read_token
from nodeagent.kube.errors import BadCredentials
from nodeagent.kube.kubeconfig import load_kubeconfig
from nodeagent.kube.server import Server
from nodeagent.model.addresses import join_host_port
from nodeagent.settings import Settings, under_root

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
KUBELET_KUBECONFIGS = (
    "/var/lib/kubelet/kubeconfig",  # OpenShift
    "/var/lib/microshift/resources/kubelet/kubeconfig",
    "/etc/kubernetes/kubelet.conf",  # kubeadm
    "/etc/kubernetes/kubeconfig",  # what OpenShift's kubelet bootstraps with
)
API_URL_FILE = "/etc/kubernetes/apiserver-url.env"
_API_URL_VARIABLE = re.compile(r"KUBERNETES_SERVICE_(HOST|PORT)=['\"]?([^'\"\s]+)")

Loader = Callable[[], Credentials]


def find_credentials(host_root: Path, kubeconfig: Path | None) -> list[Loader]:
    """A loader for each set of credentials that is there now, best first. A given kubeconfig has no rivals."""
    if kubeconfig:
        return [partial(_load_for_node, [kubeconfig])]
    loaders: list[Loader] = []
    if listed := kubeconfigs_in_environment():
        loaders.append(partial(_load_for_node, listed))
    if os.path.exists(SERVICE_ACCOUNT / "token"):
        loaders.append(load_service_account)
    return loaders + kubelet_kubeconfigs(host_root)


def kubelet_kubeconfigs(host_root: Path) -> list[Loader]:
    present = (path for path in KUBELET_KUBECONFIGS if os.path.isfile(under_root(host_root, path)))
    return [partial(_load_for_node, [Path(path)], host_root) for path in present]


def kubeconfigs_in_environment() -> list[Path]:
    return [Path(path) for path in os.environ.get("KUBECONFIG", "").split(os.pathsep) if os.path.isfile(path)]


def has_credentials(settings: Settings) -> bool:
    return bool(find_credentials(settings.host_root, settings.kubeconfig))


def certificate_node_name(host_root: Path, kubeconfig: Path | None) -> str | None:
    """The node's name as the kubelet's certificate has it."""
    loaders = find_credentials(host_root, None)
    if kubeconfig:
        loaders = find_credentials(host_root, kubeconfig) + loaders
    return _first_node_name(loaders)


def kubelet_node_name(host_root: Path) -> str | None:
    """By this machine's own kubelet alone. A kubeconfig that a user gives can be a copy from anywhere."""
    return _first_node_name(kubelet_kubeconfigs(host_root))


def _first_node_name(loaders: list[Loader]) -> str | None:
    for load in loaders:
        with suppress(BadCredentials, ValueError):
            if name := load().node_name():
                return name
    return None


def server_in_url_file(path: Path) -> Server | None:
    try:
        values = dict(_API_URL_VARIABLE.findall(read_file(path).decode(errors="replace")))
        return Server.parse(join_host_port(values["HOST"].strip("[]"), int(values["PORT"])))
    except (BadCredentials, KeyError, ValueError):
        return None


def _load_for_node(paths: list[Path], root: Path = Path("/")) -> Credentials:
    credentials = load_kubeconfig(paths, root)
    if credentials.plugin:
        raise BadCredentials(
            f"{credentials.origin} needs an exec plugin, and the agent runs no programs: "
            "use a token or a client certificate"
        )
    return credentials


def load_service_account() -> Credentials:
    return Credentials(
        origin="the pod's service account",
        authority=read_file(SERVICE_ACCOUNT / "ca.crt"),
        token=read_token(SERVICE_ACCOUNT / "token"),
    )
