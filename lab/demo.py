"""`make demo`: break a real node, and ask the real daemon what is wrong."""

import shlex
from contextlib import suppress

import click

from lab.agent import Agent, Report, reasons
from lab.cluster import Lab
from lab.errors import LabError
from lab.faults import FAULTS, INCIDENTS, inject
from lab.faults.fault import WITH_CANARY
from lab.node import Node

# A finding from a log line or an event stands for the log window, which is 10 minutes by default.
_AGENT_OPTIONS = ("--interval", "1s", "--log-window", "20s")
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
        with Lab(**needs) as lab, lab.node.agent(*_AGENT_OPTIONS, "--kubeconfig", lab.agent_kubeconfig) as agent:
            _narrate(f"The node is healthy, and runs: nodeagent run {' '.join(_AGENT_OPTIONS)}")
            agent.wait_until_informed()
            _ask(lab.node)
            for name in names:
                _play(lab.node, agent, name)
            _narrate("The node has recovered.")
            _ask(lab.node)
    except LabError as error:
        raise click.ClickException(str(error)) from error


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
