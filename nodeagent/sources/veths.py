"""Counts the pods' veths that are in no OVS bridge."""

import asyncio
import re

from nodeagent.settings import Settings
from nodeagent.sources.base import PollingSource
from nodeagent.sources.board import Board
from nodeagent.sources.kernel.proc_net import link_names

# Leaks build up over weeks, and the kernel walks every link to answer.
INTERVALS_IN_A_BEAT, INTERVALS_WHILE_THERE_ARE_NONE = 12, 60
# The start of a sandbox's ID, with a suffix on further networks.
_POD_VETH = re.compile(r"[0-9a-f]{12}[0-9a-f_]{3}")


class VethSource(PollingSource):
    holds_up_reports = False

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.unplugged_veths)
        self.period = INTERVALS_IN_A_BEAT * settings.interval
        self._switch_problem: str | None = board.switch.problem
        board.switch.on_change(self._switch_changed)

    def _switch_changed(self) -> None:
        before, self._switch_problem = self._switch_problem, self.board.switch.problem
        if self._switch_problem != before:
            self.wake()

    async def look(self) -> None:
        slot, switch = self.board.unplugged_veths, self.board.switch
        if switch.problem or switch.value is None:
            if switch.settled:
                slot.fail(f"the ports of OVS are not known: {switch.problem}")
            return
        before = switch.value
        veths = await asyncio.to_thread(_pod_veths)
        # A port that came or went meanwhile is in one of the two.
        ports = {port.name for port in (*before.interfaces, *(switch.value or before).interfaces)}
        unplugged = len(veths - ports)
        self.period = self.settings.interval * (INTERVALS_IN_A_BEAT if unplugged else INTERVALS_WHILE_THERE_ARE_NONE)
        slot.set(unplugged, valid_for=self.valid_for)


def _pod_veths() -> set[str]:
    return set(filter(_POD_VETH.fullmatch, link_names()))
