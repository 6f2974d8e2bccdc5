"""A trace with no agent behind it. It runs only the sources that say how the node is wired, so nothing is sent."""

import asyncio

from nodeagent.model.facts import Trace
from nodeagent.settings import Settings
from nodeagent.sources.base import until
from nodeagent.sources.board import Board
from nodeagent.sources.kernel.netlink import NetlinkSource
from nodeagent.sources.ovs.switch import SwitchSource
from nodeagent.sources.trace.daemons import LEAST_PATIENCE
from nodeagent.sources.trace.tracer import Tracer
from nodeagent.trace.dead_tunnels import DeadTunnel
from nodeagent.trace.request import Request


async def trace_once(settings: Settings, request: Request, known_dead: tuple[DeadTunnel, ...]) -> Trace:
    board = Board()
    sources = NetlinkSource(settings, board), SwitchSource(settings, board)
    tasks = [asyncio.create_task(source.run()) for source in sources]
    try:
        await until(lambda: not any(source.busy for source in sources), LEAST_PATIENCE)
        return await Tracer(settings, board, known_dead).trace(request)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=1)
