"""What the API objects that OVN is compared with have in common."""

from collections.abc import Mapping

from msgspec import Struct


class Wire(Struct, frozen=True, rename="camel", gc=False):
    pass


class Metadata(Wire, frozen=True):
    name: str = ""
    namespace: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    resource_version: str = ""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class Namespace(Wire, frozen=True):
    metadata: Metadata


class _Requirement(Wire, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] | None = None

    def is_met(self, labels: Mapping[str, str]) -> bool:
        is_in, exists = labels.get(self.key) in (self.values or ()), self.key in labels
        return {"In": is_in, "NotIn": not is_in, "Exists": exists, "DoesNotExist": not exists}.get(self.operator, False)


class Selector(Wire, frozen=True):
    match_labels: dict[str, str] | None = None
    match_expressions: tuple[_Requirement, ...] | None = None

    def selects(self, labels: Mapping[str, str]) -> bool:
        has_labels = (self.match_labels or {}).items() <= labels.items()
        return has_labels and all(each.is_met(labels) for each in self.match_expressions or ())
