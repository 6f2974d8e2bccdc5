"""Scans the node's load balancers when a workstation asks. All callers share the scans, and one allowance."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, cast

from msgspec.structs import replace

from nodeagent.model import annotations, topology
from nodeagent.model.addresses import literal_address
from nodeagent.model.facts import Facts
from nodeagent.model.text import printable
from nodeagent.ovn.audits.frame import Untried
from nodeagent.ovn.scan import Scan, digest_of_flows, scan, service_flows
from nodeagent.ovn.tables import NORTHBOUND
from nodeagent.settings import Settings
from nodeagent.sources.ovs import sockets
from nodeagent.sources.ovs.rpc import Closed, Nonsense, Refused

# A scan is charged by what it reads, since the clock would also count waiting for a CPU. In seconds of a daemon's work.
_FOR_A_SCAN, _FOR_A_ROW, _FOR_A_CHARACTER = 0.03, 50e-6, 0.05e-6
# In any minute. It allows the two scans of one audit with 5,000 load balancers. A first scan is always allowed.
ALLOWANCE, PERIOD = 0.8, 60.0
KEPT_FOR = 30.0
MOST_EXPOSED = 1500  # node ports and external addresses. OVS prints all flows of a bridge in one go
_MAX_DUMP = 2 << 20
_REST_AFTER_TOO_MANY_FLOWS = 3600.0


class TooManyScans(Exception):
    def __init__(self, wait: float) -> None:
        self.wait = wait  # seconds


class Scanner:
    def __init__(self, settings: Settings, clock: Callable[[], float] = time.monotonic) -> None:
        self._settings = settings
        self._clock = clock
        self._task: asyncio.Task[Scan | str] | None = None  # the latest scan, or why there is none
        self._began = 0.0
        self._charges: deque[tuple[float, float]] = deque()  # when each scan ended, and its cost
        self._cost = 0.0  # of the latest
        self._no_flows_until = 0.0

    async def scan(self, facts: Facts, max_age: float) -> Scan:
        """One that began at most so long ago. Raises Untried or TooManyScans."""
        earliest = self._clock() - max_age
        while self._task and not self._task.done() and self._began < earliest:
            await asyncio.wait([self._task])
        if self._task is None or self._began < earliest:
            self._admit()
            self._began, self._task = self._clock(), asyncio.create_task(self._charged_scan(facts))
        if isinstance(found := await asyncio.shield(self._task), str):
            raise Untried(found)
        return found

    def _admit(self) -> None:
        now = self._clock()
        while self._charges and self._charges[0][0] + PERIOD <= now:
            self._charges.popleft()
        if self._charges and sum(cost for _, cost in self._charges) + self._cost > ALLOWANCE:
            raise TooManyScans(self._charges[0][0] + PERIOD - now)

    async def _charged_scan(self, facts: Facts) -> Scan | str:
        self._cost = _FOR_A_SCAN
        try:
            return await self._with_flows(await self._read_northbound(), facts)
        except Untried as why:
            return str(why)
        except (OSError, Closed, Nonsense, Refused) as error:
            return f"the northbound database could not be read: {printable(str(error), 200) or 'no answer'}"
        finally:
            self._charges.append((self._clock(), self._cost))
            asyncio.get_running_loop().call_later(KEPT_FOR, self._forget, self._began)

    def _forget(self, began: float) -> None:
        if self._began == began:
            self._task = None

    async def _read_northbound(self) -> Scan:
        with closing(sockets.NORTHBOUND.connect(self._settings)) as connection:
            reading = scan(self._settings.node_name)
            rows: Any = None
            while True:
                try:
                    query = reading.send(rows)
                except StopIteration as end:
                    return cast("Scan", end.value)
                async with asyncio.timeout(self._patience):
                    rows = await connection.read(NORTHBOUND, query)
                size = sum(len(text) for row in rows.values() for text in getattr(row, "vips", {}).values())
                self._cost += len(rows) * _FOR_A_ROW + size * _FOR_A_CHARACTER

    @property
    def _patience(self) -> float:
        return max(3.0, self._settings.probe_timeout)

    async def _with_flows(self, found: Scan, facts: Facts) -> Scan:
        try:
            found.flows = service_flows(await self._dump(self._bridge(found, facts)))
            found.summary = replace(found.summary, flows_digest=digest_of_flows(found.flows))
        except Untried as why:
            found.summary = replace(found.summary, no_flows=str(why))
        return found

    def _bridge(self, found: Scan, facts: Facts) -> str:
        node, kernel = facts.node.value and facts.node.value.node, facts.kernel.value
        gateway = annotations.gateway(node) if node else None
        if not (gateway and gateway.mode == "shared" and gateway.bridge and gateway.bridge != "br-int" and kernel):
            raise Untried("the agent knows of no gateway bridge in shared mode")
        ranges = topology.service_ranges(kernel)
        vips = (vip for row in found.balancers() for vip in row.vips if vip.place == "router")
        exposed = sum(not any(ip in each for each in ranges) for vip in vips if (ip := literal_address(vip.address)))
        if exposed > MOST_EXPOSED or self._clock() < self._no_flows_until:
            raise Untried("the gateway bridge has too many flows to read without holding up OVS")
        return gateway.bridge

    async def _dump(self, bridge: str) -> str:
        with suppress(OSError, Closed, Refused):
            try:
                with closing(sockets.VSWITCHD.connect(self._settings, _MAX_DUMP)) as connection:
                    async with asyncio.timeout(self._patience):
                        return await connection.dump_flows(bridge)
            except Nonsense:
                self._no_flows_until = self._clock() + _REST_AFTER_TOO_MANY_FLOWS
        raise Untried("ovs-vswitchd did not give the gateway bridge's flows")
