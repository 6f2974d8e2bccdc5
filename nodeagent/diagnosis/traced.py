"""What the traces add to the findings of the probes."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from nodeagent.checks.outcomes import current
from nodeagent.checks.traces import SUBJECT_TO_POLICY, SYMPTOMS, is_intended
from nodeagent.model.facts import ProbeTrace
from nodeagent.model.report import Observation, Outcome
from nodeagent.model.snapshot import Snapshot


def with_traces(outcome: Outcome, snapshot: Snapshot) -> Outcome:
    """A failed probe says where its packet ends, and is no fault if a policy stops it on purpose."""
    traces = current(snapshot.facts.traces)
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
