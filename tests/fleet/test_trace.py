"""One trace across real nodes, by a user who has only the shipped role."""

import json
import socket
from contextlib import ExitStack
from ipaddress import ip_address

import pytest

from lab import services
from lab.addresses import host_port
from lab.cluster import Lab
from lab.control_plane import objects
from lab.control_plane.objects import slice_path
from lab.node import health, logical, policies
from lab.waiting import wait_until
from tests.fleet.laptop import FOR_READERS, Fleet

POLICIES = "/apis/networking.k8s.io/v1/namespaces/shop/networkpolicies"
OUTSIDER = "203.0.113.9"
DUMP = "ovs-appctl dpctl/dump-conntrack"


@pytest.fixture(scope="module")
def cluster():
    with ExitStack() as stack:
        lab = stack.enter_context(Lab(nodes=2, tunnels=True))
        cluster = Fleet(lab)
        objects.ensure_namespace(lab.api, "shop")
        near = lab.node
        (cluster.cart,) = near.pods.add(app="cart", namespace="shop", labels={"app": "cart"})
        cluster.orders = [node.pods.add(app="orders", namespace="shop")[0] for node in lab.nodes]
        stack.enter_context(services.service(lab.nodes, "orders", cluster.orders))
        for node in lab.nodes:
            cluster.add_pod(node.name, str(node.plan.address))
        yield cluster


@pytest.fixture
def trace(cluster):
    """With new agents, so that one test does not use up the next one's share of OVS's time."""

    def run(*arguments):
        done = cluster.command("trace", *arguments, "-o", "json")
        assert done.stdout, done.stderr
        answer = json.loads(done.stdout)
        assert done.returncode == {"delivered": 0, "dropped": 2, "unknown": 3}[answer["verdict"]]
        return answer

    with ExitStack() as stack:
        near, far = cluster.lab.nodes
        run.far_agent = stack.enter_context(ExitStack())
        for agent in stack.enter_context(near.agent(FOR_READERS)), run.far_agent.enter_context(far.agent(FOR_READERS)):
            agent.wait_until_informed()
        yield run


def name(pod):
    return f"{pod.namespace}/{pod.name}"


def test_each_backend_is_followed_to_its_pod_and_held_against_the_api(cluster, trace):
    near, far = cluster.orders
    answer = trace(name(cluster.cart), "svc/shop/orders")
    assert (answer["verdict"], answer["notes"]) == ("delivered", [])
    assert answer["summary"].endswith("2 of 2 backends get through.")
    assert [way["last_seen"]["pod"] for way in answer["branches"]] == [name(near), name(far)]
    steps = answer["branches"][1]["steps"]
    assert (steps[0][:17], steps[-1]) == ("w0: Enters br-int", f"w1: Leaves OVS to pod {name(far)}")
    path, moved = slice_path("shop", "orders"), [near, cluster.cart]
    cluster.api.patch(path, {"endpoints": services.endpoints(moved)})
    try:
        stale = trace(name(cluster.cart), answer["destination"])
    finally:
        cluster.api.patch(path, {"endpoints": services.endpoints(cluster.orders)})
    assert (stale["ending"], stale["backend"]) == ("stale_backend", host_port(far.addresses[0], 8080))
    assert stale["summary"].endswith("1 of 2 backends gets through.")
    assert f"The API has {cluster.cart.addresses[0]}:8080 too, which OVN lacks." in stale["notes"]


def test_a_lost_load_balancer_is_named_from_a_pod_and_from_outside(cluster, trace):
    node, external = cluster.lab.node, ip_address("198.51.100.7")
    with services.service([node], "stats", cluster.orders, "udp", external):
        node.ovn.nbctl(
            ["clear", "Load_Balancer", logical.balancer_name(node.plan, "shop/stats", "udp", "router+switch"), "vips"]
        )
        answers = [trace("--node=w0", OUTSIDER, "svc/shop/stats")]  # before the router knows its next hop
        gateway = node.plan.families[0].gateway
        wait_until(lambda: health.answers_tcp(node, gateway, 9, cluster.cart), "the router to learn its next hop")
        node.ovn.wait_for_flows()
        answers.append(trace(name(cluster.cart), "svc/shop/stats"))
    for answer in answers:
        assert (answer["verdict"], "no load balancer" in answer["summary"]) == ("dropped", True), answer
        assert answer["notes"] == ["The API has endpoints for it. `nodeagent audit` shows what w0 lacks."]


def test_a_standing_udp_flow_is_stale_once_its_backend_no_longer_serves(cluster, trace):
    (near, far), node, path = cluster.orders, cluster.lab.node, slice_path("shop", "stats")
    address = node.plan.families[0].services[81]
    with ExitStack() as undo:
        vip = undo.enter_context(services.service([node], "stats", [near], "udp"))
        flow = undo.enter_context(health.open_socket(node, cluster.cart, address, socket.SOCK_DGRAM))

        def is_tracked():
            flow.sendto(b"", (str(address), services.PORT))
            return f"reply=(src={near.addresses[0]}," in node.run("sh", "-c", f"{DUMP} | grep udp", check=False).stdout

        wait_until(is_tracked, "the flow to get a backend")
        services.set_backends(node, "shop/stats", "udp", vip, [far])
        leaving, ready = services.endpoints([near, far])
        leaving["conditions"] = {"ready": False, "serving": True, "terminating": True}
        cluster.api.patch(path, {"endpoints": [leaving, ready]})
        flow.sendto(b"", (str(address), services.PORT))
        draining = trace(name(cluster.cart), "svc/shop/stats")
        cluster.api.patch(path, {"endpoints": [ready]})
        flow.sendto(b"", (str(address), services.PORT))
        stale, port = trace(name(cluster.cart), "svc/shop/stats"), flow.getsockname()[1]
    assert (draining["verdict"], draining["next_steps"]) == ("delivered", [])
    assert draining["notes"] == ["Conntrack has 1 standing UDP flow from this source to this address."]
    assert f"source port {port} to the backend {near.addresses[0]}:8080, which is gone (on w0)." in stale["summary"]
    assert [way["ending"] for way in stale["branches"]] == ["port", "stale_flow"]
    assert [(step["text"][:3], step["disruptive"]) for step in stale["next_steps"]] == [("w0:", False), ("w0:", True)]


def test_a_drop_that_the_apis_policy_allows_is_a_stale_copy(cluster, trace):
    pod, far = cluster.orders[1], cluster.lab.nodes[1]
    policy = policies.Policy("from-cart", pod, "Ingress")

    def admitting(app):
        return {"spec": {"podSelector": {}, "ingress": [{"from": [{"podSelector": {"matchLabels": {"app": app}}}]}]}}

    with ExitStack() as undo:
        policies.apply(far.ovn, policy)
        undo.callback(policies.delete, far.ovn, policy)
        cluster.api.create(POLICIES, {"metadata": {"name": policy.name}, **admitting("till")})
        undo.callback(cluster.api.delete, f"{POLICIES}/{policy.name}")
        meant = trace(name(cluster.cart), f"{name(pod)}:8080")
        cluster.api.patch(f"{POLICIES}/{policy.name}", admitting("cart"))
        stale = trace(name(cluster.cart), f"{name(pod)}:8080")
    assert (meant["ending"], meant["notes"]) == ("policy", [])
    assert meant["summary"].endswith("shop/from-cart: no ingress rule allows it (on w1).")
    assert stale["notes"][0] == "In the API, NetworkPolicy shop/from-cart allows it."
    assert "on w1 is stale" in stale["notes"][1]


def test_the_way_in_and_a_far_agent_that_is_gone(cluster, trace):
    answer = trace("--node", "w0", OUTSIDER, "svc/shop/orders")
    assert answer["destination"] == host_port(cluster.lab.node.plan.address, services.NODE_PORT)
    assert (answer["verdict"], answer["steps"][0]) == ("delivered", f"w0: Enters br-ex by the uplink, from {OUTSIDER}")
    assert [way["last_seen"]["pod"] for way in answer["branches"]] == list(map(name, cluster.orders))
    trace.far_agent.close()
    answer = trace(name(cluster.cart), "svc/shop/orders:80")
    assert (answer["verdict"], answer["ending"]) == ("unknown", "unfollowed")
    assert "w1: the agent does not answer" in answer["summary"]


def test_the_egress_node_and_address_are_named(cluster, trace):
    (near, far), source = cluster.lab.nodes, cluster.cart.addresses[0]
    family = near.plan.families[0]
    match, egress = f"ip4.src == {source}", family.machines[100]
    with ExitStack() as undo:
        near.ovn.nbctl(["lr-policy-add", logical.CLUSTER_ROUTER, 100, match, "reroute", family.transit[3]])
        undo.callback(near.ovn.nbctl, ["lr-policy-del", logical.CLUSTER_ROUTER, 100, match])
        far.ovn.nbctl(
            ["--policy=src-ip", "lr-route-add", logical.CLUSTER_ROUTER, family.cluster, family.join[3]],
            ["lr-nat-add", far.plan.gateway_router, "snat", egress, source],
        )
        undo.callback(
            far.ovn.nbctl,
            ["--policy=src-ip", "lr-route-del", logical.CLUSTER_ROUTER, family.cluster],
            ["lr-nat-del", far.plan.gateway_router, "snat", source],
        )
        answer = trace(name(cluster.cart), host_port(family.api_server(0), 6443))
    assert answer["summary"].endswith(f"by the uplink eth0 of w1, from {egress}.")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("shop/gone svc/shop/orders", "there is no pod shop/gone"),
        ("CART svc/shop/orders:81", "It has: 80/TCP"),
        ("CART svc/shop/orders --node w1", "runs on w0"),
        ("host 172.30.0.1:443", "give --node NAME"),
    ],
)
def test_a_wrong_name_is_one_line(cluster, arguments, words):
    done = cluster.command("trace", *arguments.replace("CART", name(cluster.cart)).split())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (3, "", 1)
    assert words in done.stderr
