"""Memory, idle CPU and start-up, at the usual size and at ten times that."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from subprocess import DEVNULL
from typing import NamedTuple

from benchmarks.node.log_flood import routine_lines
from benchmarks.node.measuring import Figure, cpu_seconds, resident_mib, start_agent, wait_until_every_check_passes
from lab import web
from lab.cluster import Lab
from lab.node import Node
from lab.node.ovs import VSWITCHD_LOG
from lab.node.pods import port_commands
from lab.waiting import wait_until

USUAL_PODS = 250
WARM_UP, IDLE = 30, 300  # seconds; the second covers the agent's slowest beats
# As OpenShift runs it. Reading every pod's link would cost it far more, and flatter us.
_WITHOUT_POD_LINKS = ("--collector.netclass.ignored-devices=^.{15}$", "--collector.netdev.device-exclude=^.{15}$")
_BLACKBOX_CONFIG = "modules: {api: {prober: http, http: {tls_config: {insecure_skip_verify: true}}}}"


class Cost(NamedTuple):
    mib: float
    millicores: float


class Scraped(NamedTuple):
    pid: int
    every: int
    scrape: Callable[[], object]


def measure(lab: Lab) -> Iterator[Figure]:
    add_pods(lab.node, USUAL_PODS)
    start_up = _start_up(lab)
    with start_agent(lab) as agent, _exporters(lab.node) as exporters:
        wait_until_every_check_passes(agent)
        usual, node, blackbox = _idle([Scraped(agent.pid, 15, agent.metrics), *exporters])
    rivals = Cost(node.mib + blackbox.mib, node.millicores + blackbox.millicores)
    yield Figure("node_exporter, scraped each 15 s", f"{node.mib:.1f} MiB, {node.millicores:.2f} millicores")
    yield Figure(
        "blackbox_exporter, one probe each 5 s", f"{blackbox.mib:.1f} MiB, {blackbox.millicores:.2f} millicores"
    )
    ratio = usual.mib / rivals.mib
    yield Figure("RSS, 250 pods", f"{usual.mib:.1f} MiB, {ratio:.2f} times both exporters", "1.5 times", ratio <= 1.5)
    ratio = usual.millicores / rivals.millicores
    yield Figure(
        "Idle CPU", f"{usual.millicores:.2f} millicores, {ratio:.2f} times both exporters", "1.3 times", ratio <= 1.3
    )
    yield Figure("Start, until the first verdict", f"{start_up:.2f} s")

    add_pods(lab.node, 9 * USUAL_PODS)
    _write_large_log(lab.node)
    large_start_up = _start_up(lab)
    with start_agent(lab) as agent:
        wait_until_every_check_passes(agent)
        [large] = _idle([Scraped(agent.pid, 15, agent.metrics)])
    more, ratio = large.mib - usual.mib, large.millicores / usual.millicores
    yield Figure("Ten times the size: RSS", f"{large.mib:.1f} MiB, {more:+.1f}", "+12 MiB", more <= 12)
    yield Figure(
        "Ten times the size: CPU", f"{large.millicores:.2f} millicores, {ratio:.2f} times", "twice", ratio <= 2
    )
    ratio = large_start_up / start_up
    yield Figure("Ten times the size: start", f"{large_start_up:.2f} s, {ratio:.2f} times", "twice", ratio <= 2)


def add_pods(node: Node, number: int) -> None:
    """Each has its API object, a veth pair and an OVS port.

    The port is of type patch, as the userspace datapath would spend both cores polling thousands of links.
    """
    for _ in range(0, number, USUAL_PODS):
        pods = node.pods.add(USUAL_PODS, wired=False)
        node.ip(*(f"link add {pod.interface} up type veth peer name p{pod.interface[1:]}" for pod in pods))
        commands = []
        for pod, peer in zip(pods, reversed(pods), strict=True):
            commands += port_commands(pod, f"o{pod.interface}")
            commands.append(["set", "Interface", f"o{pod.interface}", "type=patch", f"options:peer=o{peer.interface}"])
        node.ovs.vsctl(*commands)
    node.wait_until_healthy()


def _write_large_log(node: Node) -> None:
    """1 GiB, evenly over the last day."""
    pieces, now = 1024, time.time()
    with node.path(VSWITCHD_LOG).open("wb") as log:
        for piece in range(pieces):
            lines = routine_lines(100, now - 86400 * (1 - (piece + 1) / pieces))
            log.write(lines * ((1 << 20) // len(lines) + 1))


def _start_up(lab: Lab) -> float:
    def once() -> float:
        began = time.monotonic()
        with start_agent(lab) as agent:
            passed = 'nodeagent_check_status{check="pods",status="ok"} 1'
            wait_until(lambda: passed in agent.get("/metrics").text, "the first verdict", interval=0.01)
            return time.monotonic() - began

    return statistics.median(once() for _ in range(5))


@contextmanager
def _exporters(node: Node) -> Iterator[list[Scraped]]:
    def scraper(port: int, path: str, proof: str) -> Callable[[], object]:
        def scrape() -> None:
            if proof not in web.request(node, HTTPConnection("127.0.0.1", port, timeout=60), "GET", path).text:
                raise RuntimeError(f"The exporter on port {port} did not say {proof}.")

        return scrape

    node.write("/run/lab/blackbox.yml", _BLACKBOX_CONFIG)
    probe = f"/probe?module=api&target=https://{node.plan.families[0].vip}/version"
    with (
        node.popen("prometheus-node-exporter", *_WITHOUT_POD_LINKS, stderr=DEVNULL) as host,
        node.popen("prometheus-blackbox-exporter", "--config.file=/run/lab/blackbox.yml", stderr=DEVNULL) as box,
    ):
        try:
            yield [
                Scraped(host.pid, 15, scraper(9100, "/metrics", "node_cpu_seconds_total")),
                Scraped(box.pid, 5, scraper(9115, probe, "probe_success 1")),
            ]
        finally:
            host.terminate()
            box.terminate()


def _idle(programs: list[Scraped]) -> list[Cost]:
    began = time.monotonic() + 1
    for second in range(WARM_UP + IDLE + 1):
        time.sleep(max(0, began + second - time.monotonic()))
        if second == WARM_UP:
            before = [cpu_seconds(program.pid) for program in programs]
        for program in programs:
            if second % program.every == 0 and second < WARM_UP + IDLE:
                program.scrape()
    return [
        Cost(resident_mib(program.pid), (cpu_seconds(program.pid) - start) / IDLE * 1000)
        for program, start in zip(programs, before, strict=True)
    ]
