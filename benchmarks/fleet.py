"""How long `nodeagent fleet` takes over 1,000 agents, a tenth of them dark.

The API server, its pod proxy, the Nodes and the pods are real. One server plays every agent, with a real agent's page.
Every other agent has TLS, which is the worst case for guessing the scheme.
"""

import asyncio
import json
import re
import socket
import ssl
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from ipaddress import ip_address, ip_network

from aiohttp import web

from lab.cluster import Lab
from lab.control_plane import objects
from lab.faults.firewall import filter_input
from lab.node import registration

AGENTS = 1000
DARK = range(0, AGENTS, 10)
ADDRESSES = ip_network("198.18.0.0/22")  # reserved for benchmarks
PLAIN_PORT, TLS_PORT = 9068, 9069
RUNS = 3


def add_node(lab: Lab, number: int) -> None:
    name, address = f"n{number}", str(ADDRESSES[number + 1])
    node = registration.node_object(lab.node.plan)
    subnet = f"10.{number // 256}.{number % 256}.0/24"
    node["metadata"]["name"] = name
    node["metadata"]["annotations"] |= {
        registration.SUBNETS: json.dumps({"default": [subnet]}),
        "k8s.ovn.org/node-chassis-id": name,
    }
    node["status"]["addresses"] = [{"type": "InternalIP", "address": address}]
    lab.api.create("/api/v1/nodes", node)
    port = TLS_PORT if number % 2 else PLAIN_PORT
    pod = {
        "metadata": {"name": name, "labels": {"app.kubernetes.io/name": "nodeagent"}},
        "spec": {
            "nodeName": name,
            "containers": [{"name": "nodeagent", "image": "nodeagent", "ports": [{"containerPort": port}]}],
        },
    }
    pods = "/api/v1/namespaces/nodeagent/pods"
    lab.api.create(pods, pod)
    lab.api.patch(f"{pods}/{name}/status", {"status": {"phase": "Running", "podIP": address}})


async def serve_agents(lab: Lab, page: str) -> web.ServerRunner:
    async def answer(request: web.BaseRequest) -> web.Response:
        local = ip_address(request.get_extra_info("sockname")[0])
        name = f"n{int(local) - int(ADDRESSES[1])}"
        text = re.sub(r"(?<=\nnodeagent_last_run_timestamp_seconds )\S+", str(time.time()), page)
        response = web.Response(text=text.replace('node="w0"', f'node="{name}"'))
        response.force_close()  # as the agent does
        return response

    pair = lab.control_plane.authority.issue("agent", "/CN=nodeagent")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(pair.certificate, pair.key)
    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    for port, context in ((PLAIN_PORT, None), (TLS_PORT, tls)):
        listener = lab.control_plane.call(partial(socket.create_server, ("", port)))
        await web.SockSite(runner, listener, ssl_context=context, backlog=1024).start()
    return runner


def time_fleet(lab: Lab, via: str) -> float:
    # With as few descriptors as macOS allows.
    command = f"ulimit -n 256; exec nodeagent fleet -o json --via {via} --kubeconfig {lab.admin_kubeconfig}"
    began = time.monotonic()
    result = lab.control_plane.run("sh", "-c", command, check=False)
    seconds = time.monotonic() - began
    statuses = Counter(node["status"] for node in json.loads(result.stdout)["nodes"])
    if statuses != {"ok": AGENTS - len(DARK), "unknown": len(DARK)}:
        raise SystemExit(f"The report is wrong: {statuses}")
    return seconds


async def measure(lab: Lab, page: str) -> None:
    runner = await serve_agents(lab, page)
    print(f"nodeagent fleet: {AGENTS} agents, {len(DARK)} down, pages of {len(page) >> 10} KiB. Target: under 30 s.")
    for via in ("proxy", "direct"):
        runs = sorted([await asyncio.to_thread(time_fleet, lab, via) for _ in range(RUNS)])
        print(f"--via {via:<6}  {runs[RUNS // 2]:.1f} s (median of {RUNS}; {runs[0]:.1f} to {runs[-1]:.1f})")
    await runner.cleanup()


def main() -> None:
    with Lab() as lab, ExitStack() as undo:
        with lab.node.agent() as agent:
            agent.wait_until_informed()
            page = agent.get("/metrics").text
        lab.api.delete(lab.node.api_path)
        objects.create_namespace(lab.api, "nodeagent")
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(partial(add_node, lab), range(AGENTS)))
        lab.control_plane.ip(f"route add local {ADDRESSES} dev lo")
        dark = ", ".join(str(ADDRESSES[number + 1]) for number in DARK)
        filter_input(lab.control_plane, undo, [f"ip daddr {{ {dark} }} drop"])
        asyncio.run(measure(lab, page))


if __name__ == "__main__":
    main()
