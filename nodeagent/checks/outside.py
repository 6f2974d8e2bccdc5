"""Whether pods reach the targets outside the cluster that the canary was given."""

from msgspec.structs import replace

from nodeagent.checks.canary import about_the_canary, canary_evidence, need_canary
from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.outcomes import NotApplicable, failing
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Observation, Outcome
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import listed

TO_THE_OUTSIDE = "traffic to the outside"


@check(Layer.PROBES, Reason.OutsideUnreachable)
def pod_outside(snapshot: Snapshot) -> Outcome:
    """A connection from the canary pod to its `--outside-target`, and from the host if every target fails."""
    seen = need_canary(snapshot)
    if not seen.outside_targets:
        raise NotApplicable("the canary has no --outside-target")
    if passed := next((probe for probe in seen.outside if probe.ok), None):
        return Outcome("ok", f"{passed.target} from the canary pod: {passed.detail}")
    if len(seen.outside) < seen.outside_targets:
        return Outcome("skipped", "the canary cannot resolve an --outside-target", not_tried=(TO_THE_OUTSIDE,))
    reached = {probe.target for probe in seen.outside_from_host if probe.ok}
    probe = min(seen.outside, key=lambda each: each.target not in reached)
    failure = f"Pods on this node cannot reach {listed(each.target for each in seen.outside)}: {probe.detail}."
    evidence = canary_evidence(seen, probe) | {"from_the_host": "it answers" if reached else "no answer"}
    summary = f"{failure} The host reaches {probe.target}."
    found = Observation(Reason.OutsideUnreachable, "critical", summary, evidence, about=about_the_canary(seen, [probe]))
    if reached:
        return failing(found)
    # One node cannot tell a target that is down from a way that only it has lost. `fleet` and the alerts can.
    summary = f"{failure} Nor can the host, so it may be down for all nodes."
    return failing(replace(found, severity="warning", summary=summary, scope="control-plane"))
