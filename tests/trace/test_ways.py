"""Hairpins, node ports, many backends and user-defined networks, on one real node."""

import json
import re
from contextlib import ExitStack
from ipaddress import ip_address

import pytest

from lab import services
from lab.addresses import host_port
from lab.agent import reasons
from lab.faults.user_networks import primary_networks
from lab.node import health, logical, policies
from lab.node.ovs import entries
from lab.waiting import wait_until
from nodeagent.sources.trace.following import MAX_BRANCHES
from tests.scenarios.reading import finding
from tests.trace.test_lab import name, trace


def test_a_hairpin_has_the_source_that_ovn_gives_it(node):
    pod, hairpin = node.check_target, node.plan.families[0].masquerade[5]
    policy = policies.Policy("no-ingress", pod, "Ingress")
    allowed = node.name, "to-lport", 1001, f"ip{hairpin.version}.src == {hairpin}"
    with services.service([node], "self", [pod]) as vip, ExitStack() as undo:
        policies.apply(node.ovn, policy)
        undo.callback(policies.delete, node.ovn, policy)
        denied = trace(node, name(pod), vip)
        node.ovn.nbctl(["acl-add", *allowed, "allow-related"])  # as ovnkube does for each switch
        undo.callback(node.ovn.nbctl, ["acl-del", *allowed])
        answer = trace(node, name(pod), vip)
    assert denied["ending"] == "policy"
    assert answer["ending"] == "port", answer
    assert answer["last_seen"]["pod"] == name(pod)


@pytest.mark.parametrize("options", [{}, {"canary": True, "gateway_mode": "local"}], ids=["shared", "local"])
def test_a_node_port_leads_to_its_pod(labs, options):
    node = labs(**options).node
    node_port = host_port(node.plan.address, services.NODE_PORT)
    with services.service([node], "web", [node.check_target]):
        answers = [trace(node, source, node_port) for source in ("host", "203.0.113.9")]
        assert trace(node, "host", host_port(node.plan.address, 22))["ending"] == "host"
    assert [(each["ending"], each["last_seen"]["pod"]) for each in answers] == [("port", name(node.check_target))] * 2
    assert trace(node, "host", node_port)["ending"] == "unfollowed"


def test_the_way_in_to_a_load_balancers_address_ends_as_a_real_connection_does(lab):
    node, pod, outsider = lab.node, lab.node.check_target, lab.control_plane
    external, key = ip_address("198.51.100.7"), f"{pod.namespace}/web"
    vip = host_port(external, services.PORT)

    with services.service([node], "web", [pod], external=external), ExitStack() as undo:
        outsider.ip(f"route add {external} via {node.plan.address}")
        undo.callback(outsider.ip, f"route delete {external}")
        wait_until(lambda: health.answers_tcp(outsider, external, services.PORT), "the load balancer to answer")
        answer = trace(node, "203.0.113.9", vip)
        assert (answer["ending"], answer["last_seen"]["pod"]) == ("port", name(pod))
        assert trace(node, "203.0.113.9", host_port(external, 81))["ending"] == "unfollowed"
        assert [trace(node, "host", each)["ending"] for each in (vip, host_port(external, 81))] == [
            "unfollowed",
            "uplink",
        ]
        services.set_backends(node, key, "tcp", vip, [])
        assert trace(node, "203.0.113.9", vip)["ending"] == "no_backends"
        balancer = logical.balancer_name(node.plan, key, "tcp", "router+switch")
        node.ovn.nbctl(["remove", "Load_Balancer", balancer, "vips", f'"{vip}"'])
        answer = trace(node, "203.0.113.9", vip)
        assert not health.answers_tcp(outsider, external, services.PORT)
        assert (answer["verdict"], answer["ending"]) == ("dropped", "untranslated")
        # As ovnkube does for a Local traffic policy with a backend on the host network.
        own = host_port(node.plan.address, 8080)
        flow = f"priority=111,tcp,nw_dst={external},actions=ct(commit,zone=64003,nat(dst={own}),table=6)"
        node.ovs.add_flows("br-ex", [f"cookie=0x111,{flow}", "cookie=0x111,table=6,actions=LOCAL"])
        undo.callback(node.ovs.delete_flows, "br-ex", "cookie=0x111/-1")
        answer = trace(node, "203.0.113.9", vip)
        assert (answer["ending"], answer["last_seen"]["destination"]) == ("host", own)


@pytest.mark.parametrize(("dead", "count"), [(2, "1 of 3"), (20, f"1 of the first [2-{MAX_BRANCHES}]")])
def test_each_backend_is_followed_up_to_a_bound(node, dead, count):
    plan, vip = node.plan, host_port(node.plan.families[0].services[90], 80)
    addresses = [node.check_target.addresses[0], *(plan.subnets[0][100 + n] for n in range(dead))]
    node.ovn.nbctl(*logical.balancer(plan, "a/b", "tcp", "switch", vip, [host_port(ip, 8080) for ip in addresses]))
    try:
        answer = trace(node, name(node.check_target), vip)
    finally:
        node.ovn.nbctl(["lb-del", logical.balancer_name(plan, "a/b", "tcp", "switch")])
    assert answer["verdict"] != "delivered"
    assert re.search(f"{count} backends gets through.$", answer["summary"])  # a busy machine has time for fewer


def attach(node, undo, network, pod):
    """A second port for the pod. Its MAC does not follow from its address."""
    port, mac = f"shop.net_{pod.logical_port}", "02:00:00:00:00:33"
    ids = {"iface-id": port, "attached_mac": mac, "ip_addresses": "10.210.0.3/24"}
    ids |= {"k8s.ovn.org/network": network.name, "k8s.ovn.org/nad": "shop/net"}
    node.ip("link add udn up type veth peer name udn-pod")
    undo.callback(node.ip, "link delete udn")
    node.ovs.vsctl(["add-port", "br-int", "udn"], ["set", "Interface", "udn", *entries("external_ids", ids)])
    undo.callback(node.ovs.vsctl, ["del-port", "udn"])
    node.ovn.nbctl(
        ["lsp-add", network.switch, port],
        ["lsp-set-addresses", port, f"{mac} 10.210.0.3"],
        ["lr-route-add", network.router, node.plan.families[0].vip, "10.210.0.2"],
    )


def test_a_pod_is_traced_on_its_primary_network_and_a_drop_there_is_reported(lab):
    node, pod = lab.node, name(lab.node.check_target)
    network = primary_networks(node)[1]
    with ExitStack() as undo:
        network.build(undo)
        attach(node, undo, network, node.check_target)
        answer = trace(node, pod, node.plan.vip)
        assert (answer["verdict"], answer["network"]) == ("delivered", network.name), answer
        assert f"Leaves OVS to the host by {network.port}" in answer["steps"]
        assert any(step.endswith(f"from {network.masquerade(node.plan.families[0])}") for step in answer["steps"])
        assert trace(node, pod, "10.210.0.2:80", "--network", "shop/net")["ending"] == "host"
        assert trace(node, pod, node.plan.vip, "--network", "default")["network"] == ""
        for fault in (f"link set {network.port} down", f"rule flush priority 2000 table {network.table}"):
            node.ip(fault)
            answer = trace(node, pod, node.plan.vip)
            assert (answer["verdict"], answer["ending"]) == ("dropped", "no_way_back"), answer
            network.configure_host()
        node.ovn.nbctl(["lr-policy-add", network.router, 2000, "ip4.src == 10.210.0.3", "drop"])
        with node.agent("--interval=1s", "--pod-grace=1s", "--kubeconfig", lab.agent_kubeconfig) as agent:
            report = agent.wait_for(lambda report: "UserDefinedNetworkBroken" in reasons(report))
            assert f"On the network {network.name}, TCP from {pod}" in str(finding(report, "UserDefinedNetworkBroken"))
            node.ovn.nbctl(["lr-policy-del", network.router])
            agent.wait_for(lambda report: "UserDefinedNetworkBroken" not in reasons(report))
        node.ovn.nbctl(["lr-nat-del", network.router])
        node.ip(f"route flush dev {network.port}")  # a VRF keeps its subnet out of the main table
        assert "routes the replies, to 10.210.0.3, by" in trace(node, pod, node.plan.vip)["summary"]


def test_a_flow_that_drops_the_way_out_is_reported_with_no_probe(lab):
    node = lab.node
    rule = logical.CLUSTER_ROUTER, 2000, "ip4.dst == 203.0.113.0/24"
    with ExitStack() as undo:
        node.ovn.nbctl(["lr-policy-add", *rule, "drop"])
        undo.callback(node.ovn.nbctl, ["lr-policy-del", *rule])
        report = json.loads(node.diagnose("-o", "json", "--kubeconfig", lab.agent_kubeconfig).stdout)
    assert finding(report, "PacketDroppedByFlow")["evidence"]["target"] == "203.0.113.1:443"
