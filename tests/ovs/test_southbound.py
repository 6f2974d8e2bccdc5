"""The few southbound rows that are read, against a real database."""

from nodeagent.model.facts import ApiService, PortRecord


def test_the_management_port_is_watched(node, watch):
    plan = node.plan
    sources = watch(node.path("/"), node_name=node.name.upper())
    healthy = PortRecord(plan.mp0_mac, (str(plan.subnets[0][2]),))
    assert sources.value("southbound").management_port == healthy
    for addresses, record in [
        (["0A:58:0A:83:00:02 10.131.0.2 fd01::2"], PortRecord("0a:58:0a:83:00:02", ("10.131.0.2", "fd01::2"))),
        (["unknown"], None),
        (["unknown", "0a:58:0a:83:00:02"], PortRecord("0a:58:0a:83:00:02", ())),
        ([f"{healthy.mac} {healthy.addresses[0]}"], healthy),
    ]:
        node.ovn.nbctl(["lsp-set-addresses", plan.management_port, *addresses])
        sources.value("southbound", lambda southbound, record=record: southbound.management_port == record)


def test_another_nodes_port_is_not_read(node, watch):
    assert watch(node.path("/"), node_name="w9").value("southbound").management_port is None


def test_only_the_apis_backends_are_read_and_only_while_the_api_does_not_tell(node, watch):
    per_node = f"Service_default/kubernetes_TCP_node_switch_{node.name}"
    others = {per_node: "[fd02::1]:443", "Service_default/web_TCP_cluster": "[fd02::9]:443"}
    for name, vip in others.items():
        node.ovn.nbctl(["lb-add", name, vip, "[fd00::2]:6443,[fd00::3]:6443"], ["ls-lb-add", node.name, name])
    expected = {
        node.plan.vip: (f"{node.control_plane.addresses[0]}:6443",),
        "[fd02::1]:443": ("[fd00::2]:6443", "[fd00::3]:6443"),
    }
    sources = watch(node.path("/"))
    assert sources.value("southbound").load_balancers == expected

    sources.call(lambda: sources.board.api_service.set(ApiService("uid", (node.plan.vip,)), valid_for=None))
    sources.refresh()
    assert sources.value("southbound", lambda southbound: not southbound.load_balancers).management_port

    sources.call(lambda: sources.board.api_service.fail("no answer"))
    sources.refresh()
    sources.value("southbound", lambda southbound: southbound.load_balancers == expected)
    node.ovn.nbctl(*(["lb-del", name] for name in others))
    sources.value("southbound", lambda southbound: list(southbound.load_balancers) == [node.plan.vip])


def test_the_backends_of_cluster_dns_are_those_on_the_nodes_switch(node, watch):
    on_switch, on_router = (
        f"Service_openshift-dns/dns-default_UDP_node_{at}_{node.name}" for at in ("switch", "router")
    )
    vip = "172.30.0.10:53"
    for name, backends in ((on_switch, "10.128.0.9:5353"), (on_router, "10.128.0.9:5353,10.129.0.9:5353")):
        node.ovn.nbctl(["lb-add", name, vip, backends, "udp"], ["ls-lb-add", node.name, name])
    sources = watch(node.path("/"))
    assert sources.value("southbound").dns_backends == {vip: ("10.128.0.9:5353",)}
    node.ovn.nbctl(["set", "Load_Balancer", on_switch, f'vips={{"{vip}"=""}}'])
    sources.value("southbound", lambda southbound: southbound.dns_backends == {vip: ()})
    node.ovn.nbctl(["lb-del", on_switch], ["lb-del", on_router])
    sources.value("southbound", lambda southbound: southbound.dns_backends == {})
