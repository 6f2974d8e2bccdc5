"""What every check of an audit shares: when its differences count, and how they are told."""

from collections.abc import Sequence

from nodeagent.checks.layout import require_host_networking, require_ovs
from nodeagent.checks.outcomes import CannotLook, NotApplicable, NotTried, need, verdict
from nodeagent.checks.ovnkube import ovnkube_state
from nodeagent.model.facts import NOT_READ
from nodeagent.model.facts.audits import Audited, Difference
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation, Outcome, Severity, Subject
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import counted, listed
from nodeagent.ovn.audits.frame import Audit
from nodeagent.ovn.names import DEFAULT_NETWORK
from nodeagent.ovn.switch import has_central_databases


def judge_audit(snapshot: Snapshot, audit: Audit, noun: str, tries: str, *reasons: Reason) -> Outcome:
    """`noun` is what the audit counts. `tries` and `reasons` are those of its check."""
    audited = _need_audit(snapshot, audit)
    if audited.differences or audited.waiting:
        state = ovnkube_state(snapshot)
        if state and state.is_planned:
            raise CannotLook(f"ovnkube {state.words}, and has yet to put its records right")
    groups: dict[tuple[str, str], list[Difference]] = {}
    for difference in audited.differences:
        if difference.reason in reasons:  # else it is another release's
            groups.setdefault((difference.reason, difference.network), []).append(difference)
    found = [observation_of(group, len(audited.differences) + audited.more) for group in groups.values()]
    left_out = listed(f"network {network}: {why}" for network, why in audited.untried.items())
    standing = {reason for reason in reasons if reason in snapshot.memory.standing}
    if not found and standing and (left_out or standing.intersection(audited.waiting)):
        raise CannotLook(left_out or "a difference is still there, and has yet to last a minute")
    if left_out and not audited.compared and not found:
        raise NotTried(left_out)
    detail = f"{counted(audited.compared, noun)} compared"
    detail += "; a difference is too new to count" * bool(audited.waiting) + f"; not on {left_out}" * bool(left_out)
    outcome = verdict(detail, *found)
    return Outcome(outcome.status, outcome.detail, outcome.observations, (tries,) if left_out else ())


def _need_audit(snapshot: Snapshot, audit: Audit) -> Audited:
    require_ovs(snapshot)
    fact = snapshot.facts.audits
    if fact.problem == NOT_READ:
        raise NotApplicable("this snapshot has no audits")
    require_host_networking(snapshot)
    if fact.absent and (snapshot.facts.switch.absent or has_central_databases(snapshot.facts.switch.value)):
        raise NotApplicable(fact.problem)  # the install has no sockets, or the node no records of its own
    if fact.absent:
        raise NotTried(fact.problem)
    if (audited := need(fact).get(audit.name)) is None:
        raise NotApplicable("no network on this node has such records")
    return audited


def observation_of(group: Sequence[Difference], of_all_networks: int) -> Observation:
    group = sorted(group, key=lambda each: (not each.is_total, -len(each.evidence)))  # the steps can do most with it
    first = group[0]
    is_default = first.network == DEFAULT_NETWORK
    summary = f"{first.subject} {first.problem}."
    if not is_default:
        summary = f"On network {first.network}, {summary[0].lower()}{summary[1:]}"
    if of_all_networks > 1:
        summary += f" The audit found {counted(of_all_networks - 1, 'more difference')}."
    told = {"expected": first.expected, "actual": first.actual, "network": first.network, **first.evidence}
    evidence: Evidence = {key: value for key, value in told.items() if value}
    if len(group) > 1:
        evidence["others"] = listed(f"{each.subject} {each.problem}" for each in group[1:])
    is_total = any(each.is_total for each in group)
    about = Subject(
        pods=frozenset(pod for each in group for pod in each.pods),
        ports=frozenset(port for each in group for port in each.ports),
        peers=frozenset(peer for each in group for peer in each.peers),
        families=frozenset(family for each in group for family in each.families or (4, 6)),
        networks=frozenset({first.network}),
    )
    severity: Severity = "critical" if is_total and is_default else "warning"
    return Observation(Reason(first.reason), severity, summary, evidence, about=about)
