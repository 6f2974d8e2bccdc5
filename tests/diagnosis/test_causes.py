import random

import pytest

from nodeagent.diagnosis.explaining import root_causes
from nodeagent.model import facts as f
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Observation
from nodeagent.render.npd import render_npd
from tests.made_up import (
    API_DARK,
    MACHINE_ROUTES,
    MP0,
    MP0_DARK,
    NEW_SUBNET,
    POD_ROUTES,
    VIP_DARK,
    annotated,
    edit,
    facts,
    mp0,
    node,
    pod,
    port,
    report,
    routed,
    silent,
    story,
    vip,
)

STUCK_POD = facts(pods=f.Pods(waiting=(pod("new"),)))
ETCD_DOWN = edit("readiness", failed_checks=("etcd",))


def test_a_chain_has_one_cause():
    verdict = report(facts(vswitchd=f.Daemon("dead")), edit("kernel", management_port=None), API_DARK, STUCK_POD)
    assert story(verdict) == [
        "OVSDown critical",
        "ManagementPortMissing < OVSDown",
        "ServiceVIPUnreachable < OVSDown",
        "PodAnnotationMissing < OVSDown",
        "APIServerUnreachable < OVSDown",
    ]


def test_unrelated_faults_are_both_causes_the_worse_first():
    assert story(report(mp0(mtu=1500), STUCK_POD)) == ["PodAnnotationMissing critical", "MTUTooLarge warning"]


def test_mp0_explains_the_vip_only_where_services_cross_it():
    assert story(report(NEW_SUBNET, VIP_DARK))[:2] == [
        "ManagementPortSubnetMismatch critical",
        "ServiceVIPUnreachable critical",
    ]
    old_layout = (
        annotated(node_masquerade_subnet=None),
        routed(f"{POD_ROUTES}{MACHINE_ROUTES}172.30.0.0/16 via 10.41.6.1 dev {MP0}"),
        vip(silent("172.30.0.1:443", MP0)),
    )
    assert "ServiceVIPUnreachable < ManagementPortSubnetMismatch" in story(report(NEW_SUBNET, *old_layout))


def test_a_dead_database_does_not_explain_lost_packets():
    assert story(report(facts(ovsdb_server=f.Daemon("dead")), VIP_DARK)) == [
        "OVSDown critical",
        "ServiceVIPUnreachable critical",
    ]


def test_the_nodes_own_uplink_is_not_the_control_planes_fault():
    verdict = report(edit("switch", interfaces=(port(MP0),)), API_DARK)
    assert (story(verdict)[0], verdict.node_status) == ("UplinkDetached critical", "critical")
    assert "APIServerUnreachable < UplinkDetached" in story(verdict)


@pytest.mark.parametrize("steps", [[API_DARK], [ETCD_DOWN, STUCK_POD]], ids=["api", "etcd"])
def test_a_control_plane_fault_and_its_symptoms_leave_the_node_ok(steps):
    verdict = report(*steps)
    assert (verdict.status, verdict.node_status, len(verdict.findings)) == ("critical", "ok", 2)
    assert render_npd(verdict)[1] == 0


def test_npd_names_the_nodes_own_cause_beside_a_control_plane_fault():
    line, status = render_npd(report(ETCD_DOWN, mp0(mtu=1500)))
    assert (line.partition(":")[0], status) == ("MTUTooLarge", 1)


def test_the_path_breaks_where_the_cause_is():
    services, pods, *_ = report(mp0(up=False), MP0_DARK).paths
    assert {hop.state for hop in services.hops} == {"good"}
    assert [hop.state for hop in pods.hops] == ["good", "broken", "unknown", "unknown"]
    assert pods.hops[1].name == MP0


def test_any_set_of_reasons_has_causes_that_are_not_symptoms():
    chance = random.Random(1)
    for _ in range(500):
        reasons = chance.sample(list(Reason), chance.randint(2, len(Reason)))
        seen = {reason: Observation(reason, chance.choice(["info", "warning", "critical"]), "") for reason in reasons}
        causes = root_causes(seen, chance.choice([node(), None]))
        assert set(causes.values()) <= seen.keys() - causes.keys()
        assert all(seen[cause].severity != "info" for cause in causes.values())
