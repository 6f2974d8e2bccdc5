"""An ICMP echo to each primary network's router, through its management port."""

import asyncio
from functools import partial

from nodeagent.model.facts import NetworkPort, Probe
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.probes.ping import ping
from nodeagent.sources.probes.prober import CannotProbe, NotYet, Prober, confirm

INTERVALS_IN_A_BEAT = 2
MAX_IN_A_BEAT = 32  # ports. More take turns, after those that failed


class NetworkRouterSource(Prober[tuple[Probe, ...]]):
    """It posts only the failures, without their timings, so that the fact rests while nothing changes."""

    holds_up_reports = False
    woken_by_findings = False

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.silent_routers)
        self._failures: dict[str, list[Probe]] = {}  # by port, in the order of asking
        board.host_networks.on_change(self.wake)

    async def measure(self) -> tuple[Probe, ...]:
        host = self.board.host_networks
        if host.value is None:
            raise CannotProbe("the networks' management ports are not known") if host.settled else NotYet
        ports = {port.name: port for port in host.value.ports if port.routers}
        self.period = self.settings.interval * INTERVALS_IN_A_BEAT * (1 if ports else 30)
        last = {name: failures for name, failures in self._failures.items() if name in ports}
        failed = [name for name, failures in last.items() if failures][: MAX_IN_A_BEAT // 2]
        due = list(dict.fromkeys((*failed, *(name for name in ports if name not in last), *last)))[:MAX_IN_A_BEAT]
        results = await asyncio.gather(*(self._ask(ports[name]) for name in due))
        self._failures = {name: last[name] for name in last if name not in due} | dict(zip(due, results, strict=True))
        return tuple(probe for name in sorted(self._failures) for probe in self._failures[name])

    async def _ask(self, port: NetworkPort) -> list[Probe]:
        # In older kernels, a ping socket that is bound to a member of a VRF hears no reply.
        device = port.vrf.name if port.vrf else port.name

        async def ask(router: str) -> Probe:
            once = partial(ping, router, self.settings.probe_timeout, device)
            return await confirm(await once(), lambda probe: not probe.ok, lambda _: once())

        probes = await asyncio.gather(*map(ask, port.routers[:2]))
        return [Probe(each.target, each.failed_phase, each.detail, port.name) for each in probes if not each.ok]
