"""A node's verdict, and how it is read from its agent's metrics."""

import math
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from typing import get_args

from msgspec import Struct
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from nodeagent.fleet.failures import NOT_AN_AGENT, SILENT
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Status, moment
from nodeagent.model.text import duration, listed, printable

STALE_AFTER = 120.0
MAX_SAMPLES = 1000
_MAX_NAME = 64
_MAX_NODE_NAME = 253
_MOST_LISTED = 16  # kinds of traffic, and peers
_MAX_LINE = 1000
_LATEST_TIME = 2**33
_WANTED = tuple(
    f"nodeagent_{name}".encode()
    for name in (
        "status",
        "node_status",
        "node_info",
        "diagnosis_info",
        "last_run_timestamp_seconds",
        "finding_severity",
        "finding_since_timestamp_seconds",
        "probe_success",
        "check_status",
        "not_tried",
        "peer_unreachable",
    )
)


class UnreachedPeer(Struct, frozen=True):
    peer: str
    path: str  # such as underlay or tunnel


class Verdict(Struct, frozen=True, kw_only=True):
    """Reasons are plain text, as a newer agent may know more of them."""

    node: str
    status: Status
    reason: str | None = None  # the diagnosis
    since: datetime | None = None
    findings: tuple[str, ...] = ()  # every warning or worse, the diagnosis too
    reaches_vip: bool | None = None
    problem: str | None = None  # why the agent's word is missing, in words that many nodes can share
    detail: str | None = None
    node_status: Status | None = None  # the node's own part in it, without the control plane's faults
    # None: not tried, as by an earlier release or without a canary.
    reaches_api: bool | None = None  # at any address
    pods_reach_vip: bool | None = None
    pods_reach_dns: bool | None = None
    reaches_peers: bool | None = None
    reaches_peers_at_full_size: bool | None = None
    not_tried: tuple[str, ...] | None = ()  # kinds of traffic. None: the agent is too old to say
    unreached_peers: tuple[UnreachedPeer, ...] = ()  # a sample: an agent asks only some peers in a round
    silent: bool = False  # no answer came, which a broken network would explain
    peers_say: str | None = None  # of a silent node
    pods_reach_outside: bool | None = None


def no_verdict(node: str, problem: str, detail: str | None = None) -> Verdict:
    return Verdict(
        node=node, status="unknown", problem=problem, detail=detail and printable(detail), silent=problem == SILENT
    )


def read_verdict(node: str, metrics: bytes, agent_time: float) -> Verdict:
    samples = _samples(metrics)

    def labels(metric: str, label: str) -> list[str]:
        return [sample.labels.get(label, "") for sample in samples[metric] if sample.value >= 1]

    def passes(enough: Callable[[list[bool]], bool], *probes: str) -> bool | None:
        results = [sample.value == 1 for sample in samples["probe_success"] if sample.labels.get("probe") in probes]
        return enough(results) if results else None

    def vip_passes(passed: bool | None, reason: Reason) -> bool | None:
        """A request that the VIP led to a stalled server fails, and the agent then blames only that server."""
        found = labels("finding_severity", "reason")
        return True if passed is False and Reason.APIServerBackendDown in found and reason not in found else passed

    def pods_pass(enough: Callable[[list[bool]], bool], probe: str, reason: Reason) -> bool | None:
        """A failure that a policy intends is only `info`, and leaves the pods' way untried."""
        is_intended = any(s.labels.get("reason") == reason and s.value == 0 for s in samples["finding_severity"])
        return None if is_intended else passes(enough, probe)

    statuses: list[Status] = [status for status in get_args(Status) if status in labels("status", "status")]
    if len(statuses) != 1 or not samples["last_run_timestamp_seconds"]:
        return no_verdict(node, NOT_AN_AGENT)
    if (names := labels("node_info", "node")) != [node]:
        return no_verdict(node, "the agent speaks for another node", f"it calls its node {listed(names)}")
    if abs(age := agent_time - samples["last_run_timestamp_seconds"][0].value) > STALE_AFTER:
        return no_verdict(node, "the agent has stopped checking", f"its last run was {duration(abs(age))} ago")
    reason = next(iter(labels("diagnosis_info", "reason")), None)
    since = [s.value for s in samples["finding_since_timestamp_seconds"] if s.labels.get("reason") == reason]
    blind = [s.labels.get("check") for s in samples["check_status"] if s.value and s.labels.get("status") == "unknown"]
    untried = tuple(printable(traffic, _MAX_NAME) for traffic in labels("not_tried", "traffic")[:_MOST_LISTED])
    unreached = zip(labels("peer_unreachable", "peer"), labels("peer_unreachable", "path"), strict=True)
    return Verdict(
        node=node,
        status=statuses[0],
        reason=reason and printable(reason, _MAX_NAME),
        since=moment(since[0]) if since and 0 < since[0] < _LATEST_TIME else None,
        findings=tuple(printable(name, _MAX_NAME) for name in labels("finding_severity", "reason")),
        reaches_vip=vip_passes(passes(all, "service_vip"), Reason.ServiceVIPUnreachable),
        problem="the agent cannot tell" if statuses == ["unknown"] else None,
        detail=printable(f"these checks could not run: {listed(blind, 6)}") if blind else None,
        node_status=next((status for status in get_args(Status) if labels("node_status", "status") == [status]), None),
        reaches_api=passes(any, "service_vip", "api_server"),
        pods_reach_vip=vip_passes(
            pods_pass(all, "pod_service_vip", Reason.PodCannotReachVIP), Reason.PodCannotReachVIP
        ),
        pods_reach_dns=pods_pass(any, "pod_dns", Reason.ClusterDNSUnreachable),
        pods_reach_outside=pods_pass(any, "pod_outside", Reason.OutsideUnreachable),
        reaches_peers=passes(all, "tunnel"),
        reaches_peers_at_full_size=passes(all, "tunnel_mtu"),
        not_tried=untried if b"# TYPE nodeagent_not_tried " in metrics else None,
        unreached_peers=tuple(
            UnreachedPeer(printable(peer, _MAX_NODE_NAME), printable(path, _MAX_NAME)) for peer, path in unreached
        )[: 2 * _MOST_LISTED],
    )


def _samples(metrics: bytes) -> dict[str, list[Sample]]:
    """Nothing, if they are malformed. Most of a page is zeros and other metrics, which are not worth parsing."""
    lines = [line for line in metrics.splitlines() if line.startswith(_WANTED) and len(line) < _MAX_LINE]
    lines = [line for line in lines if b"_check_status" not in line or b'"unknown"} 1' in line][:MAX_SAMPLES]
    samples: dict[str, list[Sample]] = defaultdict(list)
    try:
        for family in text_string_to_metric_families(b"\n".join(lines).decode()):
            for sample in family.samples:
                if math.isfinite(sample.value):
                    samples[sample.name.removeprefix("nodeagent_")].append(sample)
    except (ValueError, IndexError, OverflowError):
        samples.clear()
    return samples
