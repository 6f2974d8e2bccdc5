"""Real faults on a real node, as the real daemon reports them."""

import re
from contextlib import ExitStack

import pytest

from lab.agent import reasons
from lab.faults import FAULTS, INCIDENTS, inject
from lab.waiting import wait_until
from nodeagent.model.reasons import Reason
from tests.scenarios.reading import causes, symptoms
from tests.scenarios.table import ALONE, NOT_IN_THE_LAB, SCENARIOS

# Some log messages count only once they have gone on for a minute.
LONGEST_WAIT = 150


def reasons_in_metrics(agent):
    """Every reason always has a series, so only the value tells."""
    raised = " ".join(series for series, value in agent.metrics().items() if value == 1)
    return set(re.findall(r'nodeagent_finding{reason="(\w+)"', raised))


def as_case(scenario):
    """`make test` plays each incident once."""
    is_incident = scenario in ALONE and scenario.faults[0] in INCIDENTS
    return pytest.param(scenario, id=scenario.id, marks=[pytest.mark.quick] if is_incident else [])


@pytest.mark.parametrize("scenario", [as_case(scenario) for scenario in SCENARIOS])
def test_is_named_first_and_clears(labs, watched, scenario):
    def is_expected(report):
        return sorted(causes(report)) == sorted(scenario.causes) and symptoms(report) >= set(scenario.symptoms)

    lab = labs(**scenario.options)
    with watched(lab) as agent:
        agent.wait_until_informed()
        with ExitStack() as faults:
            for name in scenario.faults:
                faults.enter_context(inject(lab.node, name))
            agent.wait_for(is_expected, LONGEST_WAIT)
            # Probes that fail later must not change the verdict.
            report = agent.wait_for_next_look()
            assert sorted(causes(report)) == sorted(scenario.causes)
            assert reasons(report)[0] in scenario.causes
            assert reasons_in_metrics(agent) >= set(scenario.causes)
        agent.wait_for(lambda report: report["status"] == "ok", LONGEST_WAIT)
        wait_until(lambda: reasons_in_metrics(agent).isdisjoint(scenario.causes), "the metrics to clear")


def test_every_reason_has_a_fault_or_an_excuse():
    made = {fault.reason for fault in FAULTS.values()}
    assert set(Reason) - made == set(NOT_IN_THE_LAB)


def test_a_frozen_api_server_is_never_blamed_on_the_node(labs, watched):
    lab = labs(api_servers=2)
    with watched(lab) as agent:
        agent.wait_until_informed()
        with inject(lab.node, "api-backend-frozen"):
            agent.wait_for(reasons)
            # Each probe of the VIP has an even chance of reaching the frozen one.
            seen = {reason for _ in range(12) for reason in reasons(agent.wait_for_next_look())}
            assert seen == {"APIServerBackendDown"}
