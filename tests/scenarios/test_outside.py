"""Pods' way to the outside, in the gateway mode where only a real packet shows the host's firewall."""

from contextlib import ExitStack

from lab.deploy.deployed import checks
from lab.faults.outside import drop_forwarded_to_outside, give_outside_target, turn_outside_off
from tests.scenarios.reading import causes

PASSES = 'nodeagent_probe_success{probe="pod_outside",target="any"}'


def test_it_is_named_and_clears_and_a_dead_target_marks_no_node(labs, watched):
    lab = labs(canary=True, gateway_mode="local")
    with ExitStack() as target, watched(lab) as agent:
        give_outside_target(lab.node, target)
        for fault, node_status in ((drop_forwarded_to_outside, "critical"), (turn_outside_off, "ok")):
            agent.wait_for(lambda report: report["status"] == checks(report)["pod_outside"] == "ok")
            assert agent.metrics()[PASSES] == 1
            with ExitStack() as undo:
                fault(lab.node, undo)
                report = agent.wait_for(causes)
                assert (causes(report), report["node_status"]) == (("OutsideUnreachable",), node_status)
                assert agent.metrics()[PASSES] == 0
        agent.wait_for(lambda report: report["status"] == checks(report)["pod_outside"] == "ok")
