"""The few objects of the API that one trace is about, read with the user's own rights."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Struct, field

from nodeagent.errors import InputError
from nodeagent.kube.client import MAX_OBJECT, Client
from nodeagent.kube.errors import ApiError, Forbidden, NotFound, Refusal
from nodeagent.model.addresses import Address, without_prefix
from nodeagent.model.annotations import PREFIX
from nodeagent.model.text import listed, printable
from nodeagent.ovn.names import networks_of
from nodeagent.ovn.objects import Metadata, Namespace
from nodeagent.ovn.services import MIRRORED_SLICE_LABEL, SLICE_LABEL, EndpointSlice, Service, ServicePort
from nodeagent.trace.policies import NetworkPolicy
from nodeagent.trace.request import PodName, ServiceName

T = TypeVar("T")


class _List(Struct, Generic[T]):
    items: list[T] | None = None


class _Attachment(Struct):
    ip_addresses: tuple[str, ...] = ()
    role: str = ""


class _ContainerPort(Struct, rename="camel"):
    container_port: int
    name: str = ""


class _Container(Struct):
    ports: tuple[_ContainerPort, ...] = ()


class _PodSpec(Struct, rename="camel"):
    node_name: str = ""
    host_network: bool = False
    containers: tuple[_Container, ...] = ()


class _PodStatus(Struct):
    phase: str = ""
    addresses: tuple[dict[str, str], ...] = field(default=(), name="podIPs")


class Pod(Struct):
    metadata: Metadata
    spec: _PodSpec
    status: _PodStatus = field(default_factory=_PodStatus)

    def attachments(self) -> dict[str, _Attachment]:
        with suppress(KeyError, ValueError):
            return msgspec.json.decode(self.metadata.annotations[f"{PREFIX}pod-networks"], type=dict[str, _Attachment])
        return {}

    @property
    def primary_attachment(self) -> str | None:
        """None on the default network."""
        return next((key for key, one in self.attachments().items() if one.role == "primary" and "/" in key), None)

    def addresses(self, network: str = "") -> list[Address]:
        """On its primary network, or a named one. Its status has only those of the default network."""
        texts = [each.get("ip", "") for each in self.status.addresses]
        if (wanted := network or self.primary_attachment) not in (None, "default"):
            texts = [
                text
                for key, one in self.attachments().items()
                if wanted in (key, key.partition("/")[2], *networks_of(key))
                for text in one.ip_addresses
            ]
        return list(filter(None, map(without_prefix, texts)))

    def port(self, text: str) -> int:
        named = (port.container_port for each in self.spec.containers for port in each.ports if port.name == text)
        number = int(text) if text.isdecimal() else next(named, 0)
        if not 0 < number < 1 << 16:
            raise InputError(f"pod {self.metadata.key} has no port {text}")
        return number


class ServiceEnd(NamedTuple):
    service: Service
    port: ServicePort


def service_port(service: Service, text: str, *, udp: bool) -> ServicePort:
    """Where TCP and UDP share a number it is TCP, unless `udp`."""
    ports = [port for port in service.spec.ports if not text or text in (port.name, str(port.port))]
    for protocol in ("UDP",) if udp else ("TCP", "UDP"):
        if len(fitting := [port for port in ports if port.protocol == protocol]) == 1:
            return fitting[0]
        if fitting:
            break
    known = listed([f"{port.port}/{port.protocol}" for port in service.spec.ports]) or "none"
    raise InputError(f"name one of the TCP or UDP ports of Service {service.metadata.key}. It has: {known}")


class Objects:
    """Each raises ApiError."""

    def __init__(self, api: Client) -> None:
        self._api = api

    async def pod(self, name: PodName) -> Pod:
        return await self._one(name, "pods", Pod, f"pod {name}")

    async def service(self, name: ServiceName) -> Service:
        return await self._one(name, "services", Service, f"Service {name.namespace}/{name.name}")

    async def service_at(self, ip: Address, port: int, protocol: str) -> ServiceEnd | None:
        """By its first cluster address, which an API server before Kubernetes 1.31 cannot select by."""
        try:
            services = await self._list("/api/v1/services", Service, fieldSelector=f"spec.clusterIP={ip}")
        except Forbidden:
            raise
        except Refusal:
            return None
        wanted = port, protocol.upper()
        return next((ServiceEnd(s, p) for s in services for p in s.spec.ports if (p.port, p.protocol) == wanted), None)

    async def slices(self, service: Service, *, mirrored: bool) -> Sequence[EndpointSlice]:
        path = f"/apis/discovery.k8s.io/v1/namespaces/{_part(service.metadata.namespace)}/endpointslices"
        for label in (MIRRORED_SLICE_LABEL, SLICE_LABEL) if mirrored else (SLICE_LABEL,):
            if found := await self._list(path, EndpointSlice, labelSelector=f"{label}={service.metadata.name}"):
                return found
        return ()

    async def policies(self, namespace: str) -> Sequence[NetworkPolicy]:
        path = f"/apis/networking.k8s.io/v1/namespaces/{_part(namespace)}/networkpolicies"
        return await self._list(path, NetworkPolicy)

    async def namespace_labels(self, name: str) -> dict[str, str]:
        return (await self._read(f"/api/v1/namespaces/{_part(name)}", Namespace)).metadata.labels

    async def _one(self, name: PodName | ServiceName, resource: str, kind: type[T], words: str) -> T:
        try:
            return await self._read(f"/api/v1/namespaces/{_part(name.namespace)}/{resource}/{_part(name.name)}", kind)
        except NotFound:
            raise NotFound(f"there is no {words}") from None

    async def _list(self, path: str, kind: type[T], **selectors: str) -> list[T]:
        return (await self._read(path, _List[kind], **selectors)).items or []  # type: ignore[valid-type]

    async def _read(self, path: str, kind: type[T], **parameters: str) -> T:
        try:
            reply = await self._api.relay(path, parameters, {}, MAX_OBJECT, lambda _: False)
            return msgspec.json.decode(reply.body, type=kind)
        except Forbidden as error:
            raise Forbidden(str(error), "A trace takes this release's ClusterRole nodeagent-reader.") from None
        except (ValueError, RecursionError) as error:
            raise ApiError(f"the API's answer makes no sense: {printable(str(error), 200)}") from None


def _part(name: str) -> str:
    return quote(name, safe="")
