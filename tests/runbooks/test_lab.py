"""Printed steps, pasted into a shell on the lab's node."""

from lab.faults import inject


def test_the_step_that_traces_a_pods_query_needs_only_curl(labs):
    lab = labs(canary=True)

    def traces(report):
        commands = (step["command"] or "" for finding in report["findings"] for step in finding["next_steps"])
        return [command for command in commands if "/trace" in command and "udp" in command]

    with lab.node.agent("--interval", "1s", "--kubeconfig", lab.agent_kubeconfig) as agent:
        agent.wait_until_informed()
        with inject(lab.node, "dns-blocked"):
            answer = lab.node.run("sh", "-c", traces(agent.wait_for(traces))[0]).stdout
    assert "UDP from nodeagent/" in answer and " to 172.30.0.10:53 " in answer
