"""Every made-up fault and every healthy layout, with each source in turn unable to read."""

import pytest
from msgspec.structs import replace

from nodeagent.model.facts import Facts
from tests.checks.test_healthy_layouts import LAYOUTS
from tests.checks.test_other_layouts import HEALTHY
from tests.checks.test_reasons import CASES
from tests.diagnosis.test_memory import after
from tests.made_up import facts, report, story, unreadable

EVERY_LAYOUT = LAYOUTS | HEALTHY


def gone_stale(name):
    def step(snapshot):
        fact = getattr(snapshot.facts, name)
        return facts(**{name: replace(fact, age=30, problem="no answer", absent=False)})(snapshot)

    return step


@pytest.mark.parametrize("name", Facts.__struct_fields__)
def test_no_fault_turns_into_ok(name):
    vanished = [
        (case, blinded.__name__)
        for case, (steps, _) in CASES.items()
        for blinded in (unreadable, gone_stale)
        if "info" not in case and after(steps, [*steps, blinded(name)]).report.status == "ok"
    ]
    assert vanished == []


@pytest.mark.parametrize("name", Facts.__struct_fields__)
def test_no_layout_turns_into_an_alarm(name):
    alarms = {layout: story(report(*steps, gone_stale(name))) for layout, steps in EVERY_LAYOUT.items()}
    assert {layout: found for layout, found in alarms.items() if found} == {}


@pytest.mark.parametrize("name", Facts.__struct_fields__)
def test_nor_when_that_source_has_never_read(name):
    alarms = {layout: story(report(*steps, unreadable(name))) for layout, steps in EVERY_LAYOUT.items()}
    assert {layout: found for layout, found in alarms.items() if found} == {}
