"""Whose fault a silent API or outside target is. One node cannot tell, but all of them together can."""

from collections.abc import Sequence

from msgspec.structs import replace

from nodeagent.fleet.verdict import Verdict
from nodeagent.model.reasons import Reason

# All that a sound node reports while the control plane is down, and a central southbound database with it.
_OF_AN_OUTAGE = {
    Reason.APIServerUnreachable,
    Reason.ServiceVIPUnreachable,
    Reason.PodCannotReachVIP,
    Reason.OVNControllerDisconnected,
}


def cut_off_from_api(verdicts: Sequence[Verdict]) -> list[str]:
    """An API that most nodes reach is not down, so the few that cannot are the fault."""
    if not _most([verdict.reaches_api for verdict in verdicts]):
        return []
    return sorted(verdict.node for verdict in verdicts if _blames_the_api(verdict))


def settle_blame(verdicts: Sequence[Verdict]) -> list[Verdict]:
    """Corrects `node_status` by what the other nodes see."""
    cut_off, outage = set(cut_off_from_api(verdicts)), _most([verdict.reaches_api is False for verdict in verdicts])
    if _most([verdict.pods_reach_outside for verdict in verdicts]):
        cut_off |= {
            v.node for v in verdicts if v.pods_reach_outside is False and Reason.OutsideUnreachable in v.findings
        }

    def settled(verdict: Verdict) -> Verdict:
        if verdict.node in cut_off:
            return replace(verdict, node_status="critical")
        only_the_outage = outage and _blames_the_api(verdict) and _OF_AN_OUTAGE.issuperset(verdict.findings)
        # An unknown node stays so: the outage is no reason to call it healthy.
        return replace(verdict, node_status="ok") if only_the_outage and verdict.node_status == "warning" else verdict

    return list(map(settled, verdicts))


def _blames_the_api(verdict: Verdict) -> bool:
    return verdict.reaches_api is False and Reason.APIServerUnreachable in verdict.findings


def _most(holds: Sequence[bool | None]) -> bool:
    """Over half, and at least two, as in the alerts."""
    return holds.count(True) >= max(len(holds) // 2 + 1, 2)
