"""The Open_vSwitch database."""

import time
from typing import Any

from nodeagent.model.facts import OVSDB_SERVER, Daemon, Switch
from nodeagent.ovn.switch import SwitchView, with_arrival_times
from nodeagent.ovn.tables import SWITCH_DATABASE
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.ovs import sockets
from nodeagent.sources.ovs.database import DatabaseSource, Monitor


class SwitchSource(DatabaseSource):
    name = OVSDB_SERVER
    place = sockets.SWITCH_DATABASE
    database = SWITCH_DATABASE

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.ovsdb_server, Monitor(SwitchView(), board.switch, self._timed))
        self._untimed: Switch | None = None

    def post(self, monitor: Monitor[Any]) -> None:
        self.board.ovsdb_server.set(Daemon("answering"), valid_for=self.valid_for)
        super().post(monitor)

    def _timed(self, switch: Switch) -> Switch:
        earlier, is_same, self._untimed = self.board.switch.value, switch is self._untimed, switch
        return earlier if earlier and is_same else with_arrival_times(switch, earlier, time.time())
