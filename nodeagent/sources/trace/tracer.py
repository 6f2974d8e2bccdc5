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
from nodeagent.trace.wiring import CannotTrace, Wiring

DEADLINE = 15.0


class Tracer:
    def __init__(self, settings: Settings, board: Board, known_dead: tuple[DeadTunnel, ...] = ()) -> None:
        """`known_dead` is for a process that pings no peers itself."""
        self._known_dead = known_dead
        self._settings = settings
        self._board = board
        self._gate = Gate()
        self._stages: Stages = {}

    async def trace(
        self, request: Request, party: Party = "callers", *, keeping: float = 0.0, is_routine: bool = False
    ) -> Trace:
        """Raises InputError for a source that this node does not have, and TooManyTraces.

        `keeping` is the part of the party's burst to leave for traces that are more urgent. A packet that `is_routine`
        leaves the node, from a pod on a named network. It needs no other pod's port, and those are most of the cost.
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
                    switch = self._board.switch.value
                    own = _port_ids(request.source, switch) if is_routine and switch else None
                    ports = await (lookups.ports_with_ids(own) if own else lookups.ports())
                    wiring = Wiring(kernel.value, ports, settings.node_name)
                    following = Following(vswitchd, lookups, wiring, switch, self._stages, dead)
                    return await (following.every_way if is_asked else following.one_way)(request)
        except Resting as why:
            return telling.untraced(request, str(why), "put_off")
        except (CannotTrace, Unreadable) as why:
            return telling.untraced(request, str(why))
        except TimeoutError:
            return telling.untraced(request, f"it took over {DEADLINE:g} s")


def _port_ids(pod: object, switch: Switch) -> set[str]:
    """On all of its networks."""
    ending = str(pod).replace("/", "_")
    return {port.iface_id for port in switch.interfaces if port.iface_id and port.iface_id.endswith(ending)}
