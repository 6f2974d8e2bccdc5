"""The fine lines between a fault and its healthy look-alike. The lab's scenarios show the faults for real."""

import re

import pytest
from msgspec.structs import replace

from nodeagent.diagnosis.assess import assess
from nodeagent.model import facts as f
from nodeagent.runbooks.steps import Step, fill_command
from tests.made_up import (
    API_DARK,
    BRIDGE_MAC,
    CURRENT_ROUTES,
    MP0,
    MP0_DARK,
    NEW_SUBNET,
    NOW,
    VIP_DARK,
    absent,
    annotated,
    answered,
    bridge,
    check,
    edit,
    facts,
    gateway_config,
    last_seen,
    made,
    mp0,
    node,
    node_object,
    pod,
    port,
    report,
    routed,
    silent,
    story,
    unreadable,
    vip,
    with_ports,
)


def without_route(start):
    return routed("\n".join(line for line in CURRENT_ROUTES.splitlines() if not line.startswith(start)))


def uplink(**fields):
    return edit("kernel", uplinks=(replace(node().facts.kernel.value.uplinks[0], **fields),))


def waiting(*pods):
    return facts(pods=f.Pods(waiting=pods))


def event(message, reason="FailedCreatePodSandBox"):
    return facts(pod_events=(f.PodEvent("uid-new", reason, message),))


def backends(*states):
    return edit("api_paths", backends=tuple(state(f"198.51.100.{n}:6443") for n, state in enumerate(states, 11)))


def frozen(name, seconds):
    return facts(**{name: f.Daemon("frozen", silent_for=seconds)})


NO_SUBNET = annotated(node_subnets=None)
ANNOTATED = waiting(pod("new", "10.41.6.20"))
NOT_FOUND = 'CNI request failed with status 400: failed to get annotations: pod "new" not found'

# The finding: the steps that make it, then those of a look-alike that must not.
CASES = {
    "OVSDown critical": ([facts(vswitchd=f.Daemon("dead", "refused"))], [unreadable("vswitchd")]),
    "OVSDown critical, by the process table": (
        [unreadable("vswitchd"), edit("processes", running=())],
        [unreadable("vswitchd"), edit("processes", running=(), sees_host=False)],
    ),
    "OVSStalled warning": ([frozen("vswitchd", 6)], [frozen("vswitchd", 2)]),
    "OVNControllerDown critical": ([facts(ovn_controller=f.Daemon("dead", "refused"))], [absent("ovn_controller")]),
    "OVNControllerStalled warning": ([frozen("ovn_controller", 20)], [frozen("ovn_controller", 8)]),
    "OVNControllerDisconnected critical": (
        [edit("ovn_controller", southbound_connected=False)],
        [edit("ovn_controller", southbound_connected=None)],
    ),
    "ChassisIDMismatch critical": (
        [edit("switch", system_id="other")],
        [edit("switch", system_id="other"), annotated(node_chassis_id=None)],
    ),
    "DuplicateInterfaceID warning": (
        [with_ports(port("twin", iface_id="shop_cart"))],
        [with_ports(port("twin", iface_id="shop_cart", error="No such device"))],
    ),
    "GatewayBridgeMissing critical": (
        [edit("kernel", gateway_bridge=None)],
        [annotated(l3_gateway_config=gateway_config(bridge_id="br-not-sought"))],
    ),
    "GatewayBridgeDown critical": ([bridge(up=False)], [bridge(carrier=False)]),
    "UplinkDetached critical": (
        [edit("switch", interfaces=(port("patch", "br-ex", type="patch"),))],
        [edit("switch", interfaces=(port("bond0", "br-ex", type="system"),))],
    ),
    "UplinkDown critical": (
        [uplink(carrier=False)],
        [edit("kernel", uplinks=tuple(f.Link(f"ens{n}", True, n == 5, BRIDGE_MAC, 1500) for n in (4, 5)))],
    ),
    "UplinkHoldsAddress warning": ([uplink(addresses=("198.51.100.7/24",))], [uplink(addresses=("2001:db8::7/64",))]),
    "GatewayMACMismatch warning": (
        [bridge(mac="52:54:00:00:00:99")],
        [annotated(l3_gateway_config=gateway_config(mac_address=BRIDGE_MAC.upper()))],
    ),
    "MasqueradeAddressMissing warning": (
        [bridge(addresses=("198.51.100.7/24",))],
        [annotated(node_masquerade_subnet='{"ipv4":"169.254.169.0/29"}')],
    ),
    "NodeNotFound critical": (
        [edit("node", node=None)],
        [edit("node", node=None), lambda s: replace(s, node_name="laptop", name_origin="hostname")],
    ),
    "NodeSubnetMissing critical": (
        [NO_SUBNET, node_object(created_at=NOW - 60)],
        [NO_SUBNET, node_object(created_at=NOW - 60), mp0(addresses=())],
    ),
    "NodeSubnetInvalid critical": (
        [annotated(node_subnets='{"default":["10.41.6.0/33"]}')],
        [annotated(node_subnets=' {"default": "10.41.6.0/23", "other": 7}\n')],
    ),
    "ManagementPortMissing critical": ([edit("kernel", management_port=None)], [unreadable("kernel")]),
    "ManagementPortDown critical": ([mp0(up=False)], [mp0(carrier=False)]),
    "ManagementPortAddressMissing critical": ([mp0(addresses=())], [mp0(addresses=("10.9.9.9/32", "10.41.6.2/23"))]),
    "ManagementPortSubnetMismatch critical": (
        [mp0(addresses=("10.41.6.2/24",))],
        [annotated(node_subnets='{"default":["10.41.6.0/23"],"blue":["10.42.0.0/23"]}')],
    ),
    "ManagementPortStaleInOVN critical": (
        [edit("southbound", management_port=f.PortRecord("0a:58:0a:29:06:02", ("10.40.0.2",)))],
        [edit("ovn_controller_log", claimed_management_port=f.PortRecord("0a:58:0a:29:06:02", ("10.40.0.2",)))],
    ),
    "ManagementPortMACMismatch warning": (
        [mp0(mac="02:00:00:00:00:01")],
        [mp0(mac="02:00:00:00:00:01"), annotated(node_mgmt_port_mac_address="02:00:00:00:00:01")],
    ),
    "MTUTooLarge warning": ([mp0(mtu=1443)], [mp0(mtu=1442)]),
    "ManagementPortRouteMissing critical": ([without_route("10.40.0.0/14")], [without_route("169.254.0.3")]),
    "ServiceRouteMissing warning": (
        [without_route("172.30.0.0/16 via 169")],
        [without_route("172.30.0.0/16 via 10")],
    ),
    "ForwardingDisabled warning": ([edit("sysctls", ipv4_forwarding=False)], [edit("sysctls", ipv6_forwarding=False)]),
    "ReversePathFilterStrict warning": (
        [edit("sysctls", reverse_path_filter=1)],
        [edit("sysctls", reverse_path_filter=0)],
    ),
    "ConntrackFull critical": (
        [edit("sysctls", conntrack_count=262144), edit("drops", conntrack=f.Count(9, 9))],
        [edit("sysctls", conntrack_max=0)],
    ),
    "ConntrackFull warning": ([edit("sysctls", conntrack_count=240000)], [edit("sysctls", conntrack_count=200000)]),
    "ManagementPortUnreachable critical": (
        [facts(routers=(silent("10.41.6.1", MP0, "echo"),))],
        [unreadable("routers")],
    ),
    "ServiceVIPUnreachable critical": ([VIP_DARK], [vip(answered("172.30.0.1:443", detail="HTTP 503"))]),
    "LocalPodUnreachable critical": ([facts(local_pod=(silent("10.41.6.4:8080", MP0),))], [absent("local_pod")]),
    "PodAnnotationMissing critical": ([waiting(pod("new", age=121))], [waiting(pod("new", age=119))]),
    "PodAnnotationMissing critical, not for a volume": (
        [waiting(pod("new", age=300)), unreadable("pod_events")],
        [waiting(pod("new")), event("Unable to attach or mount volumes", "FailedMount")],
    ),
    "PodUnknownToCNI critical": ([ANNOTATED, event(NOT_FOUND)], [ANNOTATED, event(f"pod deleted: {NOT_FOUND}")]),
    "CNIServerDown critical": ([ANNOTATED, event("failed to send CNI request: EOF")], [ANNOTATED]),
    "PodPortNotBound critical": (
        [ANNOTATED, with_ports(port("new0", iface_id="shop_new", added_at=NOW - 30))],
        [ANNOTATED, with_ports(port("new0", iface_id="shop_new", added_at=NOW - 2))],
    ),
    "PodPortNotBound critical, not for a namesake's port": (
        [ANNOTATED, with_ports(port("new0", iface_id="shop_new", pod_uid="uid-new"))],
        [ANNOTATED, with_ports(port("new0", iface_id="shop_new", pod_uid="uid-earlier"))],
    ),
    "PodOutsideSubnet warning": (
        [facts(pods=f.Pods((pod("cart", "10.41.8.0"),)))],
        [facts(pods=f.Pods((pod("cart", "10.41.7.254"),)))],
    ),
    "APIServerNameUnresolved warning": (
        [edit("api_paths", direct=silent("api-int.test:6443", None, "dns"))],
        [edit("api_paths", direct=None)],
    ),
    "APIServerRouteMissing critical": (
        [edit("api_paths", direct=silent("api-int.test:6443", None, "route"))],
        [edit("api_paths", direct=answered("api-int.test:6443", "lo"))],
    ),
    "APIServerUnreachable critical": ([API_DARK], [last_seen("node", 20), last_seen("api_service", 20)]),
    "APIServerBackendDown warning": (
        [backends(answered, silent, answered)],
        [backends(answered, silent, answered), last_seen("api_service", 4000)],
    ),
    "EtcdUnavailable critical": (
        [edit("readiness", failed_checks=("etcd", "etcd-readiness"))],
        [edit("readiness", failed_checks=("shutdown",))],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_fires_first_and_clears(case):
    broken = assess(made(*CASES[case][0]))
    assert story(broken.report)[0] == case.partition(",")[0]
    healed = assess(replace(node(), memory=broken.memory, time=NOW + 5)).report
    assert (healed.status, story(healed)) == ("ok", [])
    assert "cleared" in {entry.change for entry in healed.history}


@pytest.mark.parametrize("case", CASES)
def test_the_look_alike_does_not(case):
    """A check that crashes finds nothing either, which is why tests/plugins/crashes.py fails the test then."""
    assert [told for told in story(report(*CASES[case][1])) if not told.endswith("Stalled info")] == []


@pytest.mark.parametrize("case", CASES)
def test_commands_hold_this_nodes_values(case):
    steps = report(*CASES[case][0]).findings[0].next_steps
    assert not steps[0].disruptive
    unfilled = re.findall(r"(?<![\w-])[A-Z_]{4,}\b", " ".join(step.command or "" for step in steps))
    assert set(unfilled) <= {"STALE_INTERFACE"}  # only the reader can tell which of two is stale


def test_five_hundred_stuck_pods_are_one_finding():
    [finding] = report(waiting(*(pod(f"new-{n}", age=1000 - n) for n in range(500)))).findings
    assert finding.evidence["count"] == 500
    assert finding.evidence["examples"] == "shop/new-0, shop/new-1, shop/new-2 and 497 more"


def test_a_waiting_pod_that_only_events_could_explain_is_not_called_healthy():
    assert check(report(ANNOTATED, unreadable("pod_events")), "pods").status == "unknown"
    bound = with_ports(port("new0", iface_id="shop_new", installed=True))
    assert check(report(ANNOTATED, bound, unreadable("pod_events")), "pods").status == "ok"


def test_pods_age_by_the_clusters_clock():
    node_clock_is_ahead = replace(made(waiting(pod("new", age=10))), time=NOW + 3600, cluster_clock_offset=-3600)
    assert story(assess(node_clock_is_ahead).report) == []


@pytest.mark.parametrize(
    ("age", "match", "mismatch"), [(299, "ok", "critical"), (301, "unknown", "warning")], ids=["recent", "old"]
)
def test_the_last_known_node_counts_for_five_minutes(age, match, mismatch):
    assert report(last_seen("node", age)).status == match
    finding = report(NEW_SUBNET, last_seen("node", age)).findings[0]
    assert (finding.reason, finding.severity) == ("ManagementPortSubnetMismatch", mismatch)
    assert finding.evidence["node_last_confirmed"] == "5 min ago"


def test_a_claiming_line_is_weaker_evidence_than_the_database():
    stale = edit("ovn_controller_log", claimed_management_port=f.PortRecord("0a:58:0a:29:06:02", ("10.40.0.2",)))
    assert story(report(stale, absent("southbound"))) == ["ManagementPortStaleInOVN info"]
    assert story(report(stale, absent("southbound"), MP0_DARK))[0] == "ManagementPortStaleInOVN critical"


@pytest.mark.parametrize("name", f.Facts.__struct_fields__)
def test_a_source_that_cannot_look_raises_no_alarm(name):
    verdict = report(unreadable(name))
    assert story(verdict) == []
    assert verdict.status == ("unknown" if name in {"kernel", "api_paths", "node", "vswitchd_log"} else "ok")


def test_a_blind_check_says_how_to_let_it_look():
    assert check(report(unreadable("kernel")), "management_port").detail == "permission denied; grant it"


@pytest.mark.parametrize("name", ["kernel", "api_paths", "vswitchd_log"])
def test_stale_facts_are_never_ok(name):
    assert report(last_seen(name, 30)).status == "unknown"


def test_a_clipped_value_never_goes_into_a_command():
    step = Step("Trace it.", "ovs-appctl ofproto/trace {bridge} {flow}")
    command = fill_command(step, "openshift", {"bridge": "br-int", "flow": "tcp," * 200})
    assert command == "ovs-appctl ofproto/trace br-int FLOW"
