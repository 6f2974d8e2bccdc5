"""What the fleet makes of real agents' metrics, of this release and the last."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
from prometheus_client import generate_latest

from nodeagent.diagnosis.assess import assess
from nodeagent.fleet.report import fleet_report
from nodeagent.fleet.table import render_table
from nodeagent.fleet.verdict import no_verdict, read_verdict
from nodeagent.render.json import render_json
from nodeagent.render.metrics import assessment_metrics
from tests.made_up import API_DARK, NOW, edit, from_pod, made, mp0

FIRST_RELEASE = Path(__file__).parents[1] / "stored/metrics-0.1.0.prom"
NO_VIP = edit("canary", vip=from_pod("172.30.0.1:443", failed_phase="connect"))


def page(*steps):
    class Collector:
        def collect(self):
            return assessment_metrics(assess(made(*steps)))

    return generate_latest(Collector()).decode()


def released(metrics):
    """Without the probes that 0.1.0 lacked."""
    return re.sub(r'.*probe="(pod_|tunnel).*\n', "", metrics)


def survey(*pages):
    verdicts = [
        read_verdict(f"w{n}", text.replace('node="n7"', f'node="w{n}"').encode(), NOW)
        if text
        else no_verdict(f"w{n}", "gone")
        for n, text in enumerate(pages)
    ]
    report = fleet_report(verdicts, [], [], datetime.now(UTC))
    nodes = sorted(json.loads(render_json(report))["nodes"], key=lambda node: node["node"])
    return [node["node_status"] for node in nodes], report, render_table(report)


@pytest.mark.parametrize("release", [str, released])
def test_the_few_that_cannot_reach_an_api_that_most_do_are_the_fault(release):
    statuses, report, table = survey(release(page(API_DARK)), page(), released(page()))
    assert (statuses, report.cut_off_from_api) == (["critical", "ok", "ok"], ("w0",))
    assert "The API is not down: 2 of 3 nodes reach it. The fault is on w0" in table
    assert "control plane's" not in table


@pytest.mark.parametrize(
    "others", [[page()], [page(), page(), None], [page(), page(API_DARK)]], ids=["two", "half", "few"]
)
def test_without_a_majority_no_node_is_blamed(others):
    statuses, report, _ = survey(page(API_DARK), *others)
    assert "critical" not in statuses
    assert report.cut_off_from_api == ()


def test_a_control_plane_that_is_down_marks_only_the_node_with_a_fault_of_its_own():
    down = page(API_DARK, NO_VIP)
    # As 0.1.0 reports the loss of a central southbound database.
    central = re.sub(r'(node_status{status="(\w+)"}) .*', lambda m: f"{m[1]} {int(m[2] == 'warning')}", released(down))
    central += 'nodeagent_finding_severity{reason="OVNControllerDisconnected"} 1\n'
    statuses, report, table = survey(down, central, page(API_DARK, mp0(up=False)))
    assert (statuses, report.status) == (["ok", "ok", "critical"], "critical")
    assert "On 2 of 3 nodes, the fault is the control plane's and not the node's." in table


def test_pods_and_tunnels_are_counted():
    probe = 'nodeagent_probe_success{{probe="{}",target="ipv4"}} {}\n'.format
    newer = page() + probe("from_a_later_release", 0) + 'nodeagent_status_of_tomorrow{status="odd"} 1\n'
    no_dns = edit("canary", dns=(from_pod("172.30.0.10:53", failed_phase="echo"),))
    narrow = released(page()) + probe("tunnel", 1) + probe("tunnel_mtu", 0)
    blocked = released(page()) + probe("tunnel", 0) + probe("tunnel_mtu", 0)
    _, report, table = survey(page(NO_VIP), page(no_dns), narrow, blocked, released(page()), newer, None)
    assert set(table.splitlines()) >= {
        "On 1 of 7 nodes, pods cannot reach the service VIP.",
        "On 1 of 7 nodes, pods get no reply from cluster DNS.",
        "On 1 of 7 nodes, pings through the tunnels fail.",
        "On 1 of 7 nodes, only full-size pings through the tunnels fail.",
    }
    assert next(node.status for node in report.nodes if node.node == "w5") == "ok"


def test_a_page_that_the_first_release_wrote_is_read_beside_todays():
    statuses, report, table = survey(FIRST_RELEASE.read_text(), page())
    old = report.nodes[0]
    assert (statuses, old.reason) == (["critical", "ok"], "ManagementPortSubnetMismatch")
    assert (old.reaches_api, old.pods_reach_vip, old.reaches_peers) == (True, None, None)
    assert "On 1 of 2 nodes, the agent is too old to say what it has not tried (w0)." in table


def test_what_a_policy_drops_was_not_tried():
    severity = 'nodeagent_finding_severity{reason="PodCannotReachVIP"}'
    _, report, _ = survey(page(NO_VIP).replace(f"{severity} 2.0", f"{severity} 0.0"))
    assert (report.nodes[0].pods_reach_vip, report.nodes[0].pods_reach_dns) == (None, True)
