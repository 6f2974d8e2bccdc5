"""What the traces add to the findings of the probes."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from nodeagent.checks.canary import FROM_PODS
from nodeagent.checks.outcomes import current
from nodeagent.checks.traces import SUBJECT_TO_POLICY, SYMPTOMS, is_intended
from nodeagent.model.facts import ProbeTrace
from nodeagent.model.report import Observation, Outcome
from nodeagent.model.snapshot import Snapshot

_UNANSWERED = ("connect", "echo")


def with_traces(outcome: Outcome, snapshot: Snapshot) -> Outcome:
    """A failed probe says where its packet ends, and is no fault if a policy stops it on purpose."""
    traces = current(snapshot.facts.traces)
    if snapshot.facts.traces.absent and outcome.status == "failing":
        return _without_traces(outcome, snapshot)
    if not traces or outcome.status != "failing":
        return outcome
    observations = tuple(_judged(outcome.observations, traces))
    if observations != outcome.observations and all(observation.severity == "info" for observation in observations):
        why = (
            "a policy blocks the probe"
            if observations
            else "the probe failed, and only a trace can tell whether by a policy"
        )
        return replace(outcome, status="skipped" if observations else "unknown", detail=why, observations=observations)
    return replace(outcome, observations=observations)


def _without_traces(outcome: Outcome, snapshot: Snapshot) -> Outcome:
    """A policy would block every node's canary, so the node is blamed only once another's gets through."""
    found, passing = outcome.observations[0], current(snapshot.facts.passes_elsewhere) or ()
    if found.scope or not any(SYMPTOMS[name] is found.reason for name in _lost(snapshot).difference(passing)):
        return outcome
    why = "a policy may block the canary: this install cannot trace, and no other node's canary is known to get through"
    doubt = replace(found, severity="info", summary=f"{found.summary} But {why}.", may_be_ours=True)
    return Outcome("unknown", why, (doubt,), (FROM_PODS,))


def _lost(snapshot: Snapshot) -> set[str]:
    """The canary's probes that end as a policy would end them, in silence, while the host's own pass."""
    canary, paths = current(snapshot.facts.canary), current(snapshot.facts.api_paths)
    if canary is None or paths is None or not any(probe.ok for probe in paths.vips):
        return set()
    sent = {"pod_service_vip": [canary.vip], "pod_dns": canary.dns, "pod_outside": canary.outside}
    return {name for name, probes in sent.items() if any(each and each.failed_phase in _UNANSWERED for each in probes)}


def _judged(observations: Iterable[Observation], traces: tuple[ProbeTrace, ...]) -> Iterator[Observation]:
    is_dropping = any(entry.trace and entry.trace.flow and not entry.trace.policy for entry in traces)
    for observation in observations:
        own = [entry for entry in traces if _is_of(entry, observation)]
        # Until its packet is traced, so that a policy never raises an alarm. OVS can need a long rest before that.
        waiting = (e for e in own if e.trace is None or (e.trace.ending == "put_off" and not is_dropping))
        if any(entry.probe in SUBJECT_TO_POLICY for entry in waiting):
            continue
        if trace := next((entry.trace for entry in own if entry.trace), None):
            evidence = observation.evidence | {"trace": f"{trace.summary} {trace.unseen}".rstrip()}
            severity = "info" if all(map(is_intended, own)) else observation.severity
            observation = replace(observation, severity=severity, evidence=evidence)
        yield observation


def _is_of(entry: ProbeTrace, observation: Observation) -> bool:
    packets = observation.about.packets
    is_same_packet = not packets or entry.address in packets
    return not entry.probe.endswith("stand_in") and SYMPTOMS[entry.probe] is observation.reason and is_same_packet
