"""Follows the logs of OVS, ovn-controller, OVN's databases and ovnkube."""

from contextlib import suppress

from nodeagent.logs.writers import OVN_DATABASE, OVNKUBE
from nodeagent.model.facts import OVN_CONTROLLER, OVSDB_SERVER, VSWITCHD
from nodeagent.settings import Settings
from nodeagent.sources.base import Source
from nodeagent.sources.board import Board
from nodeagent.sources.logs.digests import DaemonDigest
from nodeagent.sources.logs.ovnkube import OvnkubeDigest
from nodeagent.sources.logs.places import places
from nodeagent.sources.logs.source import ControllerLogSource, LogSource


def log_sources(settings: Settings, board: Board) -> list[Source]:
    return [
        LogSource(settings, board, board.vswitchd_log, DaemonDigest(VSWITCHD, settings)),
        LogSource(settings, board, board.ovsdb_log, DaemonDigest(OVSDB_SERVER, settings)),
        ControllerLogSource(settings, board, board.ovn_controller_log, DaemonDigest(OVN_CONTROLLER, settings)),
        # It is chatty, and nothing in it is urgent to the second, so a look every interval is enough.
        LogSource(settings, board, board.ovnkube_log, OvnkubeDigest(OVNKUBE, settings), prompt=False),
        LogSource(settings, board, board.northbound_log, DaemonDigest(OVN_DATABASE, settings), name="nb"),
        LogSource(settings, board, board.southbound_log, DaemonDigest(OVN_DATABASE, settings), name="sb"),
    ]


def has_log(writer: str, settings: Settings) -> bool:
    """A folder that may not be read is no sign: it could be empty."""
    for place in places(writer, settings):
        with suppress(OSError):
            if place.current_file():
                return True
    return False
