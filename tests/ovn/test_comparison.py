"""Made-up rows of node n7, written as ovnkube would, against made-up objects."""

import json
import random
from collections import defaultdict

import msgspec
import pytest

from nodeagent.inspection.comparison import SavedObjects, compare_saved, scan_saved
from nodeagent.inspection.ovsdb_file import Database as Saved
from nodeagent.model.facts import Node
from nodeagent.ovn.comparison.catalogue import Catalogue
from nodeagent.ovn.comparison.egress import EgressIP, EgressObjects, Pod, compare_egress
from nodeagent.ovn.comparison.layout import layout_of
from nodeagent.ovn.comparison.services import compare_flows
from nodeagent.ovn.objects import Namespace
from nodeagent.ovn.scan import EgressRow, Summary, digest_of_flows, service_flows
from nodeagent.ovn.services import EndpointSlice, Service
from tests.ovn.network_rows import Database, _notation, ids

HERE, FAR, HOST, OTHER_HOST = "10.128.7.5", "10.128.9.5", "192.0.2.7", "192.0.2.9"
VIP, NODE_PORT, OUTSIDE, FROM_HOST = "172.30.0.9:80", f"{HOST}:30080", "198.51.100.1", "169.254.0.3:30080"
BOTH = [HERE, FAR]
FALLS_BACK = {"traffic-policy.network.alpha.openshift.io/local-with-fallback": ""}
NODE_OF = {HERE: "n7", HOST: "n7", "10.128.7.6": "n7"}


def node(number=7, **changes):
    address = f"192.0.2.{number}/24"
    values = {
        "node-subnets": {"default": [f"10.128.{number}.0/24"]},
        "l3-gateway-config": {"default": {"mode": "shared", "ip-addresses": [address], "node-port-enable": "true"}},
        "host-cidrs": [address, f"203.0.113.{number}/24"] if changes.pop("second_nic", None) else [address],
        "node-masquerade-subnet": {"ipv4": "169.254.0.0/17"},
        "node-transit-switch-port-ifaddr": {"ipv4": f"100.88.0.{number}/16"},
    } | {key.replace("_", "-"): value for key, value in changes.items()}
    annotations = {f"k8s.ovn.org/{key}": json.dumps(value) for key, value in values.items() if value}
    return Node(uid="u", created_at=0, resource_version="1", annotations=annotations, labels={})


def objects(*endpoints, key="shop/web", exposed=False, metadata=None, slice_labels=None, **spec):
    """An endpoint is an address, or one with its conditions."""
    namespace, name = key.split("/")
    meta = {"namespace": namespace, "name": name}
    spec = {"clusterIPs": ["172.30.0.9"], "ports": [{"port": 80, "nodePort": 30080 * exposed}]} | spec
    pairs = [each if isinstance(each, tuple) else (each, {"ready": True}) for each in endpoints]
    listed = [{"addresses": [ip], "conditions": state, "nodeName": NODE_OF.get(ip, "n9")} for ip, state in pairs]
    labels = slice_labels or {"kubernetes.io/service-name": name}
    its_slice = {"metadata": meta | {"labels": labels}, "endpoints": listed, "ports": [{"port": 8080}]}
    service = {"metadata": meta | (metadata or {}), "spec": spec}
    return [msgspec.convert(service, Service), msgspec.convert(its_slice, EndpointSlice)]


def saved(both=None, switch=None, router=None, key="shop/web", variables=None, machine=None):
    database = Database()
    database.port("n7", "shop_web", HERE)
    database.router_port("rtos-n7", "10.128.7.1/24")
    database.put("Logical_Router", "GR_n7", name="GR_n7", options={"chassis": "c7"})
    database.put("Chassis_Template_Var", "variables", chassis="c7", variables=variables or {})
    database.put("Load_Balancer_Group", "group", load_balancer=["both"])
    for table, name, own in (("Logical_Switch", "n7", "switch"), ("Logical_Router", "GR_n7", "router")):
        database.tables[table][name] |= {"load_balancer_group": ["group"], "load_balancer": [own]}
    for uuid, vips in (("both", both), ("switch", switch), ("router", router)):
        if vips is not None:
            texts = {vip: ",".join(ip if "^" in ip else f"{ip}:8080" for ip in ips) for vip, ips in vips.items()}
            database.put("Load_Balancer", uuid, vips=texts, external_ids=ids(kind="Service", owner=key))
    if machine:
        database.put("Logical_Router_Static_Route", "machine", ip_prefix=machine, external_ids=ids(zone="remote"))
    tables = defaultdict(dict)
    for table, rows in database.tables.items():
        tables[table] = {uuid: {k: _notation(v) for k, v in row.items()} for uuid, row in rows.items()}
    return scan_saved(Saved(tables, changed_at=defaultdict(lambda: 5.0)), "n7")


def problems(items, rows, own=None, recent=(), known=("shop", "openshift-dns")):
    found = SavedObjects(whole={(kind, name) for kind in ("services", "endpointslices") for name in known})
    for item in items:
        found.add(item, 1.0)
    differences = compare_saved(found, {"n7": own or node()}, {"n7": rows}, recent.__contains__)
    return [each.problem for each in differences["n7"]]


LEAVING = {"ready": False, "serving": True, "terminating": True}
LOCAL = {"exposed": True, "externalTrafficPolicy": "Local"}
DNS = "openshift-dns/dns-default"
HEALTHY = {
    "plain": (objects(*BOTH), saved({VIP: BOTH})),
    "no endpoints": (objects(), saved({VIP: []})),
    "one is not ready": (objects(HERE, (FAR, {"ready": False})), saved({VIP: [HERE]})),
    "only terminating": (objects((FAR, LEAVING)), saved({VIP: [FAR]})),
    "not ready, published": (objects((FAR, {"ready": False}), publishNotReadyAddresses=True), saved({VIP: [FAR]})),
    "headless": (objects(*BOTH, clusterIPs=["None"]), saved()),
    "another proxy's": (objects(FAR, metadata={"labels": {"service.kubernetes.io/service-proxy-name": "x"}}), saved()),
    "user-defined network": (objects(FAR, slice_labels={"k8s.ovn.org/service-name": "web"}), saved()),
    "on the host": (
        objects(HOST, OTHER_HOST),
        saved(switch={VIP: [HOST, OTHER_HOST]}, router={VIP: ["169.254.0.2", OTHER_HOST]}),
    ),
    "internal Local": (objects(*BOTH, internalTrafficPolicy="Local"), saved(switch={VIP: [HERE]}, router={VIP: BOTH})),
    "external": (
        objects(FAR, exposed=True, externalIPs=[OUTSIDE]),
        saved({VIP: [FAR], NODE_PORT: [FAR], f"{OUTSIDE}:80": [FAR]}),
    ),
    "external Local": (
        objects(*BOTH, **LOCAL),
        saved({VIP: BOTH}, {NODE_PORT: BOTH, FROM_HOST: [HERE]}, {NODE_PORT: [HERE]}),
    ),
    "external Local, none here": (
        objects(FAR, **LOCAL),
        saved({VIP: [FAR]}, {NODE_PORT: [FAR], FROM_HOST: []}, {NODE_PORT: []}),
    ),
    "OpenShift's fallback": (
        objects(FAR, metadata={"annotations": FALLS_BACK}, **LOCAL),
        saved({VIP: [FAR], NODE_PORT: [FAR]}, {FROM_HOST: [FAR]}),
    ),
    "OpenShift's DNS": (objects(*BOTH, key=DNS), saved(switch={VIP: [HERE]}, router={VIP: BOTH}, key=DNS)),
    "templates": (
        objects(FAR, exposed=True),
        saved(
            {VIP: [FAR], "^NODEIP_IPv4_0:30080": ["^web"], "^NODEIP_IPv4_1:30080": ["^web"]},
            variables={"NODEIP_IPv4_0": HOST, "web": f"{FAR}:8080"},
        ),
    ),
    "written by hand": (objects("10.128.7.6"), saved({VIP: ["10.128.7.6"]})),
}


def catalogue_of(items, *nodes):
    catalogue = Catalogue(nodes)
    for item in items:
        catalogue.put(item)
    catalogue.settle()
    return catalogue


@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_rows_agree_and_give_the_expected_digests(name):
    items, rows = HEALTHY[name]
    assert problems(items, rows) == []
    layout = layout_of("n7", node())
    assert catalogue_of(items, layout).digests(layout) == rows.scan.summary.digests


STALE = {
    "has the stale backend 10.128.9.5:8080 for 172.30.0.9:80/TCP": (objects(HERE), saved({VIP: BOTH})),
    "lacks the backend 10.128.9.5:8080": (objects(*BOTH), saved({VIP: [HERE]})),
    "lacks a load balancer on the node's switch": (objects(FAR), saved(router={VIP: [FAR]})),
    "lacks a load balancer on the gateway router": (objects(FAR), saved(switch={VIP: [FAR]})),
    "lacks the VIP 192.0.2.7:30080/TCP": (objects(FAR, exposed=True), saved({VIP: [FAR]})),
    "has the VIP 192.0.2.7:30080/TCP left over": (objects(FAR), saved({VIP: [FAR], NODE_PORT: [FAR]})),
    "is gone": ([], saved({VIP: [FAR]})),
    "has the stale backend 192.0.2.7:8080 and lacks the backend 169.254.0.2": (objects(HOST), saved({VIP: [HOST]})),
    # What OpenShift does for two Services is wrong for any other.
    "has the stale backend 10.128.9.5:8080 for 192.0.2.7:30080/TCP on the gateway router": (
        objects(FAR, **LOCAL),
        HEALTHY["OpenShift's fallback"][1],
    ),
    "lacks the backend 10.128.9.5:8080 for 172.30.0.9:80/TCP on the node's": (
        objects(*BOTH),
        HEALTHY["internal Local"][1],
    ),
}


@pytest.mark.parametrize("problem", STALE)
def test_stale_rows_are_named_and_give_other_digests(problem):
    items, rows = STALE[problem]
    (found,) = problems(items, rows)
    assert found.startswith(problem)
    layout = layout_of("n7", node())
    assert catalogue_of(items, layout).digests(layout) != rows.scan.summary.digests


def test_what_other_releases_write_is_healthy():
    assert problems(objects(*BOTH, key=DNS), saved({VIP: BOTH}, key=DNS)) == []
    leaving_here = objects((HERE, LEAVING), FAR, internalTrafficPolicy="Local")
    for local in ([HERE], []):
        assert problems(leaving_here, saved(switch={VIP: local}, router={VIP: [FAR]})) == []
    for name in ("on the host", "external Local"):  # with a range that is not the old default
        assert problems(*HEALTHY[name], own=node(node_masquerade_subnet=None)) == []


def test_an_archive_leaves_out_what_was_changing_or_was_not_gathered():
    items = objects(HERE)
    assert problems(items, saved({VIP: BOTH}), recent=[1.0]) == []
    assert problems(items, saved({VIP: BOTH}), recent=[5.0]) == []
    assert problems([], saved({VIP: BOTH}), known=()) == []


def test_a_local_backend_with_no_port_needs_no_service_unless_it_is_a_machine_elsewhere():
    (found,) = problems([], saved({VIP: ["10.128.7.6"]}), known=())
    assert "10.128.7.6:8080 in this node's subnet" in found
    assert problems([], saved({VIP: ["10.128.7.6"]}, machine="10.128.7.6"), known=()) == []


def test_digests_that_follow_changes_equal_those_of_a_fresh_list():
    chance, layout = random.Random(7), layout_of("n7", node())
    followed, present = catalogue_of([], layout), {}
    for _ in range(200):
        item, is_gone = chance.choice(chance.choice(list(HEALTHY.values()))[0]), chance.random() < 0.2
        followed.put(item, is_gone=is_gone)
        followed.settle()
        present[type(item), item.metadata.key] = None if is_gone else item
        fresh = catalogue_of(filter(None, present.values()), layout)
        assert (followed.digests(layout), followed.flows_digest(layout)) == (
            fresh.digests(layout),
            fresh.flows_digest(layout),
        )


FLOWS = [
    "duration=3s, n_packets=0, n_bytes=0, priority=110,tcp,in_port=1,tp_dst=30080,actions=output:2",
    "duration=3s, priority=110,tcp,in_port=2,dl_src=0a:00:00:00:00:07,tp_src=30080,actions=output:1",
    f"priority=110,tcp,in_port=1,nw_dst={OUTSIDE},tp_dst=80,actions=output:2",
    f"priority=110,tcp,in_port=2,dl_src=0a:00:00:00:00:07,nw_src={OUTSIDE},tp_src=80,actions=output:1",
    "priority=110,ip,in_port=1,nw_frag=yes,actions=ct(table=0,zone=64004)",
    "priority=110,tcp,in_port=LOCAL,tp_src=8080,actions=ct(table=7,zone=64003,nat)",
    "priority=205,udp,in_port=1,tp_dst=6081,actions=LOCAL",
]


def test_flows_are_compared_both_ways():
    layout = layout_of("n7", node())

    def told(items, lines):
        flows = service_flows("\n".join(lines))
        return [each.problem for each in compare_flows(catalogue_of(items, layout), layout, flows)]

    exposed = objects(FAR, exposed=True, externalIPs=[OUTSIDE])
    assert told(exposed, FLOWS) == []
    assert catalogue_of(exposed, layout).flows_digest(layout) == digest_of_flows(service_flows("\n".join(FLOWS)))
    assert told(exposed, FLOWS[:3]) == [f"lacks the gateway bridge's flow for replies from {OUTSIDE}:80/TCP"]
    assert told(objects(FAR), FLOWS[:2]) == ["has a flow left over for node port 30080/TCP, which no Service has"]
    assert told(objects(HOST, **LOCAL), FLOWS[:1]) == []
    two_protocols = [{"name": "a", "port": 80}, {"name": "b", "port": 80, "protocol": "UDP"}]
    assert told(objects(externalIPs=[OUTSIDE], ports=two_protocols), FLOWS[2:]) == []


ADDRESS = "192.0.2.100"
REROUTE, NAT = (EgressRow("row", "shop", "shop/web", HERE, (target,)) for target in ("100.88.0.9", ADDRESS))


def egress(reroute=REROUTE, nats=("n9",), assigned=(ADDRESS, "n9"), pod=None, also=False, **of_n9):
    """Pod shop/web is on n7."""
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["web"]}]}
    spec = {"egressIPs": [ADDRESS], "podSelector": selector}
    status = {"items": [dict(zip(("egressIP", "node"), assigned, strict=True))] if assigned else None}
    items = {"shop": {"spec": spec, "status": status}} | ({"idle": {"spec": spec}} if also else {})
    api = EgressObjects({k: msgspec.convert(v | {"metadata": {"name": k}}, EgressIP) for k, v in items.items()})
    usual = {
        "metadata": {"namespace": "shop", "name": "web", "labels": {"app": "web"}},
        "spec": {"nodeName": "n7"},
        "status": {"phase": "Running", "podIPs": [{"ip": HERE}, {"ip": "fd01::5"}]},
    }
    changed = {key: value | (pod or {}).get(key, {}) for key, value in usual.items()}
    api.add_pod(msgspec.convert(changed, Pod), api.selecting(msgspec.convert({"metadata": {}}, Namespace)))
    nodes = {f"n{n}": layout_of(f"n{n}", node(n, **(of_n9 if n == 9 else {}))) for n in (7, 8, 9)}
    scans = {
        name: Summary(name, [], (), (reroute,) if reroute and name == "n7" else (), (NAT,) * (name in nats))
        for name in nodes
    }
    return [f"{name} {each.reason} {each.problem}" for name, each in compare_egress(api, nodes, scans)]


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"bridge_egress_ips": [ADDRESS]},
        {"reroute": None, "nats": (), "assigned": None},
        {"reroute": None, "nats": (), "also": True},
        {"reroute": None, "nats": (), "pod": {"spec": {"hostNetwork": True}}},
        {"reroute": None, "nats": (), "pod": {"status": {"phase": "Succeeded"}}},
        {"pod": {"metadata": {"deletionTimestamp": "2020-01-01T00:00:00Z"}}},
        {"nats": (), "assigned": ("203.0.113.100", "n9"), "second_nic": True},
    ],
    ids=str,
)
def test_a_healthy_egress_ip(case):
    assert egress(**case) == []


@pytest.mark.parametrize(
    ("case", "starts"),
    [
        ({"reroute": None}, ["n7 EgressIPStale has no reroute"]),
        (
            {"reroute": None, "nats": (), "assigned": None, "secondary_host_egress_ips": [ADDRESS]},
            ["n9 EgressIPStale still has 192.0.2.100 on a link"],
        ),
        ({"nats": ()}, ["n9 EgressIPStale has no NAT row"]),
        ({"nats": ("n8", "n9")}, ["n8 EgressIPConflict", "n9 EgressIPConflict", "n8 EgressIPStale still translates"]),
        ({"nats": ("n8",), "assigned": (ADDRESS, "n8")}, ["n7 EgressIPStale reroutes shop/web to n9"]),
        ({"pod": {"metadata": {"labels": {}}}}, ["n7 EgressIPStale still has a", "n9 EgressIPStale still has a"]),
    ],
    ids=str,
)
def test_a_stale_egress_ip(case, starts):
    found = egress(**case)
    assert len(found) == len(starts)
    assert all(map(str.startswith, found, starts)), found
