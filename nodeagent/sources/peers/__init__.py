"""The other nodes: who they are, and whether the tunnels to them work."""

from collections.abc import Callable

from nodeagent.kube.client import Client
from nodeagent.settings import Settings
from nodeagent.sources.base import Source
from nodeagent.sources.board import Board
from nodeagent.sources.peers.nodes import PeerNodes
from nodeagent.sources.peers.tunnels import TunnelSource


def peer_sources(settings: Settings, board: Board, current_client: Callable[[], Client | None]) -> list[Source]:
    return [TunnelSource(settings, board, PeerNodes(settings.node_name, current_client))]
