"""How long until /metrics shows a fault, and how long a report takes."""

import random
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.node.log_flood import clear_log, harmful_line
from benchmarks.node.measuring import (
    Figure,
    all_under,
    seconds_taken,
    spread,
    start_agent,
    wait_for_finding,
    wait_until_every_check_passes,
)
from lab.addresses import MP0, host_port
from lab.agent import Agent
from lab.cluster import Lab
from lab.faults import FAULTS, inject
from lab.faults.fault import WITH_CANARY, WITH_PEERS
from lab.node.ovs import VSWITCHD_LOG

TRIALS = 11
PATH_TRIALS = 5
# By gateway mode.
PATH_FAULTS = {
    "shared": (
        "geneve-blocked",
        "underlay-narrow",
        "tunnel-tcp-spoilt",
        "src-route-lost",
        "snat-lost",
        "canary-routes-lost",
    ),
    "local": ("masquerade-flushed", "forward-dropped"),
}


def measure(lab: Lab) -> Iterator[Figure]:
    node = lab.node
    with start_agent(lab) as agent:
        wait_until_every_check_passes(agent)
        yield _median_under(0.1, "`/diagnose`, healthy", [_fresh_report(agent) for _ in range(TRIALS)])
        yield _median_under(0.05, "`ovn-k8s-mp0` set down", [_mp0_change(lab, agent) for _ in range(TRIALS)])
        yield _median_under(
            0.05, "The Node's subnet annotation changed", [_annotation_change(lab, agent) for _ in range(TRIALS)]
        )
        chance = random.Random(1)
        yield all_under(
            8,
            "Packets to the service VIP silently dropped",
            [_until_named(lab, agent, "vip-blackholed", chance) for _ in range(TRIALS)],
        )
        with inject(node, "all-dark"):
            yield all_under(3, "`/diagnose`, no address answers", [_fresh_report(agent) for _ in range(5)])
    yield _median_under(0.05, "A harmful log line", [_log_line(lab) for _ in range(TRIALS)])
    clear_log(node)
    yield _median_under(1, "`nodeagent diagnose`, healthy", [_one_shot(lab, 0) for _ in range(TRIALS)])
    with inject(node, "all-dark"):
        yield all_under(4, "`nodeagent diagnose`, no address answers", [_one_shot(lab, 2) for _ in range(5)])


def measure_paths() -> Iterator[Figure]:
    """Faults of the tunnels and of the pods' path, on one node of three."""
    chance = random.Random(1)
    for mode, names in PATH_FAULTS.items():
        with Lab(**WITH_PEERS, **WITH_CANARY, gateway_mode=mode, snat="pod") as lab, start_agent(lab) as agent:
            for name in names:
                samples = [_until_named(lab, agent, name, chance) for _ in range(PATH_TRIALS)]
                yield all_under(8, FAULTS[name].description, samples)
            if mode == "shared":
                yield all_under(1, "`nodeagent trace` of a pod's packet", [_trace(lab) for _ in range(PATH_TRIALS)])
                with inject(lab.node, "geneve-blocked"), inject(lab.node, "all-dark"):
                    samples = [_one_shot(lab, 2) for _ in range(PATH_TRIALS)]
                yield all_under(4, "`nodeagent diagnose` with peers and a canary, no address answers", samples)


def _median_under(limit: float, measure: str, samples: list[float]) -> Figure:
    target = f"median {limit * 1000:.0f} ms" if limit < 1 else f"median {limit} s"
    return Figure(measure, spread(samples), target, statistics.median(samples) < limit)


def _fresh_report(agent: Agent) -> float:
    time.sleep(1.1)  # sooner, it would share the last look
    return seconds_taken(partial(agent.get, "/diagnose"))


def _until_shown(agent: Agent, reason: str, change: Callable[[], object]) -> float:
    """Counted from before the change is asked for, so it includes `ip` starting or the API server's write."""
    time.sleep(0.5)
    began = time.monotonic()
    change()
    wait_for_finding(agent, reason)
    return time.monotonic() - began


def _mp0_change(lab: Lab, agent: Agent) -> float:
    seconds = _until_shown(agent, "ManagementPortDown", partial(lab.node.ip, f"link set {MP0} down"))
    with inject(lab.node, "mp0-down"):  # whose healing puts the routes back
        pass
    wait_until_every_check_passes(agent)
    return seconds


def _annotation_change(lab: Lab, agent: Agent) -> float:
    key, node = "k8s.ovn.org/node-subnets", lab.node
    own = node.api.get(node.api_path)["metadata"]["annotations"][key]
    change = partial(node.annotate, {key: '{"default":["10.131.0.0/23"]}'})
    seconds = _until_shown(agent, "ManagementPortSubnetMismatch", change)
    node.annotate({key: own})
    wait_until_every_check_passes(agent)
    return seconds


def _log_line(lab: Lab) -> float:
    clear_log(lab.node)
    with start_agent(lab) as agent, lab.node.path(VSWITCHD_LOG).open("ab", buffering=0) as log:
        wait_until_every_check_passes(agent)
        return _until_shown(agent, "OVSTranslationLoop", lambda: log.write(harmful_line()))


def _until_named(lab: Lab, agent: Agent, fault: str, chance: random.Random) -> float:
    wait_until_every_check_passes(agent)
    time.sleep(chance.uniform(0, 5))  # anywhere in the probes' beat
    with inject(lab.node, fault):
        seconds = seconds_taken(partial(wait_for_finding, agent, str(FAULTS[fault].reason), 0.05))
    wait_until_every_check_passes(agent)
    return seconds


def _one_shot(lab: Lab, expected_status: int) -> float:
    began = time.monotonic()
    result = lab.node.diagnose("--kubeconfig", lab.agent_kubeconfig)
    if result.returncode != expected_status:
        raise RuntimeError(f"diagnose ended with status {result.returncode}:\n{result.stdout}{result.stderr}")
    return time.monotonic() - began


def _trace(lab: Lab) -> float:
    pod, vip = lab.node.check_target, host_port(lab.node.plan.families[0].vip, 443)
    return seconds_taken(lambda: lab.node.run("nodeagent", "trace", f"{pod.namespace}/{pod.name}", vip))
