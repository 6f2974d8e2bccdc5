"""Healthy nodes that are less usual, on real Open vSwitch."""

from contextlib import ExitStack

from lab.agent import check, reasons
from lab.faults import inject
from lab.node import gateway
from lab.node.ovs import DATAPATH


def detail(report, name):
    return check(report, name)["detail"]


def test_an_uplink_behind_a_patch_port(node):
    with ExitStack() as undo:
        undo.callback(node.wait_until_healthy)
        undo.callback(gateway.configure, node, node.ovs, node.plan)
        undo.callback(
            node.ovs.vsctl,
            ["del-br", "br-phy"],
            ["del-port", "to-phy"],
            ["br-set-external-id", "br-ex", "bridge-uplink"],
        )
        node.ovs.vsctl(
            ["del-port", "br-ex", "eth0"],
            ["add-br", "br-phy"],
            ["set", "Bridge", "br-phy", DATAPATH, 'other_config:hwaddr="02:00:00:00:00:99"'],
            ["add-port", "br-phy", "eth0"],
            ["add-port", "br-ex", "to-phy"],
            ["set", "Interface", "to-phy", "type=patch", "options:peer=to-ex"],
            ["add-port", "br-phy", "to-ex"],
            ["set", "Interface", "to-ex", "type=patch", "options:peer=to-phy"],
            ["br-set-external-id", "br-ex", "bridge-uplink", "to-phy"],
        )
        node.wait_until_healthy()
        with node.agent() as agent:
            assert detail(agent.wait_for(lambda report: report["status"] == "ok"), "uplink") == "eth0 in br-phy"
            node.ovs.vsctl(["del-port", "br-phy", "eth0"])
            report = agent.wait_for(lambda report: reasons(report)[:1] == ["UplinkDetached"])
            assert report["findings"][0]["evidence"] == {"bridge": "br-phy", "uplink": "eth0"}


def test_five_thousand_routes_on_the_bridge_hide_no_fault_of_mp0(node):
    with ExitStack() as undo:
        undo.callback(node.ip, "route flush root 100.100.0.0/16")
        node.ip(*(f"route add 100.100.{n >> 8}.{n & 255} dev br-ex" for n in range(5000)))
        with inject(node, "mp0-route-gone"), node.agent() as agent:
            report = agent.wait_for(lambda report: reasons(report) == ["ManagementPortRouteMissing"])
    assert "too many routes" in detail(report, "gateway_bridge")
    assert detail(report, "service_route") == "172.30.0.0/16 by br-ex"


def test_dual_stack_with_no_credentials(labs):
    node = labs(families="dual").node
    with ExitStack() as undo:
        node.run("mount", "-n", "-t", "tmpfs", "tmpfs", "/var/lib/kubelet")
        undo.callback(node.run, "umount", "-n", "/var/lib/kubelet")
        with node.agent() as agent:
            report = agent.wait_for(lambda report: "172.30.0.1:443 reached" in detail(report, "service_vip"))
            paths = agent.get("/snapshot").json()["snapshot"]["facts"]["api_paths"]["value"]
    assert (paths["vip_origin"], report["findings"]) == ("routes", [])
