"""Traces one packet. It asks OVS what it would do, and sends nothing."""

import asyncio
from contextlib import closing

from nodeagent.model.facts import OVSDB_SERVER, VSWITCHD, Switch, Trace
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.trace.daemons import Resting, Vswitchd
from nodeagent.sources.trace.following import Following, Stages
from nodeagent.sources.trace.gate import Gate, Party
from nodeagent.sources.trace.lookups import Lookups
from nodeagent.trace import telling
from nodeagent.trace.dead_tunnels import DeadTunnel, dead_tunnels
from nodeagent.trace.reader import Unreadable
from nodeagent.trace.request import Request
from nodeagent.trace.wiring import CannotTrace, Port, Wiring

DEADLINE = 15.0


class _Routine:
    """Reading every pod's port is most of a trace's cost. A packet that leaves as before needs only a few."""

    def __init__(self, switch: Switch | None) -> None:
        self.switch = switch
        self.ports: list[Port] = []
        self.passed: dict[Request, str] = {}  # each with its summary

    def note(self, request: Request, trace: Trace, ports: list[Port]) -> None:
        if trace.verdict == "delivered" or trace.ending == "next_hop":
            self.passed[request] = trace.summary
            sources = {None, *(each.source for each in self.passed)}
            self.ports = [port for port in ports if port.pod in sources]


class Tracer:
    def __init__(self, settings: Settings, board: Board, known_dead: tuple[DeadTunnel, ...] = ()) -> None:
        """`known_dead` is for a process that pings no peers itself."""
        self._known_dead = known_dead
        self._settings = settings
        self._board = board
        self._gate = Gate()
        self._stages: Stages = {}
        self._routine = _Routine(None)

    async def trace(
        self, request: Request, party: Party = "callers", *, keeping: float = 0.0, is_routine: bool = False
    ) -> Trace:
        """Raises InputError for a source that this node does not have, and TooManyTraces.

        `keeping` is the part of the party's burst to leave for traces that are more urgent.
        """
        settings, gate = self._settings, self._gate
        kernel, is_asked = self._board.kernel, party == "callers"
        # A probe's trace is to say what OVS has to do with its failure, so it does not go by the probes.
        dead = (*self._known_dead, *dead_tunnels(self._board.tunnels.fact())) if is_asked else ()
        try:
            async with asyncio.timeout(DEADLINE), gate.one_at_a_time:
                gate.admit(party, (VSWITCHD, OVSDB_SERVER), keeping=keeping)
                vswitchd, lookups = Vswitchd(settings, gate, party), Lookups(settings, self._board, gate, party)
                with closing(vswitchd), closing(lookups):
                    if kernel.value is None:
                        raise CannotTrace(f"the node's interfaces are not known: {kernel.problem}")
                    switch, known = self._board.switch.value, kernel.value

                    async def follow(ports: list[Port]) -> Trace:
                        wiring = Wiring(known, ports, settings.node_name)
                        following = Following(vswitchd, lookups, wiring, switch, self._stages, dead)
                        return await (following.every_way if is_asked else following.one_way)(request)

                    if not is_routine:
                        return await follow(await lookups.ports())
                    if self._routine.switch != switch:
                        self._routine = _Routine(switch)
                    if summary := self._routine.passed.pop(request, None):
                        trace = await follow(self._routine.ports)
                        if trace.summary == summary:
                            self._routine.passed[request] = summary
                            return trace
                    trace = await follow(ports := await lookups.ports())
                    self._routine.note(request, trace, ports)
                    return trace
        except Resting as why:
            return telling.untraced(request, str(why), "put_off")
        except (CannotTrace, Unreadable) as why:
            return telling.untraced(request, str(why))
        except TimeoutError:
            return telling.untraced(request, f"it took over {DEADLINE:g} s")
