"""Healthy nodes pass --strict whatever their install or families, and what they then leave unsaid is really tried."""

import json
from contextlib import ExitStack

from lab.agent import reasons
from lab.faults import inject
from lab.node import logical
from tests.scenarios.reading import causes, finding
from tests.scenarios.test_whose_fault import CENTRAL, CLUSTER

MINIMAL = ("--ovs-run-dir", "/run/lab/nowhere", "--ovn-run-dir", "/run/lab/nowhere")


def diagnosis(lab, *options):
    return json.loads(lab.node.diagnose("-o", "json", "--kubeconfig", lab.agent_kubeconfig, *options).stdout)


def test_the_family_without_a_vip_is_traced(labs):
    lab = labs(canary=True, nodes=2, tunnels=True, families="dual")
    healthy = diagnosis(lab)
    assert (healthy["status"], healthy["not_tried"]) == ("ok", [])
    rule = logical.CLUSTER_ROUTER, 2000, "ip6.dst == 2001:db8:ffff::/48"
    with ExitStack() as undo:
        lab.node.ovn.nbctl(["lr-policy-add", *rule, "drop"])
        undo.callback(lab.node.ovn.nbctl, ["lr-policy-del", *rule])
        lab.node.ovn.wait_for_flows()
        assert finding(diagnosis(lab), "PacketDroppedByFlow")["evidence"]["target"] == "[2001:db8:ffff::1]:443"


def test_central_databases_leave_only_the_missing_canary_untried(labs):
    assert diagnosis(labs(**CENTRAL))["not_tried"] == ["traffic from pods"]


def test_without_sockets_tunnels_are_tried_and_a_canary_is_compared_with_another_nodes(labs):
    lab = labs(**CLUSTER)
    options = ("--interval", "1s", "--kubeconfig", lab.agent_kubeconfig, *MINIMAL)
    with lab.node.agent(*options) as agent, lab.nodes[1].agent(*options) as other:
        agent.wait_for(lambda report: (report["status"], report["not_tried"]) == ("ok", []))
        with ExitStack() as here:
            with inject(lab.nodes[1], "canary-policy"):
                other.wait_for(lambda report: "PodCannotReachVIP" in reasons(report))
                here.enter_context(inject(lab.node, "canary-policy"))
                agent.wait_for(lambda report: "PodCannotReachVIP" in reasons(report))
                assert {agent.wait_for_next_look()["node_status"] for _ in range(4)} == {"unknown"}
            # What is left stands for a fault of this node alone.
            agent.wait_for(lambda report: report["node_status"] == "critical")
        with inject(lab.node, "geneve-blocked"):
            agent.wait_for(lambda report: causes(report) == ("TunnelsUnreachable",))
        agent.wait_for(lambda report: not reasons(report))
