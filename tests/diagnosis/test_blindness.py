"""Every made-up fault and every healthy layout, with each source in turn unable to read."""

from functools import cache

import pytest
from msgspec.structs import replace

from nodeagent.diagnosis.assess import assess
from nodeagent.model.facts import Facts
from tests.checks.test_healthy_layouts import LAYOUTS
from tests.checks.test_other_layouts import HEALTHY
from tests.checks.test_reasons import CASES
from tests.made_up import facts, made, report, story, unreadable

EVERY_LAYOUT = LAYOUTS | HEALTHY
# Without the one source that tells them from a broken node, these cannot be told from one.
ONLY_SIGN = {
    "kernel": ("a DPU host, by its wiring",),
    "node": ("a DPU", *(layout for layout in HEALTHY if layout.startswith("joining"))),
    "switch": ("a DPU, by its host's name in OVS",),
}


def gone_stale(name):
    def step(snapshot):
        fact = getattr(snapshot.facts, name)
        return facts(**{name: replace(fact, age=30, problem="no answer", absent=False)})(snapshot)

    return step


@cache
def while_it_stood(case):
    snapshot = made(*CASES[case][0])
    return replace(snapshot, memory=assess(snapshot).memory)


@pytest.mark.parametrize("name", Facts.__struct_fields__)
def test_no_fault_turns_into_ok(name):
    faults = (case for case in CASES if "info" not in case)
    assert [case for case in faults if assess(gone_stale(name)(while_it_stood(case))).report.status == "ok"] == []


@pytest.mark.parametrize("name", Facts.__struct_fields__)
def test_no_layout_turns_into_an_alarm(name):
    alarms = {layout: story(report(*steps, gone_stale(name))) for layout, steps in EVERY_LAYOUT.items()}
    assert {layout: found for layout, found in alarms.items() if found} == {}


@pytest.mark.parametrize("name", Facts.__struct_fields__)
def test_nor_when_that_source_has_never_read(name):
    alarms = {layout: story(report(*steps, unreadable(name))) for layout, steps in EVERY_LAYOUT.items()}
    assert {layout for layout, found in alarms.items() if found} <= set(ONLY_SIGN.get(name, ()))
