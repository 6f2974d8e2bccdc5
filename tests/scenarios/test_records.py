"""Wrong rows of a real node, and the steps that are printed for them."""

import json
import subprocess
import sys
from contextlib import ExitStack

import pytest

from lab.faults import inject
from lab.faults.fault import WITH_CANARY, WITH_PEERS
from lab.faults.pods import add_pod
from lab.node import logical
from tests.scenarios.reading import causes, finding, symptoms

# `nodeagent diagnose`, which says when it has read once and then waits for a line.
PAUSING = """
import asyncio
from nodeagent.__main__ import main
from nodeagent.agent import one_shot
read_again, one_shot.READ_AGAIN_AFTER = one_shot.Observer.read_again, 0.5
async def pause(observer, facts):
    one_shot.Observer.read_again = read_again
    print(*sorted(name for name, each in observer.board.audits.value.items() if each.differences), flush=True)
    await asyncio.to_thread(input)
    await read_again(observer, facts)
one_shot.Observer.read_again = pause
main()
"""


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


def test_a_one_shot_reads_the_host_and_the_api_again_before_a_difference_counts(lab):
    node, port = lab.node, "ovn-k8s-mp9"
    command = sys.executable, "-c", PAUSING, "diagnose", "-o", "json", "--kubeconfig", lab.agent_kubeconfig
    with ExitStack() as undo, inject(node, "localnet-unmapped"):
        ended = add_pod(node, undo, age=600)  # its sandbox goes before the API hears of it
        node.ovs.vsctl(["del-port", ended.interface])
        left_over = "set", "Interface", port, "type=internal", "external_ids:iface-id=k8s-gone_w0"
        node.ovs.vsctl(["add-port", "br-int", port], list(left_over))
        undo.callback(node.ovs.vsctl, ["--if-exists", "del-port", port])
        with node.popen(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as diagnose:
            assert diagnose.stdout.readline().split() == ["localnets", "network_hosts", "pod_bindings"]
            node.ovs.vsctl(["del-port", port])
            node.api.delete(ended.path)
            report = json.loads(diagnose.communicate("\n", timeout=120)[0])
    assert causes(report) == ("LocalnetMappingMissing",)


def test_a_peer_whose_route_was_lost_before_the_agent_started_is_still_asked(labs, watched):
    lab = labs(**WITH_PEERS, **WITH_CANARY)

    def is_explained(report):
        silent = [each for each in report["findings"] if each["reason"] == "PeerUnreachable"]
        return causes(report) == ("PeerRouteStale",) and [each["explained_by"] for each in silent] == ["PeerRouteStale"]

    with inject(lab.node, "peer-route-lost"), watched(lab) as agent:
        report = agent.wait_for(is_explained)
    assert finding(report, "PeerUnreachable")["evidence"]["peer"] == lab.node.peers[0].name


@pytest.mark.parametrize("is_replaced", [True, False])
def test_a_one_shot_reads_a_pods_lost_snat_again(labs, is_replaced):
    lab = labs(snat="pod")
    node = lab.node
    command = sys.executable, "-c", PAUSING, "diagnose", "-o", "json", "--kubeconfig", lab.agent_kubeconfig
    with ExitStack() as undo:
        pod = add_pod(node, undo, age=600)
        node.ovn.nbctl(*logical.delete_snat(node.plan, pod.addresses))
        with node.popen(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as diagnose:
            assert diagnose.stdout.readline() == "\n"
            if is_replaced:
                node.ovn.nbctl(*logical.add_snat(node.plan, pod.addresses))
            report = json.loads(diagnose.communicate("\n", timeout=120)[0])
    assert causes(report) == (() if is_replaced else ("PodSNATMissing",))
