"""The faults that only the kernel's datapath has, or that look different on it. One agent watches them all."""

import json

import pytest

from lab.agent import check, reasons
from lab.archives.sosreport import write_sosreport
from lab.faults import FAULTS, inject
from lab.node.ovnkube import NetworkPod, crash_looping, running
from lab.waiting import wait_until
from tests.inspection.running import as_json
from tests.scenarios.reading import causes, finding, symptoms


@pytest.fixture
def agent(lab, agent_of):
    agent_of(lab).wait_until_informed()
    yield agent_of(lab)
    agent_of(lab).wait_for(lambda report: report["status"] == "ok")


def named(agent, fault, severity):
    """The report, once the fault is its only cause. Probes that fail later must not change that."""
    reason, expected = FAULTS[fault].reason, set(FAULTS[fault].symptoms)

    def is_expected(report):
        is_alone = causes(report) == (reason,) and finding(report, reason)["severity"] == severity
        return is_alone and symptoms(report) >= expected

    agent.wait_for(is_expected)
    report = agent.wait_for_next_look()
    assert is_expected(report), agent.get("/diagnose").text
    print(agent.get("/diagnose").text)
    return report


def broken_hops(report):
    return {
        (hop["name"], hop["reason"]) for path in report["paths"] for hop in path["hops"] if hop["state"] == "broken"
    }


def reasons_in_a_sosreport(node, folder):
    (archived,) = as_json(write_sosreport(node, folder))["nodes"]
    return archived["findings"]


@pytest.mark.parametrize(
    ("fault", "severity"),
    [
        ("geneve-device-down", "critical"),
        ("geneve-firewalled", "critical"),
        ("ipsec-keys-lost", "critical"),
        ("ipsec-key-lost", "warning"),
    ],
)
def test_the_end_of_the_tunnels(lab, agent, fault, severity):
    with inject(lab.node, fault):
        report = named(agent, fault, severity)
        assert broken_hops(report) == {("tunnels", FAULTS[fault].reason)}


def test_a_firewall_on_the_wire_is_not_the_hosts(lab, agent):
    with inject(lab.node, "geneve-blocked"):
        named(agent, "geneve-blocked", "critical")


def test_a_one_shot_names_the_firewall(lab):
    with inject(lab.node, "geneve-firewalled"):
        report = json.loads(lab.node.diagnose("-o", "json", "--kubeconfig", lab.agent_kubeconfig).stdout)
    assert causes(report) == ("HostFirewallDropsTunnels",)


def test_ipsec_is_healthy_until_its_pod_fails(lab, agent):
    pod = NetworkPod(lab.api, lab.node.name, app="ovn-ipsec", containers=["ovn-ipsec"])
    try:
        with inject(lab.node, "ipsec-on"):
            pod.report(running())
            agent.wait_for(lambda report: {"name": "ipsec", "status": "ok"}.items() <= check(report, "ipsec").items())
            agent.wait_until_informed()
            pod.report(crash_looping())
            report = agent.wait_for(lambda report: causes(report) == ("IPsecFailing",))
            assert (report["status"], check(report, "tunnels")["status"]) == ("warning", "ok")
    finally:
        pod.delete()


def test_a_table_full_of_connections_is_critical_and_not_ovnkubes_fault(lab, agent):
    with inject(lab.node, "conntrack-full-of-tcp"):
        named(agent, "conntrack-full-of-tcp", "critical")
        agent.wait_for(lambda report: ("host", "ConntrackFull") in broken_hops(report))
        # Its health port takes no connection, just as the agent's would for a liveness probe.
        assert "OVNKubeDown" not in reasons(agent.wait_for(lambda report: check(report, "ovnkube")["status"] != "ok"))


def test_a_table_full_of_unanswered_udp_is_a_warning(lab, agent):
    with inject(lab.node, "conntrack-full-of-udp"):
        agent.wait_for(lambda report: causes(report) and "is full" in finding(report, "ConntrackFull")["summary"])
        assert broken_hops(named(agent, "conntrack-full-of-udp", "warning")) == set()


def test_a_full_neighbour_table(lab, agent):
    with inject(lab.node, "neighbour-table-full"):
        agent.wait_for(lambda report: ("host", "NeighbourTableFull") in broken_hops(report))
        named(agent, "neighbour-table-full", "critical")


def test_filtered_pings_are_no_fault(lab, agent):
    with inject(lab.node, "pings-filtered"):
        agent.wait_for(lambda report: "drops pings" in check(report, "router")["detail"])
        report = agent.wait_for_next_look()
        print(agent.get("/diagnose").text)
        assert (report["status"], causes(report)) == ("ok", ())


def test_a_bond_that_loses_a_member(lab, agent, tmp_path):
    with inject(lab.node, "uplink-bonded"):
        agent.wait_for(lambda report: report["status"] == "ok" and check(report, "uplink_bond")["status"] == "ok")
        with inject(lab.node, "bond-member-lost"):
            assert (
                finding(named(agent, "bond-member-lost", "warning"), "UplinkDegraded")["evidence"]["member"] == "eth1"
            )
            with inject(lab.node, "geneve-device-down"):
                assert {"UplinkDegraded", "TunnelDeviceDown"} <= set(reasons_in_a_sosreport(lab.node, tmp_path))
        agent.wait_for(lambda report: report["status"] == "ok" and check(report, "uplink_bond")["status"] == "ok")


def test_a_restart_of_ovs_leaves_no_lost_upcalls(lab, agent):
    def lost():
        return int(lab.node.run("ovs-dpctl", "show").stdout.partition("lost:")[2].split()[0])

    before = lost()
    with inject(lab.node, "vswitchd-killed"):
        lab.node.run("ovs-dpctl", "del-flows")
        router = lab.node.plan.subnets[0][1]
        lab.node.run("ping", "-qc150", "-l150", "-W1", router, check=False)
        wait_until(lambda: lost() >= before + 100, "the kernel to count lost upcalls")
        agent.wait_for(lambda report: causes(report) == ("OVSDown",))
    agent.wait_for(lambda report: "lost since" in check(report, "upcalls")["detail"])
    assert "OVSUpcallsLost" not in agent.output
