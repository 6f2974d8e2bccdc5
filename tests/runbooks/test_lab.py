"""Printed steps, pasted into a shell of the lab."""

from lab.faults import inject
from tests.fleet.laptop import FOR_READERS


def test_the_step_that_traces_a_pods_query_runs_on_a_workstation(labs):
    lab = labs(canary=True)
    lab.api.create("/api/v1/namespaces/nodeagent/serviceaccounts", {"metadata": {"name": "nodeagent-reader"}})

    def traces(report):
        commands = (step["command"] or "" for finding in report["findings"] for step in finding["next_steps"])
        return [command for command in commands if " trace " in command and "udp" in command]

    with lab.node.agent("--interval", "1s", "--kubeconfig", lab.agent_kubeconfig, FOR_READERS) as agent:
        agent.wait_until_informed()
        with inject(lab.node, "dns-blocked"):
            step, env = traces(agent.wait_for(traces))[0], {"KUBECONFIG": str(lab.admin_kubeconfig)}
            answer = lab.control_plane.run("sh", "-c", step, env=env, check=False).stdout
    assert "UDP from nodeagent/" in answer and " to 172.30.0.10:53 " in answer
