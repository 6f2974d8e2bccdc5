"""Every made-up fault and every healthy layout, with each source in turn unable to read."""

import pytest
from msgspec.structs import replace

from nodeagent.checks.registry import CHECKS, ESSENTIAL
from nodeagent.diagnosis.assess import assess
from nodeagent.model.facts import NOT_READ, Fact, Facts
from nodeagent.model.reasons import Reason
from tests.checks.test_healthy_layouts import LAYOUTS
from tests.checks.test_other_layouts import HEALTHY
from tests.diagnosis.faults import standing_faults
from tests.made_up import facts, made, report, story, unreadable

EVERY_LAYOUT = LAYOUTS | HEALTHY
# Without the one source that tells them from a broken node, these cannot be told from one.
ONLY_SIGN = {
    "kernel": ("a DPU host, by its wiring",),
    "node": ("a DPU", *(layout for layout in HEALTHY if layout.startswith("joining"))),
    "switch": ("a DPU, by its host's name in OVS",),
}
# They compare nodes, or a node with all Services, so they never stand in one agent's memory.
NOT_BY_AN_AGENT = {
    Reason.DuplicateChassisID,
    Reason.NodeSubnetOverlap,
    Reason.ServiceStaleInOVN,
    Reason.EgressIPConflict,
}


def gone_stale(name):
    def step(snapshot):
        fact = getattr(snapshot.facts, name)
        return facts(**{name: replace(fact, age=30, problem="no answer", absent=False)})(snapshot)

    return step


def never_read(name):
    """As after a restart of the agent."""
    return facts(**{name: Fact(problem=NOT_READ)})


def test_every_reason_has_a_fault_here():
    """If yours is missing, see faults.py."""
    covered = {reason for snapshot in standing_faults().values() for reason in snapshot.memory.standing}
    assert sorted(set(Reason) - covered - NOT_BY_AN_AGENT) == []
    assert NOT_BY_AN_AGENT.isdisjoint(covered | {reason for check in CHECKS for reason in check.finds})


def wrongly_cleared(snapshot, *steps, by_all_checks=True):
    """The faults that stood, and that the agent takes for mended though it has only lost sight of them."""
    finders = {name for standing in snapshot.memory.standing.values() for name in standing.checks}
    checks = [check for check in CHECKS if by_all_checks or check.name in finders]
    assessment = assess(made(*steps, start=snapshot), ESSENTIAL if by_all_checks else (), checks)
    faults = [reason for reason, standing in snapshot.memory.standing.items() if standing.severity != "info"]
    return faults if assessment.report.status == "ok" else [r for r in faults if r not in assessment.memory.standing]


def read(snapshot):
    return [name for name in Facts.__struct_fields__ if getattr(snapshot.facts, name).value is not None]


def test_no_fault_clears_when_one_fact_goes_stale(monkeypatch):
    """For speed, by the checks that found it alone. So no other check's `unknown` can cover for them either."""
    monkeypatch.setattr("nodeagent.diagnosis.assess.trace_paths", lambda *_: ())
    cleared = {
        (case, name): wrongly_cleared(snapshot, gone_stale(name), by_all_checks=False)
        for case, snapshot in standing_faults().items()
        for name in read(snapshot)
    }
    assert {case: reasons for case, reasons in cleared.items() if reasons} == {}


@pytest.mark.parametrize("loss", [gone_stale, never_read])
def test_nor_when_all_do(loss):
    cleared = {case: wrongly_cleared(s, *map(loss, read(s))) for case, s in standing_faults().items()}
    assert {case: reasons for case, reasons in cleared.items() if reasons} == {}


def test_nor_when_the_agent_restarts_without_a_fact_that_it_rests_on():
    cleared = {
        (case, name): wrongly_cleared(snapshot, never_read(name))
        for case, snapshot in standing_faults().items()
        for name in {name for standing in snapshot.memory.standing.values() for name in standing.rests_on}
    }
    assert len(cleared) > len(Reason)
    assert {case: reasons for case, reasons in cleared.items() if reasons} == {}


@pytest.mark.parametrize("name", Facts.__struct_fields__)
def test_no_layout_turns_into_an_alarm(name):
    alarms = {layout: story(report(*steps, gone_stale(name))) for layout, steps in EVERY_LAYOUT.items()}
    assert {layout: found for layout, found in alarms.items() if found} == {}


@pytest.mark.parametrize("name", Facts.__struct_fields__)
def test_nor_when_that_source_has_never_read(name):
    alarms = {layout: story(report(*steps, unreadable(name))) for layout, steps in EVERY_LAYOUT.items()}
    assert {layout for layout, found in alarms.items() if found} <= set(ONLY_SIGN.get(name, ()))
