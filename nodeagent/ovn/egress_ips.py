"""The rows that ovnkube writes for an EgressIP."""

import re

from nodeagent.model.addresses import Address, literal_address
from nodeagent.ovn import names
from nodeagent.ovn.rows import Row, key

REROUTE_PRIORITY = 100
_SOURCE = re.compile(r"ip[46]\.src == ([0-9a-fA-F.:]+)")


class Owned(Row, frozen=True):
    owner_type: str | None = key("external_ids", names.OWNER_TYPE)
    owner_name: str | None = key("external_ids", names.OWNER_NAME)  # OBJECT_NAMESPACE/POD
    old_name: str | None = key("external_ids", "name")  # before 2025 a row names only its object

    @property
    def egress_ip(self) -> str | None:
        """The object's name. None for a row of another feature."""
        return (self.owner_name or "").partition("_")[0] if self.owner_type == "EgressIP" else self.old_name

    @property
    def pod(self) -> str | None:
        """As namespace/name."""
        return (self.owner_name or "").partition("_")[2] or None


class Reroute(Owned, frozen=True):
    """A router's policy. Those of an EgressIP send one pod's packets towards the egress nodes."""

    table = "Logical_Router_Policy"
    priority: int = 0
    match: str = ""
    nexthops: tuple[str, ...] = ()

    @property
    def source(self) -> Address | None:
        """None for any other policy."""
        found = _SOURCE.fullmatch(self.match) if self.priority == REROUTE_PRIORITY and self.egress_ip else None
        return literal_address(found[1]) if found else None


class EgressNat(Owned, frozen=True):
    """Of a gateway router's rows, those of an EgressIP have the node's management port as their `logical_port`."""

    table = "NAT"
    logical_ip: str = ""
    external_ip: str = ""
    logical_port: str = ""

    @property
    def source(self) -> Address | None:
        """None for any other row."""
        return literal_address(self.logical_ip) if self.egress_ip else None
