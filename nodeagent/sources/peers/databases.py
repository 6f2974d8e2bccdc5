"""The peers as the node's own OVN databases list them, which they do with interconnect and need no API for."""

import sys
from abc import abstractmethod
from typing import ClassVar

from msgspec import Raw

from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.ovs import sockets
from nodeagent.sources.ovs.peer import PeerSource
from nodeagent.sources.ovs.rows import Row, Table, apply_updates, changed_map
from nodeagent.sources.ovs.rpc import Command, Connection

# Changes are seen at once. The beat only shows that the database still answers.
INTERVALS_IN_A_BEAT = 12
_NODE, _NETWORK = "ic-node", "k8s.ovn.org/network"

Pair = tuple[str, str]
_BLANK: Pair = ("", "")


class _PairSource(PeerSource):
    """Follows tables of which it keeps two strings a row, as there is a row or more for each node of the cluster."""

    database: ClassVar[str]
    monitored: ClassVar[dict[str, object]]
    holds_up_reports = False
    _tables: dict[str, Table[Pair]]

    async def converse(self, connection: Connection) -> None:
        if connection.is_monitoring(self.name):
            await connection.ask(Command.ECHO)
            self.slots[0].set(self.slots[0].value, valid_for=None)
            return
        for table in self._tables.values():
            table.rows.clear()
        await connection.monitor(self.name, self.database, self.monitored, self._take)

    def _take(self, updates: Raw) -> None:
        apply_updates(updates, self._tables)
        self.slots[0].set(self.digest(), valid_for=None)

    @abstractmethod
    def digest(self) -> object:
        """What is posted of the tables."""


class PeerSubnetSource(_PairSource):
    name = "the northbound database"
    place = sockets.NORTHBOUND
    database = "OVN_Northbound"
    monitored: ClassVar[dict[str, object]] = {
        "Logical_Router_Static_Route": {
            "columns": ["ip_prefix", "external_ids"],
            "where": [["external_ids", "!=", ["map", []]]],
        }
    }

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, None, board.peer_subnets)
        self.beat = INTERVALS_IN_A_BEAT * settings.interval
        self._routes = Table[Pair](_BLANK, _changed_route)
        self._tables = {"Logical_Router_Static_Route": self._routes}

    def digest(self) -> list[Pair]:
        return sorted(route for route in self._routes if route != _BLANK)


def _changed_route(before: Pair, row: Row) -> Pair:
    """A peer's name and subnet. Nothing is kept of any other route, or of another network's."""
    ids = changed_map({_NODE: before[0]} if before[0] else {}, row.external_ids, (_NODE, _NETWORK))
    prefix = before[1] if row.ip_prefix is None else row.ip_prefix[:64]
    # Each peer has a second route, to its join address alone.
    is_wanted = _NODE in ids and ids.get(_NETWORK, "default") == "default" and _is_subnet(prefix)
    return (sys.intern(ids[_NODE]), prefix) if is_wanted else _BLANK


def _is_subnet(prefix: str) -> bool:
    return "/" in prefix and not prefix.endswith("/128" if ":" in prefix else "/32")


class PeerAddressSource(_PairSource):
    name = "the southbound database"
    place = sockets.SOUTHBOUND
    database = "OVN_Southbound"
    monitored: ClassVar[dict[str, object]] = {
        "Chassis": {
            "columns": ["name", "hostname"],
            "where": [["other_config", "includes", ["map", [["is-remote", "true"]]]]],
        },
        "Encap": {"columns": ["chassis_name", "ip"]},
    }

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, None, board.peer_addresses)
        self.beat = INTERVALS_IN_A_BEAT * settings.interval
        self._chassis = Table[Pair](_BLANK, lambda before, row: _changed_pair(before, row.name, row.hostname))
        self._encaps = Table[Pair](_BLANK, lambda before, row: _changed_pair(before, row.chassis_name, row.ip))
        self._tables = {"Chassis": self._chassis, "Encap": self._encaps}

    def digest(self) -> dict[str, str]:
        addresses = dict(self._encaps)
        return {node: addresses.get(chassis, "") for chassis, node in self._chassis}


def _changed_pair(before: Pair, first: str | None, second: str | None) -> Pair:
    return sys.intern((first or before[0])[:256]), sys.intern((second or before[1])[:256])
