"""A must-gather's API objects, as the daemon's types with the few fields more that an archive needs."""

from collections.abc import Collection, Iterator
from typing import Any, TypeVar

import msgspec

from nodeagent.archive.objects import objects_in
from nodeagent.inspection.collected import Member
from nodeagent.kube.objects import Metadata, Object, Time, Wire
from nodeagent.kube.pods import PodObject
from nodeagent.kube.queries import EndpointsObject, OwnNode, ServiceObject
from nodeagent.model.text import counted
from nodeagent.ovn.comparison.egress import Pod
from nodeagent.ovn.services import Service

T = TypeVar("T")


class _Condition(Wire, frozen=True):
    type: str
    status: str
    last_heartbeat_time: Time | None = None


class _NodeStatus(Wire, frozen=True):
    conditions: tuple[_Condition, ...] = ()


class NodeState(Object, frozen=True):
    status: _NodeStatus = _NodeStatus()

    @property
    def is_silent(self) -> bool:
        """Its kubelet has stopped reporting, so the API's word on its pods is old."""
        return any((each.type, each.status) == ("Ready", "Unknown") for each in self.status.conditions)

    @property
    def heard_at(self) -> float:
        times = (condition.last_heartbeat_time for condition in self.status.conditions)
        return max((time.timestamp() for time in times if time), default=0.0)


class _Container(Wire, frozen=True):
    name: str = ""


class _PodSpec(Wire, frozen=True):
    node_name: str = ""
    containers: tuple[_Container, ...] = ()


class Placement(Wire, frozen=True):
    metadata: Metadata
    spec: _PodSpec = _PodSpec()

    @property
    def revision(self) -> int:
        version = self.metadata.resource_version
        return int(version) if version.isdecimal() and len(version) < 20 else 0

    @property
    def has_own_database(self) -> bool:
        return any(container.name == "sbdb" for container in self.spec.containers)


class _NetworkType(Wire, frozen=True):
    network_type: str = ""


class NetworkConfig(Object, frozen=True):
    spec: _NetworkType = _NetworkType()
    status: _NetworkType = _NetworkType()


class _Edit(Wire, frozen=True):
    time: Time | None = None


class _EditedMetadata(Metadata, frozen=True):
    managed_fields: tuple[_Edit, ...] = ()


class Edited(Wire, frozen=True):
    metadata: _EditedMetadata

    @property
    def changed_at(self) -> float:
        return max((edit.time.timestamp() for edit in self.metadata.managed_fields if edit.time), default=0.0)

    @property
    def created_or_changed_at(self) -> float:
        """A dump may leave `managedFields` out."""
        return max(self.changed_at, self.metadata.created_at)


def endpoints_in(member: Member) -> Iterator[tuple[EndpointsObject, Edited]]:
    return dated_in(member, EndpointsObject)


def dated_in(member: Member, kind: type[T]) -> Iterator[tuple[T, Edited]]:
    return _forms(member, kind, Edited)


def services_in(member: Member) -> Iterator[tuple[Service, ServiceObject, Edited]]:
    return _forms(member, Service, ServiceObject, Edited)


def nodes_in(member: Member) -> Iterator[tuple[OwnNode, NodeState]]:
    return _forms(member, OwnNode, NodeState)


def pods_in(member: Member) -> Iterator[tuple[PodObject, Placement, Pod]]:
    return _forms(member, PodObject, Placement, Pod)


def all_in(member: Member, kind: type[T], *, reasons: Collection[str] = ()) -> Iterator[T]:
    return (item for (item,) in _forms(member, kind, reasons=reasons))


def _forms(member: Member, *kinds: type[Any], reasons: Collection[str] = ()) -> Iterator[Any]:
    """Each object in each of these forms. Raises ValueError at the end if any lacked one."""
    seen, errors, first_error = 0, 0, ""
    for item in objects_in(member.path, member.content, reasons):
        seen += 1
        if reasons and isinstance(item, dict) and str(item.get("reason")) not in reasons:
            continue
        try:
            yield tuple(msgspec.convert(item, kind) for kind in kinds)
        except msgspec.ValidationError as error:
            errors, first_error = errors + 1, first_error or str(error)
    if errors:
        raise ValueError(f"{errors} of its {counted(seen, 'object')} made no sense: {first_error}")
    if not member.is_whole():
        raise ValueError("it is cut short")
