"""`nodeagent audit` against real agents, OVN, OVS and API."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from lab import services
from lab.control_plane.objects import slice_path
from lab.faults import egress_ips
from lab.node import logical
from lab.node.gateway import BRIDGE
from lab.node.ovs import entries
from lab.waiting import wait_until

ALL_OK = {"w0": "ok", "w1": "ok", "w2": "ok"}
EGRESS_IPS = "/apis/k8s.ovn.org/v1/egressips"


def audit(fleet, *arguments):
    result = fleet.command("audit", "-o", "json", "--settle=100ms", *arguments)
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


def causes(report):
    return {node["node"]: node["reason"] or node["problem"] or node["status"] for node in report["nodes"]}


@pytest.fixture(scope="module")
def orders(fleet):
    """A node port's one pod, on the first node."""
    (pod,) = fleet.lab.node.pods.add(app="orders", age=600)
    with services.service(fleet.lab.nodes, "orders", [pod]) as vip:
        yield pod, vip
    fleet.lab.node.pods.remove([pod])


def set_backends(node, pod, vip, *addresses):
    name = logical.balancer_name(node.plan, f"{pod.namespace}/orders", "tcp", "router+switch")
    (row,) = node.ovn.find("Load_Balancer", f'name="{name}"')
    backends = ",".join(f"{address}:8080" for address in addresses)
    node.ovn.nbctl(["set", "Load_Balancer", row, *entries("vips", {vip: backends})])


def test_a_stale_backend_and_a_lost_flow_mark_their_nodes_and_clear(fleet, orders):
    pod, vip = orders
    _, second, third = fleet.lab.nodes
    flow = third.run("ovs-ofctl", "dump-flows", "--no-stats", BRIDGE, "tcp,tp_dst=30080").stdout.strip()
    with ExitStack() as undo:
        set_backends(second, pod, vip, pod.addresses[0], "10.131.9.9")
        undo.callback(set_backends, second, pod, vip, pod.addresses[0])
        third.ovs.delete_flows(BRIDGE, "tcp,tp_dst=30080")
        undo.callback(third.ovs.add_flows, BRIDGE, [flow])
        result = fleet.command("audit", "--settle=100ms")
        assert causes(audit(fleet, "-l", "kubernetes.io/hostname=w0")) == {"w0": "ok"}
    assert result.returncode == 1
    assert "3 nodes (2 warning, 1 ok)" in result.stdout
    assert f"w1: Service {pod.namespace}/orders has the stale backend 10.131.9.9:8080 for {vip}/TCP" in result.stdout
    assert f"w2: Service {pod.namespace}/orders lacks the gateway bridge's flow for node port 30080" in result.stdout
    assert fleet.command("audit", "--strict").returncode == 0


def audit_during(fleet, change):
    with ThreadPoolExecutor(1) as threads:
        auditing = threads.submit(audit, fleet, "--settle=2s")
        for turn in range(250):
            change(turn)
            if auditing.done():
                break
            time.sleep(0.2)
    return auditing.result()


def test_rows_or_a_service_that_are_still_changing_are_no_fault(fleet, orders):
    pod, vip = orders
    node, path = fleet.lab.nodes[1], slice_path(pod.namespace, "orders")
    with ExitStack() as undo:
        undo.callback(set_backends, node, pod, vip, pod.addresses[0])
        assert causes(audit_during(fleet, lambda turn: set_backends(node, pod, vip, f"10.131.9.{turn}"))) == ALL_OK
        report = audit_during(fleet, lambda turn: fleet.api.patch(path, {"metadata": {"labels": {"n": str(turn)}}}))
    assert causes(report) == ALL_OK
    assert [each["not_tried"] for each in report["nodes"]] == [[], ["Services that kept changing"], []]


def test_an_egress_address_on_two_nodes_is_a_conflict(fleet):
    first, second, _ = fleet.lab.nodes
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {"group": "k8s.ovn.org", "scope": "Cluster", "names": {"plural": "egressips", "kind": "EgressIP"}}
    spec["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    kind = {"metadata": {"name": "egressips.k8s.ovn.org"}, "spec": spec}
    fleet.api.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", kind)
    wait_until(lambda: fleet.api.answers(EGRESS_IPS), "EgressIPs are served")
    address = str(first.plan.families[0].machines[200])
    with ExitStack() as undo:
        egress_ips.on_primary_nic(first, undo)
        item = {"apiVersion": "k8s.ovn.org/v1", "kind": "EgressIP", "metadata": {"name": "shop"}}
        item["spec"] = {"egressIPs": [address], "podSelector": {"matchLabels": {"app": "egress"}}}
        fleet.api.create(EGRESS_IPS, item | {"status": {"items": [{"egressIP": address, "node": "w0"}]}})
        undo.callback(fleet.api.delete, f"{EGRESS_IPS}/shop")
        assert causes(audit(fleet)) == ALL_OK
        egress_ips.on_primary_nic(second, undo)
        report = audit(fleet)
    assert causes(report) == ALL_OK | {"w0": "EgressIPConflict", "w1": "EgressIPConflict"}
    assert report["differences"][0]["problem"] == "is translated on w0, w1, and assigned to w0"


@pytest.mark.parametrize("query", ["max_age=-1", "buckets=a", "buckets=" + ",".join(["1"] * 65), "bridge=br-int"])
def test_a_request_that_makes_no_sense_is_refused(fleet, query):
    response = fleet.lab.node.daemon.get(f"/audit?{query}")
    assert (response.status, response.text.startswith("Ask for /audit")) == (400, True)
