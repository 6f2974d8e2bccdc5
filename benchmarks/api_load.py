"""What agents cost the API servers: healthy, with one stopped, in three kinds of outage, and as the API comes back.

The load is that of a few lab nodes, each with a canary and a daemon with default settings. Requests and watches are the
API servers' own counts, and connections are the SYN packets that reach their machine, retransmissions included. For the
return after an outage, many more daemons share one node.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.node.measuring import HEADING, Figure
from lab.addresses import API_PORT
from lab.cluster import Lab
from lab.control_plane.api import Api
from lab.errors import LabError
from lab.faults.firewall import filter_from_node
from lab.waiting import wait_until

LARGE_CLUSTER = 5000
BURST_SECONDS = 5
MOST_WHEN_HEALTHY, MOST_IN_AN_OUTAGE = 8, 15  # requests of a node in a minute
_SYN_COUNTER = f"""
table inet load {{
    counter syns {{}}
    chain input {{
        type filter hook input priority -10; iifname lan tcp dport {API_PORT} tcp flags syn / syn,ack counter name syns
    }}
}}
"""


class Meter:
    def __init__(self, lab: Lab, agents: int) -> None:
        self._plane = plane = lab.control_plane
        self._agents = agents
        self._apis = [Api(plane, address, plane.authority, plane.admin) for address in plane.addresses]
        plane.run("nft", "-f", "-", stdin=_SYN_COUNTER)

    def report_load(self, state: str, seconds: float, during: AbstractContextManager[object]) -> float:
        """Returns a node's requests a minute. Counts from before the state begins, to include its first rush."""
        before, connections_before = self._pages(), self._connections()
        with during:
            time.sleep(seconds)
            connections = (self._connections() - connections_before) / seconds / self._agents
            pages = self._pages()
        requests = sum(_requests(page) - _requests(before[api]) for api, page in pages.items()) / seconds / self._agents
        watches = sum(_watches(page, "nodes", "endpoints", "pods") for page in pages.values()) / self._agents
        each = f"{60 * requests:>12.1f} {60 * connections:>15.1f} {watches:>8.1f}"
        all_nodes = "".join(f"{LARGE_CLUSTER * figure:>15,.0f}" for figure in (requests, connections, watches))
        print(f"{state:<20}{each}  |{all_nodes}", flush=True)
        return 60 * requests

    def wait_for_return(self) -> list[float]:
        """An agent is back when it watches its Node again. The clock runs while the servers are still starting."""
        began = time.monotonic()
        times: list[float] = []

        def all_are_back() -> bool:
            with suppress(OSError, LabError):
                back = sum(_watches(page, "nodes") for page in self._pages().values())
                times.extend([time.monotonic() - began] * (back - len(times)))
            return len(times) >= self._agents

        wait_until(all_are_back, "every agent to come back", timeout=400, interval=0.5)
        for server in self._plane.api_servers:
            server.start()
        return times

    def report_return(self, state: str) -> None:
        times = self.wait_for_return()
        burst = max(sum(start <= moment < start + BURST_SECONDS for moment in times) for start in times) / len(times)
        print(
            f"After {state}, half were back in {times[len(times) // 2]:.0f} s and all in {times[-1]:.0f} s; "
            f"{burst:.0%} came in the busiest {BURST_SECONDS} s, "
            f"which is {burst * LARGE_CLUSTER / BURST_SECONDS:,.0f} a second of {LARGE_CLUSTER:,}",
            flush=True,
        )

    def _connections(self) -> float:
        listing = json.loads(self._plane.run("nft", "--json", "list counter inet load syns").stdout)
        return float(listing["nftables"][-1]["counter"]["packets"])

    def _pages(self) -> dict[Api, str]:
        """The metrics of each running server. With etcd frozen the counts are taken at once, and sent much later."""
        running = [api for api, server in zip(self._apis, self._plane.api_servers, strict=True) if server.running]
        with ThreadPoolExecutor() as threads:
            pages = threads.map(lambda api: api.request("GET", "/metrics").text, running)
        return dict(zip(running, pages, strict=True))


def _requests(page: str) -> float:
    """The servers' own requests, and ours, are exempt from flow control."""
    name = "apiserver_flowcontrol_dispatched_requests_total"
    return _sum(page, name, lambda labels: labels["flow_schema"] != "exempt")


def _watches(page: str, *resources: str) -> int:
    def is_an_agents(labels: dict[str, str]) -> bool:
        is_narrow = labels["scope"] == "resource" or labels["resource"] == "pods"
        return labels["verb"] == "WATCH" and labels["resource"] in resources and is_narrow

    own = "pods" in resources  # each server has one watch of pods for itself
    return round(_sum(page, "apiserver_longrunning_requests", is_an_agents)) - own


def _sum(page: str, name: str, wanted: Callable[[dict[str, str]], bool]) -> float:
    lines = "\n".join(line for line in page.splitlines() if line.startswith(name + "{"))
    families = text_string_to_metric_families(lines)
    return sum(sample.value for family in families for sample in family.samples if wanted(sample.labels))


@contextmanager
def one_server_stopped(lab: Lab) -> Iterator[None]:
    second = lab.control_plane.api_servers[1]
    second.kill()
    yield
    second.start()


@contextmanager
def servers_stopped(lab: Lab) -> Iterator[None]:
    servers = lab.control_plane.api_servers
    for server in servers:
        server.kill()
    yield
    for server in servers:
        server.launch()


@contextmanager
def packets_dropped(lab: Lab) -> Iterator[None]:
    with ExitStack() as undo:
        for node in lab.nodes:
            filter_from_node(node, undo, f"tcp dport {API_PORT} drop")
        yield


@contextmanager
def etcd_frozen(lab: Lab) -> Iterator[None]:
    lab.control_plane.etcd.freeze()
    yield
    lab.control_plane.etcd.thaw()


OUTAGES = {"servers stopped": servers_stopped, "packets dropped": packets_dropped, "etcd frozen": etcd_frozen}


def measure_load(nodes: int, seconds: float) -> None:
    with Lab(api_servers=2, nodes=nodes, tunnels=True, canary=True) as lab, ExitStack() as stack:
        meter = Meter(lab, nodes)
        for node in lab.nodes:
            stack.enter_context(node.agent("--kubeconfig", lab.agent_kubeconfig)).wait_until_informed()
        print(f"{nodes} nodes, 2 API servers.{'Each node':>34}  |{f'{LARGE_CLUSTER:,} nodes':>45}")
        print(f"{'':<20}requests/min connections/min  watches  |     requests/s  connections/s        watches")
        healthy, outages = meter.report_load("healthy", 2 * seconds, nullcontext()), {}
        for state, outage in {"one server stopped": one_server_stopped, **OUTAGES}.items():
            outages[state] = meter.report_load(state, seconds, outage(lab))
            meter.wait_for_return()
    measure, (most, worst) = "API requests of a node in a minute", max((n, state) for state, n in outages.items())
    print(HEADING)
    print(Figure(f"{measure}, healthy", f"{healthy:.1f}", str(MOST_WHEN_HEALTHY), healthy <= MOST_WHEN_HEALTHY))
    result = f"{most:.1f}, with {worst}"
    print(Figure(f"{measure}, in the worst outage", result, str(MOST_IN_AN_OUTAGE), most <= MOST_IN_AN_OUTAGE))


def measure_return(agents: int, seconds: float) -> None:
    with Lab(api_servers=2) as lab, ExitStack() as stack:
        meter = Meter(lab, agents)
        for port in range(9100, 9100 + agents):
            arguments = (f"--web.listen-address=127.0.0.1:{port}", f"--state-dir=/var/lib/nodeagent-{port}")
            stack.enter_context(lab.node.agent(*arguments, port=port)).wait_until_informed()
        print(f"{agents} agents, 2 API servers.")
        for state, outage in OUTAGES.items():
            with outage(lab):
                time.sleep(seconds)
            meter.report_return(state)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=3, help="for the load; 0 leaves that part out")
    parser.add_argument("--agents", type=int, default=60, help="for the return; 0 leaves that part out")
    parser.add_argument("--seconds", type=float, default=120, help="of each outage; healthy takes twice as long")
    options = parser.parse_args()
    if options.nodes:
        measure_load(options.nodes, options.seconds)
    if options.agents:
        measure_return(options.agents, options.seconds)


if __name__ == "__main__":
    main()
