"""The time that ovnkube writes to the northbound database, and that northd copies to the southbound one."""

from nodeagent.model.facts import OvnDatabase
from nodeagent.ovn.tables import NorthboundGlobal
from nodeagent.ovn.views import Query, View


class HeartbeatView(View[OvnDatabase]):
    def __init__(self, row: type[NorthboundGlobal]) -> None:
        super().__init__()
        self._row = row

    def queries(self) -> tuple[Query, ...]:
        return (Query(self._row),)

    def fact(self) -> OvnDatabase:
        text = next(iter(self.rows(self._row).values()), self._row()).heartbeat or ""
        return OvnDatabase("answering", heartbeat=float(text) if text.isdecimal() and len(text) < 12 else None)
