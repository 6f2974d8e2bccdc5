"""The API's load balancers and the gateway router's NAT, from the node's own northbound database."""

import asyncio
import time
from typing import Any, NamedTuple

from msgspec import Raw
from msgspec.structs import replace

from nodeagent.model.facts import Translations
from nodeagent.model.text import printable
from nodeagent.settings import Settings
from nodeagent.sources.base import until
from nodeagent.sources.board import Board
from nodeagent.sources.ovs import sockets
from nodeagent.sources.ovs.peer import PeerSource
from nodeagent.sources.ovs.rows import Row, Table, apply_updates, changed_map, changed_set
from nodeagent.sources.ovs.rpc import Command, Connection
from nodeagent.sources.trace.daemons import CENTRAL, has_central_databases

DATABASE = "OVN_Northbound"
INTERVALS_IN_A_BEAT = 6  # changes and a death are seen at once
GATHER_CHANGES = 0.05
MAX_BACKENDS = 64


class _Router(NamedTuple):
    nat: tuple[str, ...] = ()
    routes: tuple[str, ...] = ()


def monitored(node: str) -> dict[str, object]:
    """A row is sent if it meets any one of its table's conditions."""
    scopes = ("cluster", *(f"node_{where}_{node}" for where in ("switch", "router", "router+switch")))
    names = [["name", "==", f"Service_default/kubernetes_TCP_{scope}"] for scope in scopes]
    owner = ["external_ids", "includes", ["map", [["k8s.ovn.org/owner", "default/kubernetes"]]]]
    return {
        "Load_Balancer": {"columns": ["vips"], "where": [owner, *names]},
        "Logical_Router": {"columns": ["nat", "static_routes"], "where": [["name", "==", f"GR_{node}"]]},
        "NAT": {"columns": ["logical_ip"], "where": [["type", "!=", "dnat"]]},
        "Logical_Router_Static_Route": {"columns": ["ip_prefix"], "where": [["policy", "==", "src-ip"]]},
    }


def _change_router(router: _Router, row: Row) -> _Router:
    return _Router(changed_set(router.nat, row.nat), changed_set(router.routes, row.static_routes))


class Mirror:
    def __init__(self) -> None:
        self._balancers = Table[dict[str, str]]({}, lambda vips, row: changed_map(vips, row.vips))
        self._routers = Table(_Router(), _change_router)
        self._nat = Table("", lambda before, row: printable(row.logical_ip or before))
        self._routes = Table("", lambda before, row: printable(row.ip_prefix or before))

    def apply(self, updates: Raw) -> None:
        tables: tuple[Table[Any], ...] = self._balancers, self._routers, self._nat, self._routes
        apply_updates(updates, dict(zip(monitored(""), tables, strict=True)))

    def translations(self) -> Translations:
        balancers = {
            (vip, tuple(sorted(filter(None, backends.split(",")))[:MAX_BACKENDS]))
            for vips in self._balancers
            for vip, backends in vips.items()
        }
        found = Translations(tuple(sorted(balancers)))
        if (router := next(iter(self._routers), None)) is None:
            return found
        return replace(
            found,
            snat_sources=tuple(sorted({self._nat.rows[row] for row in router.nat if row in self._nat.rows})),
            rerouted_sources=tuple(
                sorted({self._routes.rows[row] for row in router.routes if row in self._routes.rows})
            ),
        )


class TranslationSource(PeerSource):
    name = "the northbound database"
    place = sockets.NORTHBOUND

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, None, board.translations)
        self.beat = INTERVALS_IN_A_BEAT * settings.interval
        self._mirror = Mirror()
        self._found: Translations | None = None
        self._changed = False
        self._changed_at: float | None = None
        self._endpoints: tuple[str, ...] | None = None
        self._is_central = False
        board.api_service.on_change(self._endpoints_changed)
        board.switch.on_change(self._switch_changed)

    def _switch_changed(self) -> None:
        before, self._is_central = self._is_central, has_central_databases(self.board)
        if before != self._is_central:
            self.wake()

    async def look(self) -> None:
        await until(lambda: self.board.switch.settled, self.settings.probe_timeout)
        if self._is_central:
            self._hang_up()
            self.board.translations.mark_absent(CENTRAL)
        else:
            await super().look()

    async def converse(self, connection: Connection) -> None:
        def take(updates: Raw) -> None:
            self._mirror.apply(updates)
            if not self._changed:
                asyncio.get_running_loop().call_later(GATHER_CHANGES, self._post_changes, connection)
            self._changed = True

        if connection.is_monitoring(DATABASE):
            await connection.ask(Command.ECHO)
        else:
            self._mirror = Mirror()
            await connection.monitor(DATABASE, DATABASE, monitored(self.settings.node_name), take)
        self._post()

    def _endpoints_changed(self) -> None:
        """ovnkube hears of the change when the agent does, and needs a moment to follow it."""
        service = self.board.api_service
        if service.value and service.problem is None:
            before, self._endpoints = self._endpoints, service.value.backends
            if before not in (None, self._endpoints):
                self._changed_at = time.time()
                if self.board.translations.problem is None:
                    self._post()

    def _post_changes(self, connection: Connection) -> None:
        if self._changed and connection.is_monitoring(DATABASE):
            self._post()
        self._changed = False

    def _post(self) -> None:
        before = self._found
        if self._changed or before is None:
            self._found = self._mirror.translations()
        assert self._found
        if before and before.api_balancers != self._found.api_balancers:
            self._changed_at = time.time()
        self._changed = False
        self.board.translations.set(replace(self._found, changed_at=self._changed_at), valid_for=self.valid_for)
