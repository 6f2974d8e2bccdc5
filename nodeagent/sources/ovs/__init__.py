"""What Open vSwitch and OVN say over their sockets."""

from contextlib import suppress

from nodeagent.settings import Settings
from nodeagent.sources.base import Source
from nodeagent.sources.board import Board
from nodeagent.sources.ovs import sockets
from nodeagent.sources.ovs.audits import AuditSource
from nodeagent.sources.ovs.control import ControllerSource, VswitchdSource
from nodeagent.sources.ovs.switch import SwitchSource
from nodeagent.sources.ovs.zone import NorthboundSource, NorthdSource, SouthboundSource


def ovs_sources(settings: Settings, board: Board) -> list[Source]:
    north, south = NorthboundSource(settings, board), SouthboundSource(settings, board)
    daemons = [source(settings, board) for source in (VswitchdSource, SwitchSource, ControllerSource)]
    return [*daemons, north, south, NorthdSource(settings, board), AuditSource(settings, board, north, south)]


def has_ovs_socket(settings: Settings) -> bool:
    for folder in {*sockets.ovs_folders(settings), *sockets.ovn_folders(settings)}:
        with suppress(OSError):
            if sockets.find(folder, sockets.ANY):
                return True
    return False
