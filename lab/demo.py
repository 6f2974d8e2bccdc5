"""`make demo`: break a real node, and ask the real daemon what is wrong."""

import shlex
from contextlib import ExitStack, suppress

import click

from lab import services
from lab.agent import Agent, Report, reasons
from lab.cluster import Lab
from lab.control_plane import objects
from lab.errors import LabError
from lab.faults import FAULTS, INCIDENTS, inject
from lab.faults.fault import WITH_CANARY
from lab.node import Node

# A finding from a log line or an event stands for the log window, which is 10 minutes by default.
_AGENT_OPTIONS = ("--interval", "1s", "--log-window", "20s")
_NAMESPACE = "nodeagent"
_PROBES_HAVE_FAILED = 8
_DEFAULT_PLAY = ("geneve-blocked", "node-recreated", "flow-loop")


@click.command(epilog=f"The five incidents: {', '.join(INCIDENTS)}. Any other fault of the lab will do too.")
@click.argument("names", nargs=-1, type=click.Choice(list(FAULTS)), metavar="[INCIDENT]...")
def main(names: tuple[str, ...]) -> None:
    """Play incidents on a node of the lab. Fails unless the agent names each one's cause first."""
    names = names or _DEFAULT_PLAY
    needs = {option: value for name in names for option, value in FAULTS[name].needs.items()}
    if "tunnels" in needs:
        needs |= WITH_CANARY
    _narrate("Starting Open vSwitch, OVN, etcd and kube-apiserver in private namespaces.")
    try:
        with Lab(**needs) as lab, _agent(lab, lab.node) as agent:
            _narrate(f"The node is healthy, and runs: nodeagent run {' '.join(_AGENT_OPTIONS)}")
            agent.wait_until_informed()
            _ask(lab.node)
            for name in names:
                _play(lab.node, agent, name)
            _narrate("The node has recovered.")
            _ask(lab.node)
            _trace_from_a_workstation(lab)
    except LabError as error:
        raise click.ClickException(str(error)) from error


def _agent(lab: Lab, node: Node) -> Agent:
    return node.agent(*_AGENT_OPTIONS, "--kubeconfig", lab.agent_kubeconfig, f"--web.reader-namespace={_NAMESPACE}")


def _trace_from_a_workstation(lab: Lab) -> None:
    _narrate("On a workstation, with only a kubeconfig: can this pod reach that Service?")
    for namespace in (_NAMESPACE, "shop"):
        objects.ensure_namespace(lab.api, namespace)
    lab.api.create(f"/api/v1/namespaces/{_NAMESPACE}/serviceaccounts", {"metadata": {"name": "nodeagent-reader"}})
    far = lab.nodes[-1] if lab.options.tunnels else lab.node
    (cart,), orders = lab.node.pods.add(app="cart", namespace="shop"), far.pods.add(app="orders", namespace="shop")
    with ExitStack() as stack:
        stack.enter_context(services.service([lab.node], "orders", orders))
        if far is not lab.node:
            stack.enter_context(_agent(lab, far)).wait_until_informed()
        command = "nodeagent", "trace", f"shop/{cart.name}", "svc/shop/orders"
        click.echo(f"workstation$ {shlex.join(command)}")
        done = lab.control_plane.run(*command, env={"KUBECONFIG": str(lab.admin_kubeconfig)}, check=False)
    click.echo(done.stdout + done.stderr, nl=False)
    if done.returncode:
        raise LabError("The trace does not reach the Service's pod.")


def _play(node: Node, agent: Agent, name: str) -> None:
    fault = FAULTS[name]
    _narrate(f"{name}: {fault.description}.")
    with inject(node, name):
        agent.wait_for(lambda report: reasons(report)[:1] == ([fault.reason] if fault.reason else []))
        # The first report can come before the probes have failed, and so lack the symptoms.
        with suppress(LabError):  # not every fault is critical
            agent.wait_for(lambda report: report["status"] == "critical", _PROBES_HAVE_FAILED)
        agent.wait_for_next_look()
        if name == "geneve-blocked":
            _show_that_the_vip_answers(node)
        if fault.reason and fault.reason not in _ask(node):
            raise LabError(f"The agent no longer names {fault.reason}.")
    _narrate("Repaired. Waiting for the findings to clear.")
    agent.wait_for(_is_ok)


def _is_ok(report: Report) -> bool:
    return bool(report["status"] == "ok")


def _narrate(text: str) -> None:
    click.secho(f"\n== {text}", bold=True)


def _show_that_the_vip_answers(node: Node) -> None:
    _narrate("The service VIP still answers, so a probe of the API would call this node healthy.")
    if "ok" not in _show(node, "curl", "-skm", "10", "-w", "\\n", f"https://{node.plan.vip}/livez"):
        raise LabError("The service VIP does not answer.")


def _ask(node: Node) -> str:
    return _show(node, "curl", "-s", "localhost:9068/diagnose")


def _show(node: Node, *command: str) -> str:
    click.echo(f"{node.name}$ {shlex.join(command)}")
    answer = node.run(*command).stdout
    click.echo(answer, nl=False)
    return answer


main()
