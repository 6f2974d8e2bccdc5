"""The latest assessment as Prometheus metrics. What can change while a fault stands is a value, never a label."""

import asyncio
import copy
import os
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, get_args

from prometheus_client import Metric, generate_latest
from prometheus_client.openmetrics import exposition as openmetrics

from nodeagent import __version__
from nodeagent.checks.outcomes import current
from nodeagent.checks.tunnels import by_family, filters_pings, tries_tcp
from nodeagent.diagnosis.history import unseen
from nodeagent.model.facts import OVS_PROCESSES, Facts, PeerProbe, Probe
from nodeagent.model.reasons import Reason
from nodeagent.model.report import SEVERITY_RANK, CheckStatus, Report, Status
from nodeagent.model.snapshot import Assessment
from nodeagent.runbooks import RUNBOOKS

Sample = tuple[dict[str, str], float]

_OPENMETRICS_END = b"# EOF\n"
_MOST_KINDS_OF_TRAFFIC = 16
_MOST_PEERS, _STEADY_PEERS = 10, 3


class MetricsPage:
    """Encoding is most of a scrape's cost, and most families never change, so each keeps its last encoding."""

    def __init__(self) -> None:
        self._encoded: dict[tuple[str, bool], tuple[Metric, bytes]] = {}
        self._verdict: tuple[object, list[Metric]] = None, []

    def render(self, assessment: Assessment, accept: str) -> tuple[bytes, str]:
        """The body and its content type, for a request's Accept header."""
        is_open = "application/openmetrics-text" in accept
        verdict = self._verdict_of(assessment.report)
        families = (*_identity(assessment), *verdict, *_measured(assessment), *_agent())
        body = b"".join(self._encode(family, is_open) for family in families)
        if is_open:
            return body + _OPENMETRICS_END, "application/openmetrics-text; version=1.0.0; charset=utf-8"
        return body, "text/plain; version=0.0.4; charset=utf-8"

    def _verdict_of(self, report: Report) -> list[Metric]:
        """Most of the page's series, which stay as they are while the node does."""
        gist = report.status, report.node_status, report.findings, [(c.name, c.status) for c in report.checks]
        if self._verdict[0] != gist:
            self._verdict = gist, [*_verdict(report), *_findings(report)]
        return self._verdict[1]

    def _encode(self, family: Metric, is_open: bool) -> bytes:
        last = self._encoded.get((family.name, is_open))
        if last is None or last[0] != family:
            is_alike = last and family.type == "gauge" and len(last[0].samples) == len(family.samples)
            text = _patched(*last, family, is_open) if last and is_alike else _encoded(family, is_open)
            last = self._encoded[family.name, is_open] = family, text
        return last[1]


def _encoded(family: Metric, is_open: bool) -> bytes:
    encode = openmetrics.generate_latest if is_open else generate_latest
    return encode(_Family(family)).removesuffix(_OPENMETRICS_END)


def _patched(before: Metric, text: bytes, family: Metric, is_open: bool) -> bytes:
    """A gauge's text ends with a line for each sample. A fault changes a few of the checks' hundreds."""
    changed = {at: new for at, new in enumerate(family.samples, -len(family.samples)) if new != before.samples[at]}
    part = copy.copy(family)
    part.samples = list(changed.values())
    lines = text.splitlines(keepends=True)
    for at, line in zip(reversed(changed), reversed(_encoded(part, is_open).splitlines(keepends=True)), strict=False):
        lines[at] = line
    return b"".join(lines)


class _Family(NamedTuple):
    """The collector of one metric."""

    metric: Metric

    def collect(self) -> list[Metric]:
        return [self.metric]


def _agent() -> Iterator[Metric]:
    yield _gauge("build_info", "The agent's version.", [({"version": __version__}, 1)])
    boot_time = round(time.time() - time.clock_gettime(time.CLOCK_BOOTTIME))
    yield _gauge("node_boot_time_seconds", "When the node booted.", [({}, boot_time)])
    yield _gauge("process_resident_memory_bytes", "The agent's resident memory.", _own(_resident_bytes))
    yield _counter("process_cpu_seconds", "The agent's CPU time.", [({}, time.process_time())])
    yield _gauge(
        "process_open_fds", "The agent's open file descriptors.", _own(lambda: len(os.listdir("/proc/self/fd")))
    )
    yield _gauge("tasks", "The agent's asyncio tasks.", [({}, len(asyncio.all_tasks()))])


def _resident_bytes() -> int:
    with open("/proc/self/statm", "rb") as pages:
        return int(pages.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def _own(measure: Callable[[], int]) -> list[Sample]:
    try:
        return [({}, measure())]
    except OSError:  # measuring takes a descriptor, and the verdict must get out without one
        return []


def assessment_metrics(assessment: Assessment) -> Iterator[Metric]:
    yield from _identity(assessment)
    yield from _verdict(assessment.report)
    yield from _findings(assessment.report)
    yield from _measured(assessment)


def _identity(assessment: Assessment) -> Iterator[Metric]:
    yield _gauge("node_info", "The node that this agent watches.", [({"node": assessment.report.node}, 1)])
    yield _gauge(
        "last_run_timestamp_seconds",
        "When the checks last ran. They run in the background, not at the scrape.",
        [({}, assessment.snapshot.time)],
    )


def _measured(assessment: Assessment) -> Iterator[Metric]:
    yield _gauge(
        "not_tried",
        "1 for each kind of traffic that the status says nothing about.",
        (({"traffic": traffic}, 1) for traffic in assessment.report.not_tried[:_MOST_KINDS_OF_TRAFFIC]),
    )
    yield _gauge(
        "finding_unseen",
        "1 for a finding that may still stand, as its check cannot look.",
        (({"reason": reason}, 1) for reason in unseen(assessment.memory)),
    )
    yield from _probes(assessment.snapshot.facts)
    yield from _host(assessment.snapshot.facts, assessment.memory.restarts)


def _verdict(report: Report) -> Iterator[Metric]:
    def one_of(present: Status) -> list[Sample]:
        return [({"status": status}, status == present) for status in get_args(Status)]

    yield _gauge("status", "1 for the report's status.", one_of(report.status))
    yield _gauge(
        "node_status", "1 for the status with the control plane's faults left out.", one_of(report.node_status)
    )
    diagnosis = report.findings[:1] if report.status in ("warning", "critical") else ()
    yield _gauge("diagnosis_info", "The first cause.", [({"reason": str(cause.reason)}, 1) for cause in diagnosis])
    yield _gauge(
        "check_status",
        "1 for each check's status.",
        (
            ({"check": check.name, "status": status}, status == check.status)
            for check in report.checks
            for status in get_args(CheckStatus)
        ),
    )


def _findings(report: Report) -> Iterator[Metric]:
    standing = {finding.reason: finding for finding in report.findings}
    yield _gauge(
        "finding",
        "1 while the finding is active.",
        (({"reason": str(r), "scope": (standing.get(r) or RUNBOOKS[r]).scope}, r in standing) for r in Reason),
    )
    labelled = [({"reason": str(reason)}, finding) for reason, finding in standing.items()]
    yield _gauge(
        "finding_severity",
        "0 info, 1 warning, 2 critical.",
        ((labels, SEVERITY_RANK[finding.severity]) for labels, finding in labelled),
    )
    yield _gauge(
        "finding_is_cause",
        "1 unless another finding explains this one.",
        ((labels, finding.explained_by is None) for labels, finding in labelled),
    )
    yield _gauge(
        "finding_since_timestamp_seconds",
        "When the finding began.",
        ((labels, finding.since.timestamp()) for labels, finding in labelled),
    )
    yield _gauge(
        "finding_last_seen_timestamp_seconds",
        "The time of the finding's latest evidence.",
        ((labels, finding.last_seen.timestamp()) for labels, finding in labelled),
    )


def _probes(facts: Facts) -> Iterator[Metric]:
    paths = current(facts.api_paths)
    canary = current(facts.canary)
    by_kind: dict[str, Iterable[Probe | None]] = {
        "service_vip": paths.vips if paths else (),
        "api_server": (*paths.backends, paths.direct) if paths else (),
        "management_port": current(facts.routers) or (),
        "local_pod": (*(current(facts.local_pod) or ()), *(canary.reach if canary else ())),
        "pod_service_vip": (canary.vip,) if canary else (),
        "pod_dns": canary.dns if canary else (),
        "next_hop": (hop.probe for hop in way_out.next_hops) if (way_out := current(facts.way_out)) else (),
    }
    # Keyed, because the direct address can also be a backend, and a series may appear only once.
    probes = {(kind, probe.target): probe for kind, group in by_kind.items() for probe in group if probe}
    passed = {key: probe.ok for key, probe in probes.items()} | _tunnel_results(facts)
    if canary and canary.outside:  # a name's address can change at every look
        passed["pod_outside", "any"] = not canary.outside_fails
    yield _gauge(
        "probe_success",
        "1 if the latest probe, with its retry, got an answer.",
        (({"probe": kind, "target": target}, ok) for (kind, target), ok in passed.items()),
    )
    yield _gauge(
        "probe_duration_seconds",
        "How long each phase of the latest probe took.",
        (
            ({"probe": kind, "target": target, "phase": phase}, seconds)
            for (kind, target), probe in probes.items()
            for phase, seconds in probe.seconds.items()
        ),
    )
    yield _gauge("peer_unreachable", "1 for a few peers that fail now, with what fails.", _unreached_peers(facts))
    counts = sorted((facts.probe_counts.value or {}).items())
    yield _counter("probes", "Attempts, retries included.", (({"probe": kind}, n.attempts) for kind, n in counts))
    yield _counter("probe_failures", "Attempts that failed.", (({"probe": kind}, n.failures) for kind, n in counts))


def _tunnel_results(facts: Facts) -> dict[tuple[str, str], bool]:
    """Whether any peer answered. A peer is never a label, as the peers that are asked change in every round."""
    tunnels, results = current(facts.tunnels), {}
    for family, peers in by_family(tunnels).items() if tunnels else ():
        results["tunnel", f"ipv{family}"] = any(peer.answers for peer in peers)
        if not filters_pings(peers):
            results["tunnel_mtu", f"ipv{family}"] = any(peer.full.ok for peer in peers)
        if tries_tcp(peers) or not results["tunnel", f"ipv{family}"]:
            results["tunnel_tcp", f"ipv{family}"] = any(peer.passes_tcp for peer in peers)
    return results


def _unreached_peers(facts: Facts) -> list[Sample]:
    tunnels = current(facts.tunnels)
    if tunnels is None:
        return []
    unreached = list(dict.fromkeys((peer.peer, path) for peer in tunnels.peers if (path := _failing_path(peer))))
    # In a large cluster only the first are asked in every round. The others would make ever new series.
    most = _MOST_PEERS if tunnels.known < _MOST_PEERS else _STEADY_PEERS
    return [({"peer": peer, "path": path}, 1) for peer, path in sorted(unreached[:most])]


def _failing_path(peer: PeerProbe) -> str | None:
    if not peer.answers:
        return "tunnel" if peer.answers_beneath or not peer.underlay else "underlay"
    return "tcp" if peer.drops_tcp else "full_size" if peer.largest else "loss" if peer.loss else None


def _host(facts: Facts, restarts: dict[str, int]) -> Iterator[Metric]:
    if table := current(facts.processes):
        running = [({"process": process.name}, process) for process in table.running]
        names = {process.name for process in table.running}
        known = [name for name in OVS_PROCESSES if table.sees_host or name in names]  # unseen is not down
        yield _gauge("ovs_process_up", "1 while it runs.", (({"process": name}, name in names) for name in known))
        yield _counter(
            "ovs_process_restarts",
            "Restarts that the agent has seen.",
            (({"process": name}, restarts.get(name, 0)) for name in known),
        )
        yield _counter("ovs_process_cpu_seconds", "Its CPU time.", ((labels, p.cpu_seconds) for labels, p in running))
        yield _gauge(
            "ovs_process_resident_memory_bytes",
            "Its resident memory.",
            ((labels, process.resident_bytes) for labels, process in running),
        )
    if (sysctls := current(facts.sysctls)) and sysctls.conntrack_count is not None and sysctls.conntrack_max:
        yield _gauge("conntrack_entries", "Tracked connections.", [({}, sysctls.conntrack_count)])
        yield _gauge("conntrack_entries_limit", "The most that the kernel tracks.", [({}, sysctls.conntrack_max)])


def _gauge(name: str, documentation: str, samples: Iterable[Sample]) -> Metric:
    return _filled(Metric(f"nodeagent_{name}", documentation, "gauge"), "", samples)


def _counter(name: str, documentation: str, samples: Iterable[Sample]) -> Metric:
    return _filled(Metric(f"nodeagent_{name}", documentation, "counter"), "_total", samples)


def _filled(metric: Metric, suffix: str, samples: Iterable[Sample]) -> Metric:
    for labels, value in samples:
        metric.add_sample(metric.name + suffix, labels, float(value))
    return metric
