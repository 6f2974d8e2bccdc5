"""What an install or a release never has is not "not tried": a healthy node of each passes --strict."""

import re
from pathlib import Path

import pytest
from msgspec.structs import replace

from nodeagent import runbooks
from nodeagent.model import facts as f
from tests.checks.test_canary import NO_DNS, NO_VIP
from tests.checks.test_healthy_layouts import LAYOUTS
from tests.made_up import CANARY, absent, edit, facts, from_pod, report, story

NO_SOCKETS = absent("vswitchd", "ovsdb_server", "ovn_controller", "switch", "southbound", "northd", "traces", "audits")
MINIMAL = (NO_SOCKETS, absent("northbound_database", "southbound_database", "translations", "ovnkube_log"))
CENTRAL = (edit("switch", southbound_remote="ssl:198.51.100.11:9642"), absent("audits", "translations"))
NO_OVERLAY = (*LAYOUTS["no overlay"], facts(tunnels=f.Tunnels(other_nodes=5)))


@pytest.mark.parametrize("steps", [MINIMAL, CENTRAL, NO_OVERLAY], ids=["minimal", "before 4.14", "no overlay"])
def test_nothing_is_left_untried(steps):
    verdict = report(*steps)
    assert (verdict.status, verdict.not_tried) == ("ok", ())


def test_databases_that_should_be_there_are_missed():
    assert "each pod's port" in report(absent("audits")).not_tried


def test_the_steps_name_the_installs_own_namespace():
    def commands(namespace):
        canary = replace(CANARY, namespace=namespace)
        [finding] = report(NO_VIP, facts(canary_pod=canary), edit("canary", pod=canary)).findings
        return [step.command for step in finding.next_steps if step.command]

    assert "nodeagent fleet" in commands("nodeagent")
    assert "nodeagent fleet -n net-watch" in commands("net-watch")
    assert not any("-n nodeagent" in command for command in commands("net-watch"))


def test_no_runbook_assumes_the_usual_one():
    sources = (path for path in Path(runbooks.__file__).parent.iterdir() if path.is_file())
    assert [path.name for path in sources if re.search(r"(-n|--namespace)[ =]nodeagent\b", path.read_text())] == []


@pytest.mark.parametrize(
    ("fault", "probe", "reason"),
    [(NO_VIP, "pod_service_vip", "PodCannotReachVIP"), (NO_DNS, "pod_dns", "ClusterDNSUnreachable")],
)
def test_with_no_trace_the_node_is_blamed_only_if_another_nodes_canary_gets_through(fault, probe, reason):
    alone = report(*MINIMAL, fault, facts(passes_elsewhere=("pod_outside",)))
    assert (alone.node_status, story(alone)) == ("unknown", [f"{reason} info"])
    assert "traffic from pods" in alone.not_tried
    compared = report(*MINIMAL, fault, facts(passes_elsewhere=(probe,)))
    assert (compared.node_status, story(compared)) == ("critical", [f"{reason} critical"])


@pytest.mark.parametrize("phase", ["route", "tls"])
def test_or_if_no_policy_fails_in_that_way(phase):
    assert report(*MINIMAL, edit("canary", vip=from_pod("172.30.0.1:443", failed_phase=phase))).status == "critical"
