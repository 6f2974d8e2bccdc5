"""What the fleet says of traffic that was not tried, and of nodes that do not answer."""

import json
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from nodeagent.cli import fleet
from nodeagent.fleet.failures import SILENT
from nodeagent.fleet.report import fleet_report
from nodeagent.fleet.table import render_table
from nodeagent.fleet.verdict import no_verdict, read_verdict
from nodeagent.render.json import render_json

NEW_PODS = 'nodeagent_not_tried{traffic="new pods"} 1.0'


def agent(node, *lines, status="ok", old=False):
    page = [f'nodeagent_node_info{{node="{node}"}} 1', "nodeagent_last_run_timestamp_seconds 1000", *lines]
    page += [f'nodeagent_{name}{{status="{status}"}} 1' for name in ("status", "node_status")]
    return read_verdict(node, "\n".join(page if old else ["# TYPE nodeagent_not_tried gauge", *page]).encode(), 1000)


def unreached(peer, path):
    return f'nodeagent_peer_unreachable{{path="{path}",peer="{peer}"}} 1.0'


def report_of(*verdicts):
    return fleet_report(verdicts, [], [], datetime.now(UTC))


@pytest.fixture
def run(monkeypatch):
    def run(verdicts, *arguments):
        async def survey(*_):
            return report_of(*verdicts)

        monkeypatch.setattr(fleet, "survey", survey)
        return CliRunner().invoke(fleet.command, arguments, catch_exceptions=False)

    return run


def test_what_was_not_tried_is_shown_with_its_nodes():
    report = report_of(agent("w0"), agent("w1", NEW_PODS), agent("w2", NEW_PODS), agent("w3", old=True))
    assert set(render_table(report).splitlines()) >= {
        "Not tried on 2 of 4 nodes: new pods (w1, w2).",
        "On 1 of 4 nodes, the agent is too old to say what it has not tried (w3).",
        "Next: `nodeagent diagnose --node w1`.",
    }
    assert [node["not_tried"] for node in json.loads(render_json(report))["nodes"]] == [
        [],
        ["new pods"],
        ["new pods"],
        None,
    ]


@pytest.mark.parametrize(
    ("other", "usual", "strict"),
    [
        (agent("w1"), 0, 0),
        (agent("w1", NEW_PODS), 0, 3),
        (agent("w1", old=True), 0, 3),
        (agent("w1", status="warning"), 1, 1),
        (agent("w1", NEW_PODS, status="warning"), 1, 3),
        (agent("w1", NEW_PODS, status="critical"), 2, 2),
    ],
)
def test_strict_passes_only_what_was_tried(run, other, usual, strict):
    assert [run([agent("w0"), other], *flag).exit_code for flag in ((), ("--strict",))] == [usual, strict]


def test_the_next_step_goes_to_the_same_cluster(run):
    shown = run([agent("w0", status="critical")], "--context", "a b", "-n", "net", "--api-server", "u:pw@h").output
    assert "`nodeagent diagnose --node w0 --context='a b' --namespace=net --api-server=URL`" in shown
    assert "`ssh core@w0 curl -s localhost:9068/diagnose`" in shown


def test_a_node_that_does_not_answer_ranks_above_a_warning_and_one_with_no_agent_below():
    verdicts = agent("a", status="warning"), no_verdict("b", "there is no agent pod"), no_verdict("c", SILENT)
    report = report_of(*verdicts, agent("d", status="critical"))
    assert [group.nodes for group in report.groups] == [("d",), ("c",), ("a",), ("b",)]
    assert (report_of(*verdicts).status, report_of(*verdicts[:2]).status) == ("unknown", "warning")


def test_peers_speak_for_a_node_that_cannot_and_for_no_other():
    lost = unreached("w2", "underlay"), unreached("w3", "tunnel")
    witnesses = agent("w0", *lost, status="warning"), agent("w1", *lost)
    report = report_of(*witnesses, no_verdict("w2", "no agent was found"), agent("w3", status="unknown"))
    assert [node.node for node in report.nodes] == ["w2", "w0", "w3", "w1"]
    assert [line for line in render_table(report).splitlines() if "peers say" in line] == [
        "What its peers say of w2: w0, w1 got no answer from it on the machine network."
    ]
