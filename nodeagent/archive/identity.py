"""What a must-gather or a sosreport says of itself: when it was collected, and whose logs it has."""

import io
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Annotated

from msgspec import Meta, Struct, convert, field

from nodeagent.archive.layouts import MUST_GATHER_TIMES, SOSREPORT_TIMES, collection_times
from nodeagent.archive.limits import PastLimit
from nodeagent.archive.obfuscation import has_stand_in
from nodeagent.archive.objects import objects_in

LINKS = "sos_commands/networking/ip_-d_address"
HOSTNAME = "sos_commands/(?:host|general)/hostname"
_POD = r"namespaces/([^/]+)/pods/([^/]+)/\2\.yaml"
ABOUT_ITSELF = re.compile("|".join((_POD, MUST_GATHER_TIMES, *SOSREPORT_TIMES, HOSTNAME, LINKS)))

_POD_ADDRESSES = re.compile(r"^ {2,4}(?:hostIP|k8s\.ovn\.org/pod-networks): .*", re.MULTILINE)


class _ContainerStatus(Struct, rename="camel"):
    name: str = ""
    restart_count: int = 0


class _Status(Struct, rename="camel"):
    container_statuses: list[_ContainerStatus] | None = None
    init_container_statuses: list[_ContainerStatus] | None = None


class _Spec(Struct, rename="camel"):
    node_name: Annotated[str, Meta(pattern=r"^[\w.-]{0,253}\Z")] = ""


class _Pod(Struct):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


class Archive:
    def __init__(self) -> None:
        self.times: list[float] = []  # of its collection, earliest first
        self.is_obfuscated = False
        self.host = ""  # of a sosreport
        self.nodes_of_pods: dict[tuple[str, str], str] = {}
        self.restarts: dict[tuple[str, str, str], int] = {}  # by namespace, pod and container

    def read(self, name: str, text: str) -> None:
        """One of the files in ABOUT_ITSELF."""
        if pod := re.fullmatch(_POD, name):
            self.is_obfuscated |= any(map(has_stand_in, _POD_ADDRESSES.findall(text)))
            with suppress(ValueError, PastLimit):  # its logs are still read, without its node
                for item in objects_in(name, io.BytesIO(text.encode())):
                    self._note_pod(pod[1], pod[2], convert(item, _Pod))
        elif name == LINKS:
            self.is_obfuscated |= has_stand_in(text)
        elif re.fullmatch(HOSTNAME, name):
            self.host = text.strip().lower()[:253]
        else:
            self.times = sorted(self.times + collection_times(text))

    def _note_pod(self, namespace: str, name: str, pod: _Pod) -> None:
        if pod.spec.node_name:
            self.nodes_of_pods[namespace, name] = pod.spec.node_name
        for each in (*(pod.status.container_statuses or ()), *(pod.status.init_container_statuses or ())):
            if each.restart_count:
                self.restarts[namespace, name, each.name] = each.restart_count

    def node_of(self, namespace: str, pod: str, host: str) -> str:
        """Of a pod's log, or of a host's lines in a journal."""
        return self.host or self.nodes_of_pods.get((namespace, pod), host)


def as_text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def matching_name(host: str, names: Collection[str]) -> str | None:
    """A host and its Node often differ in case, or in whether they have the domain."""
    if host in names:
        return host
    dotted = f"{host.lower()}."
    alike = [name for name in names if dotted.startswith(own := f"{name.lower()}.") or own.startswith(dotted)]
    return host.lower() if host.lower() in alike else alike[0] if len(alike) == 1 else None
