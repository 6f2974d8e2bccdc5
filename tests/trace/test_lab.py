"""`nodeagent trace` and /trace, against real OVS and OVN."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.addresses import host_port
from lab.agent import reasons
from lab.faults import inject
from lab.node import policies
from lab.node.ovs import VSWITCHD_LOG, entries
from lab.waiting import wait_until
from tests.scenarios.reading import causes, finding

EXIT_STATUS = {"delivered": 0, "dropped": 2, "unknown": 3}


def name(pod):
    return f"{pod.namespace}/{pod.name}"


def trace(node, source, destination, *options):
    done = node.run("nodeagent", "trace", source, destination, "-o", "json", *options, check=False)
    assert done.stdout, done.stderr
    answer = json.loads(done.stdout)
    assert done.returncode == EXIT_STATUS[answer["verdict"]]
    return answer


def watched(lab):
    return lab.node.agent("--interval", "1s", "--kubeconfig", lab.agent_kubeconfig)


@pytest.mark.parametrize(
    "options",
    [{"layout": "old"}, {"families": "ipv6"}, {"canary": True, "gateway_mode": "local"}, {}],
    ids=["old", "ipv6", "local-gateway", "current"],
)
def test_healthy_packets_are_delivered(labs, options):
    node = labs(**options).node
    pod, server = node.check_target, host_port(node.plan.families[0].api_server(0), 6443)
    from_host, from_pod = (trace(node, source, node.plan.vip) for source in ("host", name(pod)))
    assert (from_host["verdict"], from_pod["verdict"]) == ("delivered", "delivered")
    assert from_pod["ending"] == ("host" if "gateway_mode" in options else "uplink")
    assert f"the backend {server}" in from_pod["summary"]
    assert len(from_pod["steps"]) <= 10
    to_pod = trace(node, "host", host_port(pod.addresses[0], 53), "--udp")
    assert (to_pod["ending"], to_pod["protocol"]) == ("port", "udp")
    assert name(pod) in to_pod["summary"]


def test_a_next_hop_that_is_not_resolved_is_no_drop_and_nothing_is_sent(node):
    nobody = host_port(node.plan.families[0].machines[77], 80)
    answer = trace(node, name(node.check_target), nobody)
    assert (answer["verdict"], answer["ending"]) == ("unknown", "next_hop")
    assert str(node.plan.families[0].machines[77]) not in node.run("ovs-appctl", "dpctl/dump-conntrack").stdout
    assert str(node.plan.families[0].machines[77]) not in node.run("ovs-appctl", "dpctl/dump-flows").stdout


def test_a_drop_names_its_flow_and_does_without_the_databases(node):
    with inject(node, "src-route-lost-unprobed"):
        answer = trace(node, name(node.check_target), node.plan.vip)
        assert answer["summary"].endswith("no route in ovn_cluster_router.")
        assert (answer["flow"]["bridge"], answer["flow"]["stage"]) == ("br-int", "lr_in_ip_routing")
        without = trace(node, name(node.check_target), node.plan.vip, "--ovn-run-dir", "/nowhere")
    assert without["flow"] == answer["flow"] | {"stage": ""}


@pytest.mark.parametrize(
    ("owner", "action", "words"),
    [
        ("AdminNetworkPolicy", "drop", "is dropped by AdminNetworkPolicy default."),
        ("EgressFirewall", "reject", "is rejected by EgressFirewall default/default."),
    ],
)
def test_a_policy_is_named(node, owner, action, words):
    ids = entries("external_ids", {"k8s.ovn.org/owner-type": owner, "k8s.ovn.org/name": "default"})
    acl = ["direction=from-lport", "priority=9000", 'match="ip4.dst == 198.51.100.9"', f"action={action}", "log=true"]
    node.ovn.nbctl(["--id=@a", "create", "ACL", *acl, *ids], ["add", "Logical_Switch", node.name, "acls", "@a"])
    try:
        answer = trace(node, name(node.check_target), "198.51.100.9:80")
        nameless = trace(node, name(node.check_target), "198.51.100.9:80", "--ovn-run-dir", "/nowhere")
    finally:
        node.ovn.nbctl(["acl-del", node.name, "from-lport", 9000, "ip4.dst == 198.51.100.9"])
    assert answer["summary"].endswith(words)
    assert (nameless["ending"], nameless["policy"]["kind"]) == ("policy", "")


def test_tracing_a_loop_leaves_nothing_in_the_log(node):
    node.ovs.add_flows("br-int", ["cookie=0x77,priority=65535,tcp,nw_dst=198.51.100.9,actions=resubmit(,0)"])
    try:
        answer = trace(node, name(node.check_target), "198.51.100.9:80")
    finally:
        node.ovs.delete_flows("br-int", "cookie=0x77/-1")
    assert answer["ending"] == "loop"
    assert "ofproto_dpif" not in node.path(VSWITCHD_LOG).read_text()


def test_a_loop_behind_a_patch_port_is_a_loop(node):
    with inject(node, "flow-loop"):
        answer = trace(node, "host", node.plan.vip)
    assert (answer["ending"], answer["flow"]["bridge"]) == ("loop", "br-int")


def test_a_packet_for_no_nodes_subnet_is_routed_in_a_loop(labs):
    node = labs(snat="pod").node
    answer = trace(node, "host", host_port(node.plan.families[0].cluster[-9], 80))
    assert answer["ending"] == "loop"
    assert answer["summary"].endswith(f"round and round, by ovn_cluster_router and GR_{node.name}.")


def test_an_answer_that_is_too_large_is_unknown(node):
    """Each of 2,000 lookups prints all of the flow's actions."""
    padding = ",".join(["note:" + "00" * 200] * 3)
    fan_out = ",".join(["resubmit(,200)"] * 2000)
    flows = [f"priority=65535,tcp,nw_dst=198.51.100.9,actions={fan_out}", f"table=200,actions={padding}"]
    node.ovs.add_flows("br-int", [f"cookie=0x77,{flow}" for flow in flows])
    try:
        answer = trace(node, name(node.check_target), "198.51.100.9:80")
    finally:
        node.ovs.delete_flows("br-int", "cookie=0x77/-1")
    assert answer["verdict"] == "unknown"
    assert "over 2 MiB" in answer["summary"]


def test_a_frozen_vswitchd_is_unknown(node):
    node.ovs.vswitchd.freeze()
    try:
        answer = trace(node, "host", node.plan.vip)
    finally:
        node.ovs.vswitchd.thaw()
    assert answer["verdict"] == "unknown"
    assert "ovs-vswitchd did not answer" in answer["summary"]


def test_a_source_that_is_not_here_is_an_error(node):
    for source, complaint in (("shop/gone", "has no port on this node"), ("10.99.0.3", "neither a pod's address")):
        done = node.run("nodeagent", "trace", source, node.plan.vip, check=False)
        assert (done.returncode, done.stdout) == (3, "")
        assert complaint in done.stderr


def test_the_route_gives_the_same_and_limits_its_callers(lab):
    node = lab.node
    path = f"/trace?source={name(node.check_target)}&dest={node.plan.vip}"
    with watched(lab) as agent:
        assert agent.get(f"{path}&format=json").json() == trace(node, name(node.check_target), node.plan.vip)
        assert agent.get(f"{path}&protocol=udp").text.partition(" from ")[0].endswith(": UDP")
        for bad in ("/trace", f"{path}&udp=1", f"{path}&protocol=sctp", "/trace?source=a/b&dest=10.0.0.1:1"):
            assert agent.get(bad).status == 400
        with ThreadPoolExecutor(12) as threads:
            statuses = {answer.status for answer in threads.map(agent.get, [path] * 300)}
        assert statuses == {200, 429}
        assert agent.report()["status"] == "ok"


def test_with_no_canary_a_pods_own_policy_raises_no_alarm(lab):
    node = lab.node
    policy = policies.Policy("no-egress", node.check_target, "Egress")
    policies.apply(node.ovn, policy)
    try:
        report = json.loads(node.diagnose("-o", "json", "--kubeconfig", lab.agent_kubeconfig).stdout)
    finally:
        policies.delete(node.ovn, policy)
    (detail,) = (check["detail"] for check in report["checks"] if check["name"] == "traces")
    assert (report["status"], reasons(report)) == ("ok", [])
    assert "NetworkPolicy openshift-network-diagnostics/no-egress" in detail
    assert "No real packet was sent" in detail


def test_a_policy_that_cuts_off_the_canary_never_raises_an_alarm(labs):
    lab = labs(canary=True)
    with watched(lab) as agent:
        agent.wait_until_informed()
        with inject(lab.node, "canary-policy"):
            report = agent.wait_for(lambda report: "PodCannotReachVIP" in reasons(report))
        agent.wait_for(lambda report: not reasons(report))
        history = agent.get("/history?format=json").json()["history"]
    assert (report["status"], reasons(report)[0]) == ("ok", "PacketDroppedByPolicy")
    assert "only-monitoring" in finding(report, "PacketDroppedByPolicy")["summary"]
    assert "traffic from pods" in report["not_tried"]
    assert {entry["severity"] for entry in history} == {"info"}


def test_a_policy_on_the_canary_hides_no_outage_of_the_other_pods(labs):
    lab = labs(canary=True)
    with inject(lab.node, "canary-policy"), inject(lab.node, "src-route-lost"), watched(lab) as agent:
        report = agent.wait_for(lambda report: "PacketDroppedByFlow" in reasons(report))
    assert (report["node_status"], reasons(report)[0]) == ("critical", "PacketDroppedByFlow")
    assert "No real packet was sent" in finding(report, "PacketDroppedByFlow")["summary"]


def test_a_packet_that_leaves_in_good_order_clears_ovn(labs):
    lab = labs(canary=True, gateway_mode="local")
    with watched(lab) as agent, inject(lab.node, "masquerade-flushed"):
        report = agent.wait_for(lambda report: any("trace" in one["evidence"] for one in report["findings"]))
    assert causes(report) == ("PodCannotReachVIP",)
    assert "leaves OVS to the host" in finding(report, "PodCannotReachVIP")["evidence"]["trace"]


def test_a_packet_is_followed_through_the_tunnel(labs):
    near, far = labs(nodes=2, tunnels=True, families="dual").nodes
    with far.agent():
        for address in far.check_target.addresses:
            leaving = trace(near, name(near.check_target), host_port(address, 8080))
            assert f"by the tunnel to {far.name} " in leaving["summary"]
            assert "far node's policies were not seen" in leaving["unseen"]
            assert f"to pod {name(far.check_target)}" in far.run("sh", "-c", leaving["far_command"]).stdout
        policy = policies.Policy("no-ingress", far.check_target, "Ingress")
        policies.apply(far.ovn, policy)
        try:
            denied = far.run("sh", "-c", leaving["far_command"])
        finally:
            policies.delete(far.ovn, policy)
    assert "NetworkPolicy openshift-network-diagnostics/no-ingress: no ingress rule" in denied.stdout


def test_a_tunnel_that_the_agent_finds_dead_delivers_nothing(labs):
    lab = labs(nodes=2, tunnels=True, families="dual")
    near, far = lab.nodes
    source, destination = name(near.check_target), host_port(far.check_target.addresses[0], 8080)
    with watched(lab) as agent:
        with inject(near, "geneve-blocked"):
            agent.wait_for(lambda report: "PeerUnreachable" in reasons(report))
            wait_until(lambda: trace(near, source, destination)["ending"] == "dead_tunnel", "the command to know")
            assert agent.get(f"/trace?source={source}&dest={destination}").text.startswith("DROPPED")
        wait_until(lambda: trace(near, source, destination)["verdict"] == "delivered", "the tunnel to be back")
