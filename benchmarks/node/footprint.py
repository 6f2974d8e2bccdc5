"""Memory, idle CPU and start-up of three nodes: a usual one, one with ten times the pods, and one with 2,000 peers."""

import gzip
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from subprocess import DEVNULL
from typing import NamedTuple

from benchmarks.node.log_flood import clear_log, routine_lines
from benchmarks.node.measuring import Figure, cpu_seconds, resident_mib, wait_until_every_check_passes
from benchmarks.node.peers import PingCounter, add_peers
from lab import web
from lab.cluster import Lab
from lab.node import Node
from lab.node.logical import Commands, add_snat
from lab.node.ovs import VSWITCHD_LOG
from lab.node.pod import Pod
from lab.node.pods import port_commands
from lab.waiting import wait_until

USUAL_PODS, MANY_PEERS = 250, 2000
WARM_UP, IDLE = 30, 300  # seconds; the second covers the agent's slowest beats
# As OpenShift runs it. Reading every pod's link would cost it far more, and flatter us.
_WITHOUT_POD_LINKS = ("--collector.netclass.ignored-devices=^.{15}$", "--collector.netdev.device-exclude=^.{15}$")
_BLACKBOX_CONFIG = "modules: {api: {prober: http, http: {tls_config: {insecure_skip_verify: true}}}}"


class Cost(NamedTuple):
    mib: float
    millicores: float

    def __str__(self) -> str:
        return f"{self.mib:.1f} MiB, {self.millicores:.2f} millicores"


class Scraped(NamedTuple):
    pid: int
    every: int
    scrape: Callable[[], object]


def measure() -> Iterator[Figure]:
    with Lab(ipv4_prefix=20, nodes=3, tunnels=True, canary=True) as lab:
        usual, crowded, popular = lab.nodes
        for node, pods in ((usual, USUAL_PODS), (crowded, 10 * USUAL_PODS), (popular, USUAL_PODS)):
            add_pods(node, pods)
        _write_large_log(crowded)
        add_peers(popular, MANY_PEERS - len(popular.peers))
        for node in lab.nodes:  # so many changes at once overload ovn-controller, and it says so
            node.controller_log.path.write_text("")
        for node in (usual, popular):
            clear_log(node)
        start_up, large_start_up = _start_up(lab, usual), _start_up(lab, crowded)
        with ExitStack() as stack:
            agents = [stack.enter_context(node.agent("--kubeconfig", lab.agent_kubeconfig)) for node in lab.nodes]
            for agent in agents:
                wait_until_every_check_passes(agent)
            programs = [Scraped(agent.pid, 15, agent.metrics) for agent in agents]
            programs.append(Scraped(usual.residents.canary_process.pid, IDLE, lambda: None))
            counters = [PingCounter(node) for node in (usual, popular)]
            *costs, host, blackbox = idle([*programs, *stack.enter_context(_exporters(usual))])
            pings = [counter.per_minute() for counter in counters]
            scrape = _scrape_size(usual)
    own, large, with_peers, canary = costs
    yield Figure("node_exporter, scraped each 15 s", str(host))
    yield Figure("blackbox_exporter, one probe each 5 s", str(blackbox))
    yield Figure("Agent's RSS, 250 pods", f"{own.mib:.1f} MiB", "56 MiB", own.mib <= 56)
    yield Figure("Canary's RSS", f"{canary.mib:.1f} MiB", "22 MiB", canary.mib <= 22)
    ratio = (own.millicores + canary.millicores) / (host.millicores + blackbox.millicores)
    result = f"{own.millicores:.2f} + {canary.millicores:.2f} millicores, {ratio:.2f} times both exporters"
    yield Figure("Idle CPU, agent and canary", result, "1.2 times", ratio <= 1.2)
    yield scrape
    yield Figure("Start, until the first verdict", f"{start_up:.2f} s")
    yield from _compared("Ten times the pods", large, own, more_mib=12, times_cpu=2)
    ratio = large_start_up / start_up
    yield Figure("Ten times the pods: start", f"{large_start_up:.2f} s, {ratio:.2f} times", "twice", ratio <= 2)
    yield from _compared("2,000 peers", with_peers, own, more_mib=5, times_cpu=1.2)
    result = f"{pings[1]:.0f} a minute, against {pings[0]:.0f}"
    yield Figure("2,000 peers: pings", result, "the same", abs(pings[1] / pings[0] - 1) < 0.05)


def _scrape_size(node: Node) -> Figure:
    """In the format that Prometheus asks for, and as the agent compresses it."""
    with closing(HTTPConnection("127.0.0.1", 9068, timeout=60)) as connection:
        node.call(connection.connect)
        headers = {"Accept": "application/openmetrics-text", "Accept-Encoding": "gzip"}
        connection.request("GET", "/metrics", headers=headers)
        page = connection.getresponse().read()
    series = sum(not line.startswith(b"#") for line in gzip.decompress(page).splitlines())
    return Figure("A scrape, compressed", f"{len(page) / 1000:.1f} kB, {series} series", "8 kB", len(page) <= 8000)


def _compared(name: str, cost: Cost, usual: Cost, *, more_mib: int, times_cpu: float) -> Iterator[Figure]:
    more, ratio = cost.mib - usual.mib, cost.millicores / usual.millicores
    yield Figure(f"{name}: RSS", f"{cost.mib:.1f} MiB, {more:+.1f}", f"+{more_mib} MiB", more <= more_mib)
    result = f"{cost.millicores:.2f} millicores, {ratio:.2f} times"
    yield Figure(f"{name}: CPU", result, f"{times_cpu:g} times", ratio <= times_cpu)


def add_pods(node: Node, number: int) -> None:
    """Each has its API object, a veth pair, an OVS port and a port in OVN.

    The port is of type patch, as the userspace datapath would spend both cores polling thousands of links.
    """
    for _ in range(0, number, USUAL_PODS):
        pods = node.pods.add(USUAL_PODS, wired=False)
        node.ip(*(f"link add {pod.interface} up type veth peer name p{pod.interface[1:]}" for pod in pods))
        commands = []
        for pod, peer in zip(pods, reversed(pods), strict=True):
            commands += port_commands(pod, pod.interface)
            commands.append(["set", "Interface", pod.interface, "type=patch", f"options:peer={peer.interface}"])
        node.ovs.vsctl(*commands)
        node.ovn.nbctl(*(command for pod in pods for command in _logical_port(node, pod)))
    node.wait_until_healthy()


def _logical_port(node: Node, pod: Pod) -> Commands:
    addresses = f"{pod.mac} {pod.addresses[0]}"
    return [
        ["lsp-add", node.name, pod.logical_port],
        ["lsp-set-addresses", pod.logical_port, addresses],
        ["lsp-set-port-security", pod.logical_port, addresses],
        *(add_snat(node.plan, pod.addresses) if node.plan.options.snat == "pod" else []),
    ]


def _write_large_log(node: Node) -> None:
    """1 GiB, evenly over the last day."""
    pieces, now = 1024, time.time()
    with node.path(VSWITCHD_LOG).open("wb") as log:
        for piece in range(pieces):
            lines = routine_lines(100, now - 86400 * (1 - (piece + 1) / pieces))
            log.write(lines * ((1 << 20) // len(lines) + 1))


def _start_up(lab: Lab, node: Node) -> float:
    def once() -> float:
        began = time.monotonic()
        with node.agent("--kubeconfig", lab.agent_kubeconfig) as agent:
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


def idle(programs: list[Scraped], seconds: int = IDLE) -> list[Cost]:
    began = time.monotonic() + 1
    for second in range(WARM_UP + seconds + 1):
        time.sleep(max(0, began + second - time.monotonic()))
        if second == WARM_UP:
            before = [cpu_seconds(program.pid) for program in programs]
        for program in programs:
            if second % program.every == 0 and second < WARM_UP + seconds:
                program.scrape()
    return [
        Cost(resident_mib(program.pid), (cpu_seconds(program.pid) - start) / seconds * 1000)
        for program, start in zip(programs, before, strict=True)
    ]
