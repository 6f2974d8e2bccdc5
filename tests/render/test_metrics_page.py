"""The page keeps what it has encoded, which must never show."""

import itertools

import pytest
from msgspec.structs import replace

from nodeagent.diagnosis.assess import assess
from nodeagent.render.metrics import MetricsPage
from tests.made_up import MP0_DARK, NEW_SUBNET, made, unreadable

NODES = [(), (unreadable("ovsdb_log"),), (NEW_SUBNET, MP0_DARK)]
OF_THE_AGENT = ("nodeagent_process_", "nodeagent_tasks", "nodeagent_node_boot_time")


def series(page, assessment, accept):
    lines = page.render(assessment, accept)[0].decode().splitlines()
    return [line for line in lines if not line.startswith(OF_THE_AGENT)]


@pytest.mark.parametrize("accept", ["", "application/openmetrics-text"])
async def test_a_scrape_shows_nothing_of_the_one_before(accept):
    assessments = [assess(made(*steps)) for steps in NODES]
    assessments.append(assess(replace(assessments[2].snapshot, time=assessments[2].snapshot.time + 5)))
    for before, now in itertools.permutations(assessments, 2):
        page = MetricsPage()
        assert series(page, before, accept) != series(page, now, accept) == series(MetricsPage(), now, accept)
