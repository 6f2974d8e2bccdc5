"""Looks for standing UDP flows that lead to a backend that is gone, if conntrack's table is small enough to ask."""

from nodeagent.model.facts import Trace
from nodeagent.model.text import listed
from nodeagent.runbooks.programs import as_it_runs, platform_by_bridge
from nodeagent.sources.kernel.sysctls import read_sysctl
from nodeagent.sources.trace.daemons import Vswitchd
from nodeagent.sources.trace.lookups import Lookups
from nodeagent.trace import standing
from nodeagent.trace.datapath import KERNEL_DATAPATH
from nodeagent.trace.reader import Unreadable
from nodeagent.trace.telling import Story
from nodeagent.trace.wiring import CannotTrace

# OVS cannot be asked for less than a zone, nor for a zone's size, so one zone may have every entry. The kernel also
# walks all its hash buckets. docs/contributing/traces.md has the costs that these limits come from.
MAX_ENTRIES = 10_000
MAX_BUCKETS = 1 << 20


async def with_standing_flows(
    ways: list[Trace], story: Story, vswitchd: Vswitchd, lookups: Lookups, *, is_by_the_host: bool
) -> list[Trace]:
    """`ways` are those of a new flow, and `story` is the first of them."""
    balanced = story.journey.balanced
    if story.request.protocol != "udp" or balanced is None:
        return ways
    appctl = as_it_runs("ovs-appctl ", platform_by_bridge(story.wiring.kernel)).rstrip()
    zone, (source, vip, _, port) = balanced
    flows = standing.Flows(appctl, zone, source, vip, port)
    try:
        if is_by_the_host:
            raise CannotTrace("the host's NAT gives other sources' flows the same address")
        found = flows.by_backend(await _dump(vswitchd, zone))
        gone = {backend: ports for backend, ports in found.items() if all(way.backend != backend for way in ways)}
        if gone:
            # Not every backend was followed, and the DNS pod of another node is sound though no new flow goes there.
            try:
                backends = await lookups.udp_backends(flows.target)
            except CannotTrace as why:
                raise CannotTrace(f"some lead to {listed(gone)}, which may or may not be gone, and {why}") from None
            gone = {backend: ports for backend, ports in gone.items() if backend not in backends}
    except (CannotTrace, Unreadable) as why:
        return [standing.with_unchecked(way, flows, str(why)) for way in ways]
    count = sum(map(len, found.values()))
    return [*(standing.with_checked(way, count) for way in ways), *standing.stale_ways(ways[0], flows, gone)]


async def _dump(vswitchd: Vswitchd, zone: int) -> str:
    if not vswitchd.has_time_left:
        raise CannotTrace("traces have had their share of OVS's time for the moment")
    entries = _kernel_entries() if vswitchd.datapath == KERNEL_DATAPATH else await vswitchd.count_connections()
    if entries > MAX_ENTRIES:
        raise CannotTrace(f"conntrack has {entries:,} entries, and over {MAX_ENTRIES:,} could hold OVS up too long")
    return await vswitchd.connections(zone, entries)


def _kernel_entries() -> int:
    try:
        entries, buckets = (read_sysctl(f"netfilter/nf_conntrack_{name}") for name in ("count", "buckets"))
    except OSError:
        entries = buckets = None
    if entries is None or buckets is None:
        raise CannotTrace("the size of the kernel's conntrack table cannot be read")
    if buckets > MAX_BUCKETS:
        raise CannotTrace(f"conntrack has {buckets:,} buckets, and over {MAX_BUCKETS:,} could hold OVS up too long")
    return entries
