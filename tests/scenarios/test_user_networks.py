"""EgressIPs and user-defined networks on a real node. In the guest, the networks have real VRFs."""

import json
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from lab.agent import reasons
from lab.archives.sosreport import write_sosreport
from lab.faults import inject
from lab.faults.egress_ips import SECOND_ADDRESSES, SECOND_NIC, SECOND_TABLE, reroute
from lab.faults.user_networks import map_localnet, primary_networks
from tests.inspection.running import as_json
from tests.scenarios.reading import causes, finding

CHECKS = ("egress_ip_records", "egress_ip_addresses", "network_gateways", "network_hosts", "network_routers")


@pytest.fixture
def lab(labs):
    lab = labs(families="dual", snat="pod")
    with ExitStack() as stack:
        for name in ("primary-networks", "localnet", "egress-ip", "egress-ip-second-nic"):
            stack.enter_context(inject(lab.node, name))
        yield lab


def details(report):
    return {check["name"]: check["detail"] for check in report["checks"]}


def is_sound(report):
    """With no difference waiting either."""
    return report["status"] == "ok" and all(
        details(report)[name][:2] == "2 " and details(report)[name].endswith("compared") for name in CHECKS
    )


def test_the_daemon_names_each_part_and_its_printed_fix_clears_it(lab, watched):
    node, (green, amber) = lab.node, primary_networks(lab.node)
    with watched(lab) as agent:
        agent.wait_for(is_sound)
        with ExitStack() as undo:  # a reroute outlives its pod for a moment, and ovnkube restarts
            (pod,) = node.pods.add()
            reroute(node, undo, pod, node.plan.subnets[0][2])
            node.pods.remove([pod])
            node.health_port.close()
            node.health_port.open()
            agent.wait_for(lambda report: "too new" in details(report)["egress_ip_records"])
        assert "EgressIPStale" not in json.dumps(agent.wait_for(is_sound)["history"])

        node.run("ip", "rule", "flush", "priority", 2000, "table", green.table)
        node.run("ovn-nbctl", "acl-add", amber.switch, "from-lport", 1000, "icmp4", "drop")
        node.ip(f"address delete {SECOND_ADDRESSES[4]}/32 dev {SECOND_NIC}")
        map_localnet(node, None)
        assert reasons(agent.wait_for(lambda report: "too new" in details(report)["network_hosts"])) == []
        report = agent.wait_for(
            lambda report: len(causes(report)) == 3 and "ping" in details(report)["network_routers"]
        )
        broken = finding(report, "UserDefinedNetworkBroken")
        assert {subject["name"] for subject in broken["subjects"]} == {green.name, amber.name}
        assert SECOND_ADDRESSES[4] in finding(report, "EgressIPStale")["evidence"]["others"]
        assert [each["name"] for each in finding(report, "LocalnetMappingMissing")["subjects"]] == ["shop/db"]

        for step in broken["next_steps"]:
            if " rule add " in (step["command"] or ""):
                node.run("sh", "-c", step["command"])
        node.run("ovn-nbctl", "acl-del", amber.switch)
        node.ip(f"address add {SECOND_ADDRESSES[4]} dev {SECOND_NIC}")
        node.ip(f"route replace default dev {SECOND_NIC} table {SECOND_TABLE}")
        map_localnet(node, "br-ex")
        agent.wait_for(is_sound)


def test_the_one_shot_and_a_sosreport_see_the_same(lab, tmp_path):
    def looks(name):
        live = json.loads(node.diagnose("-o", "json", "--kubeconfig", lab.agent_kubeconfig).stdout)
        return live, inspected(write_sosreport(node, tmp_path / name))

    node, (green, amber) = lab.node, primary_networks(lab.node)
    live, saved = looks("sound")
    assert is_sound(live)
    assert (reasons(saved), details(saved)["network_hosts"]) == ([], "2 networks compared")

    node.ip(f"link set {green.port} down")
    node.run("ip", "-6", "route", "delete", "default", "table", amber.table, "metric", 1024)
    node.run("ip", "-6", "route", "flush", "table", SECOND_TABLE)
    live, saved = looks("broken")
    for report in (live, saved):
        broken = finding(report, "UserDefinedNetworkBroken")
        assert {subject["name"] for subject in broken["subjects"]} == {green.name, amber.name}
    assert details(live)["network_hosts"] == details(saved)["network_hosts"]
    assert f"{SECOND_TABLE} has no IPv6 default route" in finding(live, "EgressIPStale")["summary"]


def inspected(root):
    """As if it had been collected an hour later, since an archive leaves out what has just changed."""
    later = datetime.now(UTC) + timedelta(hours=1)
    (root / "sos_commands/date/date_--utc").write_text(f"{later:%a %b %d %H:%M:%S UTC %Y}\n")
    return as_json("--node", "w0", root)
