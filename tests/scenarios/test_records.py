"""Wrong rows of a real node, and the steps that are printed for them."""

from lab.faults import inject
from tests.scenarios.reading import causes, finding, symptoms


def test_a_port_that_ovn_shuts_is_named_and_its_printed_step_opens_it(lab, watched):
    with watched(lab) as agent:
        agent.wait_until_informed()
        for fault in ("running-pod-disabled", "running-pod-security-wrong"):
            with inject(lab.node, fault):
                report = agent.wait_for(
                    lambda report: causes(report) == ("PodPortBroken",) and "LocalPodUnreachable" in symptoms(report)
                )
                commands = (step["command"] or "" for step in finding(report, "PodPortBroken")["next_steps"])
                (command,) = (command for command in commands if " lsp-set-" in command)
                lab.node.run("sh", "-c", command[command.index("ovn-nbctl") :])
                agent.wait_for(lambda report: report["status"] == "ok")
