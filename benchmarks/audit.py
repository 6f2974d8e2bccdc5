"""What `nodeagent audit` costs: the workstation with 1,000 nodes and 5,000 Services, and the agent of a large node.

For the workstation, the API server, its pod proxy and all objects are real. One server plays every agent. Its digests
come from the product's own `Catalogue`, so this measures cost, and the tests judge the comparison.
"""

import asyncio
import json
import logging
import socket
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from ipaddress import ip_address, ip_network

import msgspec
from aiohttp import web

from benchmarks.node.large_node import BALANCERS, add_balancers
from benchmarks.node.main_threads import watch
from benchmarks.node.measuring import resident_mib
from lab.cluster import Lab
from lab.control_plane import objects
from lab.control_plane.api import Object
from lab.node import registration
from nodeagent.kube.objects import NodeObject
from nodeagent.ovn.comparison.catalogue import Catalogue
from nodeagent.ovn.comparison.layout import Layout, layout_of
from nodeagent.ovn.scan import Balancer, Details, Summary, bucket_of
from nodeagent.ovn.services import SLICE_LABEL, EndpointSlice, Service

SIZES = (250, 1250), (1000, 5000)  # nodes and Services
ADDRESSES = ip_network("198.18.0.0/22")  # reserved for benchmarks
STALE_EVERY, STALE_SERVICE = 100, "nodeagent/s1"
CALLERS = 12
# The command, and then its own CPU time and peak memory on standard error.
_MEASURED = """
import atexit, sys, time
from nodeagent.cli.main import main
peak = lambda: open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
atexit.register(lambda: print(time.process_time(), peak(), file=sys.stderr))
main()
"""


def _node(lab: Lab, number: int) -> Object:
    node, address = registration.node_object(lab.node.plan), f"{ADDRESSES[number + 1]}"
    gateway = {"mode": "shared", "ip-addresses": [f"{address}/22"], "node-port-enable": "true"}
    node["metadata"]["name"] = f"n{number}"
    node["metadata"]["annotations"] |= {
        registration.SUBNETS: json.dumps({"default": [f"10.{number // 256}.{number % 256}.0/24"]}),
        "k8s.ovn.org/host-cidrs": json.dumps([f"{address}/22"]),
        "k8s.ovn.org/l3-gateway-config": json.dumps({"default": gateway}),
    }
    node["status"]["addresses"] = [{"type": "InternalIP", "address": address}]
    return node


def _add_agent(lab: Lab, number: int) -> None:
    pods, name = "/api/v1/namespaces/nodeagent/pods", f"n{number}"
    spec = {"nodeName": name, "containers": [{"name": "nodeagent", "image": "nodeagent"}]}
    lab.api.create(pods, {"metadata": {"name": name, "labels": {"app.kubernetes.io/name": "nodeagent"}}, "spec": spec})
    lab.api.patch(f"{pods}/{name}/status", {"status": {"phase": "Running", "podIP": str(ADDRESSES[number + 1])}})


def _service(lab: Lab, number: int, nodes: int) -> tuple[Object, Object]:
    """A tenth have a node port, half of those with the policy Local. One in 1,000 has a pod on each node's host."""
    spec: Object = {"clusterIP": str(lab.node.plan.families[0].services[1000 + number]), "ports": [{"port": 80}]}
    if number % 10 == 0:
        spec |= {"type": "NodePort", "externalTrafficPolicy": "Local" if number % 20 else "Cluster"}
    homes = [(number + step) % nodes for step in range(3)]
    ends = {home: f"10.{home // 256}.{home % 256}.{5 + number % 200}" for home in homes}
    if number % 1000 == 2:
        ends = {home: str(ADDRESSES[home + 1]) for home in range(nodes)}
    metadata = {"name": f"s{number}", "labels": {SLICE_LABEL: f"s{number}"}}
    endpoints = [{"addresses": [ip], "nodeName": f"n{home}"} for home, ip in ends.items()]
    listed = {"addressType": "IPv4", "ports": [{"port": 8080}], "endpoints": endpoints}
    return {"metadata": metadata, "spec": spec}, {"metadata": metadata, **listed}


def _answers(lab: Lab) -> dict[str, tuple[bytes, bytes]]:
    """Each node's summary, and its rows for the one Service that some nodes have lost."""
    nodes = msgspec.convert(lab.api.get("/api/v1/nodes")["items"], list[NodeObject])
    layouts: list[Layout] = list(filter(None, (layout_of(each.metadata.name, each.digest()) for each in nodes)))
    whole, stale = Catalogue(layouts), Catalogue(layouts)
    for path, kind in (("/api/v1/services", Service), ("/apis/discovery.k8s.io/v1/endpointslices", EndpointSlice)):
        for item in msgspec.convert(lab.api.get(path)["items"], list[kind]):  # type: ignore[valid-type]
            whole.put(item)
            stale.put(item, is_gone=item.metadata.key == STALE_SERVICE)  # type: ignore[attr-defined]
    whole.settle()
    stale.settle()
    found = {}
    for node in layouts:
        own = whole if int(node.name[1:]) % STALE_EVERY else stale
        keys = own.in_bucket[bucket_of(STALE_SERVICE)]
        rows = tuple(Balancer(key, "", tuple(each.vip for each in own.plans[key].vips(node))) for key in keys)
        summary = Summary(node.name, own.digests(node), flows_digest=own.flows_digest(node))
        found[node.name] = msgspec.json.encode(summary), msgspec.json.encode(Details(rows))
    return found


async def _time_audit(lab: Lab, nodes: int, services: int) -> None:
    answers = _answers(lab)

    async def answer(request: web.BaseRequest) -> web.Response:
        number = int(ip_address(request.get_extra_info("sockname")[0])) - int(ADDRESSES[1])
        response = web.Response(body=answers[f"n{number}"]["buckets" in request.query])
        response.force_close()  # as the agent does
        return response

    runner = web.ServerRunner(web.Server(answer, logger=_quiet()))
    await runner.setup()
    await web.SockSite(runner, lab.control_plane.call(partial(socket.create_server, ("", 9068))), backlog=1024).start()
    command = sys.executable, "-c", _MEASURED, "audit", "-o", "json", "--kubeconfig", lab.admin_kubeconfig
    began = time.monotonic()
    result = await asyncio.to_thread(partial(lab.control_plane.run, *command, check=False))
    seconds = time.monotonic() - began
    await runner.cleanup()
    statuses = Counter(node["status"] for node in json.loads(result.stdout or '{"nodes": []}')["nodes"])
    stale = len(range(0, nodes, STALE_EVERY))
    if statuses != {"ok": nodes - stale, "warning": stale}:
        raise SystemExit(f"The report is wrong: {statuses} {result.stderr}")
    cpu, kib = map(float, result.stderr.split()[-2:])
    print(f"{nodes} nodes, {services} Services: {seconds:.1f} s, {cpu:.1f} s of CPU, {kib / 1024:.0f} MiB", flush=True)


def _quiet() -> logging.Logger:
    """The command tries TLS first, which is an error to a plain server."""
    logger = logging.getLogger("played agents")
    logger.disabled = True
    return logger


def workstation() -> None:
    print("Target: 60 s and 300 MiB. Each run has the 15 s wait before a difference is read again.")
    with Lab() as lab, ThreadPoolExecutor(4) as threads:
        lab.api.delete(lab.node.api_path)
        objects.create_namespace(lab.api, "nodeagent")
        lab.api.create("/api/v1/namespaces/nodeagent/serviceaccounts", {"metadata": {"name": "nodeagent-reader"}})
        lab.control_plane.ip(f"route add local {ADDRESSES} dev lo")
        for (had_nodes, had_services), (nodes, services) in zip(((0, 0), *SIZES), SIZES, strict=False):
            specs, slices = zip(*(_service(lab, n, nodes) for n in range(had_services, services)), strict=True)
            paths = "/api/v1/nodes", "/api/v1/namespaces/nodeagent/services", objects.slice_path("nodeagent")
            list(
                threads.map(
                    lab.api.create_all, paths, ([_node(lab, n) for n in range(had_nodes, nodes)], specs, slices)
                )
            )
            list(threads.map(partial(_add_agent, lab), range(had_nodes, nodes)))
            asyncio.run(_time_audit(lab, nodes, services))


def node() -> None:
    """Callers that heed no `Retry-After`, and ask for a new scan each time."""
    with Lab() as lab, ThreadPoolExecutor(CALLERS) as threads:
        add_balancers(lab.node)
        with lab.node.agent() as agent:
            agent.wait_until_informed()
            done, before, sizes = threading.Event(), resident_mib(agent.pid), []

            def call(_: int) -> Counter[int]:
                statuses = Counter[int]()
                while not done.wait(0.5):
                    statuses[agent.get("/audit").status] += 1
                    sizes.append(resident_mib(agent.pid))
                return statuses

            calls = threads.map(call, range(CALLERS))
            try:
                use = watch(lab.node, 60)["northbound"]
            finally:
                done.set()
            statuses = sum(calls, Counter[int]())
    print(f"{BALANCERS} load balancers, {CALLERS} callers for a minute: {dict(statuses)}. Target: 3%, 250 ms.")
    print(f"northbound: {use.share:.1%} of its main thread, {use.longest_hold * 1000:.0f} ms at most at once")
    print(f"agent: {before:.1f} MiB before, {max(sizes):.1f} at most, {sizes[-1]:.1f} at the end")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("workstation", "node"):
        {"workstation": workstation, "node": node}[part]()
