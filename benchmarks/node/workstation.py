"""How long a workstation's commands about one node or one packet take, from the start of the process to its end."""

import time
from collections.abc import Iterator
from contextlib import ExitStack

from benchmarks.node.footprint import USUAL_PODS, add_pods
from benchmarks.node.measuring import Figure, all_under, seconds_taken, wait_until_every_check_passes
from lab import services
from lab.cluster import Lab
from lab.node import Node

TRIALS = 7
_PAUSE = 5  # or the agent would answer from its last look, and refuse a trace
_NAMESPACE = "/api/v1/namespaces/nodeagent"


def measure() -> Iterator[Figure]:
    with Lab(nodes=2, tunnels=True, canary=True) as lab, ExitStack() as stack:
        (client,) = lab.node.pods.add(app="client")
        backends = [node.pods.add(app="backend")[0] for node in lab.nodes]
        stack.enter_context(services.service(lab.nodes, "backend", backends))
        lab.api.create(f"{_NAMESPACE}/serviceaccounts", {"metadata": {"name": "nodeagent-reader"}})
        for node in lab.nodes:
            add_pods(node, USUAL_PODS)
            node.forget_history()  # so many changes at once overload ovn-controller, and it says so
            _add_agents_pod(lab, node)
        for node in lab.nodes:
            agent = node.agent("--kubeconfig", lab.agent_kubeconfig, "--web.reader-namespace=nodeagent")
            wait_until_every_check_passes(stack.enter_context(agent))

        def timed(*arguments: str) -> float:
            """It raises unless the node is ok, or the packet is delivered."""
            time.sleep(_PAUSE)
            command = "nodeagent", *arguments, "--kubeconfig", lab.admin_kubeconfig
            return seconds_taken(lambda: lab.control_plane.run(*command))

        samples = [timed("diagnose", "--node", lab.node.name) for _ in range(TRIALS)]
        yield all_under(1.5, "`nodeagent diagnose --node`", samples)
        samples = [timed("trace", f"default/{client.name}", "svc/default/backend") for _ in range(TRIALS)]
        yield all_under(1.5, "`nodeagent trace` to a Service with pods on two nodes", samples)


def _add_agents_pod(lab: Lab, node: Node) -> None:
    metadata = {"name": node.name, "labels": {"app.kubernetes.io/name": "nodeagent"}}
    spec = {"nodeName": node.name, "hostNetwork": True, "containers": [{"name": "nodeagent", "image": "nodeagent"}]}
    lab.api.create(f"{_NAMESPACE}/pods", {"metadata": metadata, "spec": spec})
    status = {"phase": "Running", "podIP": str(node.plan.address)}
    lab.api.patch(f"{_NAMESPACE}/pods/{node.name}/status", {"status": status})
