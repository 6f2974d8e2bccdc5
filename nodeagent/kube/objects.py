"""What all API objects share. A field that is not declared is skipped as it is decoded, and costs no memory."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Generic, TypeVar
from urllib.parse import quote

import msgspec

from nodeagent.model.annotations import LEGACY_SUBNET, PREFIX
from nodeagent.model.facts import Node

_LABEL_PREFIXES = (
    "node-role.kubernetes.io/",
    "kubernetes.io/os",
    "node.openshift.io/os_id",
    "node.kubernetes.io/instance-type",
    "topology.kubernetes.io/zone",
)
_LABEL_NAMES = ("dpu", "dpu-host")

Time = Annotated[datetime, msgspec.Meta(tz=True)]


class Wire(msgspec.Struct, frozen=True, rename="camel", gc=False):
    """Base of everything that is decoded from the API."""


class Metadata(Wire, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: Time | None = None

    @property
    def created_at(self) -> float:
        return self.creation_timestamp.timestamp() if self.creation_timestamp else 0.0


class Object(Wire, frozen=True):
    metadata: Metadata


class NodeMetadata(Metadata, frozen=True):
    annotations: dict[str, str] = {}
    labels: dict[str, str] = {}


class NodeObject(Object, frozen=True):
    metadata: NodeMetadata

    def digest(self) -> Node:
        annotations, labels = self.metadata.annotations.items(), self.metadata.labels.items()
        return Node(
            uid=self.metadata.uid,
            created_at=self.metadata.created_at,
            resource_version=self.metadata.resource_version,
            annotations={key: text for key, text in annotations if key.startswith(PREFIX) or key == LEGACY_SUBNET},
            labels={key: text for key, text in labels if _is_relevant_label(key)},
        )


def _is_relevant_label(key: str) -> bool:
    return key.startswith(_LABEL_PREFIXES) or key.rpartition("/")[2] in _LABEL_NAMES


ObjectT = TypeVar("ObjectT", bound=Object)


@dataclass(frozen=True)
class Query(Generic[ObjectT]):
    """Some objects of the core API group, and the type to decode them as."""

    resource: str
    decode_as: type[ObjectT]
    namespace: str | None = None
    name: str | None = None
    fields: str | None = None
    labels: str | None = None
    metadata_only: bool = False
    from_cache: bool = False  # a list may lag, but does not make etcd read every object of the kind
    page_size: int | None = None

    @property
    def path(self) -> str:
        scope = f"/namespaces/{quote(self.namespace, safe='')}" if self.namespace else ""
        return f"/api/v1{scope}/{self.resource}"

    @property
    def selectors(self) -> dict[str, str]:
        fields = f"metadata.name={self.name}" if self.name else self.fields
        return {key: text for key, text in (("fieldSelector", fields), ("labelSelector", self.labels)) if text}

    def accept(self, kind: str) -> str:
        partial = f"application/json;as={kind};g=meta.k8s.io;v=v1," if self.metadata_only else ""
        return f"{partial}application/json"

    def __str__(self) -> str:
        name = f"/{self.name}" if self.name else ""
        return f"{self.resource}{name} in {self.namespace}" if self.namespace else f"{self.resource}{name}"
