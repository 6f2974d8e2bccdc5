"""UDP flows that began earlier. Conntrack keeps each on its first backend for as long as it sends."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.model.addresses import Address, address, join_host_port, split_host_port
from nodeagent.model.facts import Trace
from nodeagent.model.facts.traces import Advice
from nodeagent.model.text import counted, listed
from nodeagent.trace import branches
from nodeagent.trace.reader import Unreadable

MAX_GONE_BACKENDS = 4

_ANY_ENTRY = re.compile(r"\w+,orig=\(src=")
_REST_OF_ENTRY = r"sport=([0-9]{1,5}),dport=%d\),reply=\(src=([0-9a-f.:]+),dst=[0-9a-f.:]+,sport=([0-9]{1,5}),"


class Flows(NamedTuple):
    """Those of one source to one VIP, as the load balancer sees them."""

    appctl: str  # the command that runs ovs-appctl on this node
    zone: int
    source: Address
    vip: Address
    port: int

    @property
    def target(self) -> str:
        return join_host_port(self.vip, self.port)

    @property
    def _start_of_entry(self) -> str:
        return f"udp,orig=(src={self.source},dst={self.vip},"

    def by_backend(self, dump: str) -> dict[str, list[int]]:
        """Their source ports. Raises Unreadable."""
        if dump and not _ANY_ENTRY.match(dump):
            raise Unreadable("OVS's list of connections is not in a known form")
        found = defaultdict(list)
        for entry in re.finditer(re.escape(self._start_of_entry) + _REST_OF_ENTRY % self.port, dump):
            try:
                backend = join_host_port(address(entry[2]), int(entry[3]))
                split_host_port(backend)
            except ValueError:
                raise Unreadable("a connection has no backend's address") from None
            found[backend].append(int(entry[1]))
        return {backend: sorted(ports) for backend, ports in sorted(found.items())}

    def listing(self, text: str) -> Advice:
        dump = f"{self.appctl} dpctl/dump-conntrack zone={self.zone}"
        return Advice(text, f"{dump} | grep -F '{self._start_of_entry}'")

    def deletion(self, backend: str, ports: Sequence[int]) -> Advice:
        """It names the backend too, so it spares a flow that has found a new one meanwhile."""
        ip, (host, port) = "nw" if self.vip.version == 4 else "ipv6", split_host_port(backend)
        sent = f"ct_{ip}_src={self.source},ct_{ip}_dst={self.vip},ct_nw_proto=17,ct_tp_dst={self.port}"
        sent += f",ct_tp_src={ports[0]}" * (len(ports) == 1)
        flush = f"{self.appctl} dpctl/flush-conntrack zone={self.zone}"
        which = "that one conntrack entry" if len(ports) == 1 else f"those {len(ports)} conntrack entries"
        text = f"Delete {which} for {backend}, so that the next packet gets a new backend. Then trace again."
        return Advice(text, f"{flush} {sent} ct_{ip}_src={host},ct_tp_src={port}", disruptive=True)


def with_unchecked(way: Trace, flows: Flows, why: str) -> Trace:
    text = "List them. Each should have a backend as its reply's source. OVS installs no flow while it lists."
    return branches.noted(way, f"Standing UDP flows were not checked: {why}.", advice=[flows.listing(text)])


def with_checked(way: Trace, count: int) -> Trace:
    return branches.noted(way, f"Conntrack has {counted(count, 'standing UDP flow')} from this source to this address.")


def stale_ways(new: Trace, flows: Flows, gone: Mapping[str, Sequence[int]]) -> list[Trace]:
    """A way for each backend that is gone. `new` is any that a new flow takes."""
    confirm = flows.listing("Confirm it. A pod that is shutting down rightly keeps its flows while it still serves.")
    ways = []
    for backend, ports in list(gone.items())[:MAX_GONE_BACKENDS]:
        which = f"source port{'s' * (len(ports) > 1)} {listed(ports)}"
        steps = new.steps[0], f"Conntrack zone {flows.zone} sends {which} to {backend}, past the load balancer"
        way = Trace(new.source, new.destination, new.protocol, "dropped", "stale_flow", "", steps)
        words = f"still goes from {which} to the backend {backend}, which is gone."
        if backend == flows.target:
            words = f"stays untranslated from {which}, which was in use before OVN had the load balancer."
        way = branches.reworded(way, words)
        way = branches.noted(way, advice=[confirm, flows.deletion(backend, ports)])
        ways.append(replace(way, network=new.network, backend=backend))
    return ways
