"""The kernel's tables of connections and neighbours. A full one does harm only while the kernel drops packets."""

from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.layout import failing_probes
from nodeagent.checks.outcomes import CannotLook, NotApplicable, current, failing, need, verdict
from nodeagent.checks.subjects import about_families
from nodeagent.model.facts import Count, Sysctls
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation, Outcome, Severity
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import counted

NEARLY_FULL, FULL = 0.9, 0.99


def is_nearly_full(sysctls: Sysctls) -> bool:
    return bool(sysctls.conntrack_max and (sysctls.conntrack_count or 0) >= sysctls.conntrack_max * NEARLY_FULL)


@check(Layer.HOST, Reason.ConntrackFull)
def conntrack(snapshot: Snapshot) -> Outcome:
    """How full the connection tracking table is, and whether the kernel drops packets for that."""
    sysctls, drops = need(snapshot.facts.sysctls), current(snapshot.facts.drops)
    count, most = sysctls.conntrack_count, sysctls.conntrack_max
    if count is None or not most:
        raise NotApplicable("the kernel tracks no connections, or sets no limit")
    if not is_nearly_full(sysctls):
        return Outcome("ok", f"{count} of {most} entries")
    is_full, dropped = count >= most * FULL, drops.conntrack if drops else None
    evidence: Evidence = {"entries": count, "limit": most}
    if dropped is None:  # some kernels are built without the counter
        does_harm, remark = is_full and _traffic_fails(snapshot), ""
    elif dropped.recent is None:
        does_harm, remark = is_full and dropped.total > 0, f" Packets dropped for that since the boot: {dropped.total}."
    elif dropped.recent:
        does_harm, remark = True, " The kernel is dropping new connections."
        evidence["dropped"] = dropped.recent
    else:
        does_harm, remark = False, " So far the kernel drops no packet for that."
    summary = f"The connection tracking table is {'full' if is_full else 'nearly full'}: {count} of {most} entries."
    return failing(Observation(Reason.ConntrackFull, _severity(does_harm), summary + remark, evidence))


@check(Layer.HOST, Reason.NeighbourTableFull)
def neighbour_tables(snapshot: Snapshot) -> Outcome:
    """The kernel's count of overflows of its ARP table and its IPv6 neighbour table."""
    drops = need(snapshot.facts.drops)
    tables = {version: count for version, count in ((4, drops.ipv4_neighbours), (6, drops.ipv6_neighbours)) if count}
    if not tables:
        raise CannotLook("the kernel's counters for them are missing")
    detail = f"{counted(sum(count.total for count in tables.values()), 'overflow')} since the boot"
    return verdict(detail, *(_overflow(snapshot, version, count) for version, count in tables.items()))


def _overflow(snapshot: Snapshot, version: int, count: Count) -> Observation | None:
    table = "ARP table" if version == 4 else "IPv6 neighbour table"
    evidence: Evidence = {"overflows": count.recent or count.total, "setting": f"net.ipv{version}.neigh.default"}
    if count.recent:
        summary = f"The kernel's {table} is full, so it drops packets to any address that is not in it already."
        severity = _severity(_traffic_fails(snapshot))
    elif count.recent is None and count.total:
        summary = f"The kernel's {table} has overflowed {counted(count.total, 'time')} since the boot. It may still."
        severity = "info"
    else:
        return None
    return Observation(Reason.NeighbourTableFull, severity, summary, evidence, about=about_families(version))


def _traffic_fails(snapshot: Snapshot) -> bool:
    """Beside a full table, one silent peer or API server is more likely its victim than a fault of its own."""
    paths, tunnels = current(snapshot.facts.api_paths), current(snapshot.facts.tunnels)
    canary = current(snapshot.facts.canary)
    probes = (*(paths.all if paths else ()), *((*canary.reach, canary.vip, *canary.dns) if canary else ()))
    has_silent_peer = tunnels is not None and not all(peer.answers for peer in tunnels.peers)
    return bool(failing_probes(snapshot)) or has_silent_peer or any(probe and not probe.ok for probe in probes)


def _severity(does_harm: bool) -> Severity:
    return "critical" if does_harm else "warning"
