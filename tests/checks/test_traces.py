"""What a trace, and OVN's records, add to a report."""

import pytest
from msgspec.structs import replace

from nodeagent.model import facts as f
from tests.made_up import (
    API_DARK,
    CANARY,
    NEW_SUBNET,
    NOW,
    VIP_DARK,
    absent,
    annotated,
    check,
    edit,
    facts,
    from_pod,
    gateway_config,
    last_seen,
    pod,
    port,
    report,
    story,
    with_ports,
)

VIP = "172.30.0.1:443"
SERVERS = tuple(f"198.51.100.{host}:6443" for host in (11, 12, 13))
POD_VIP_FAILS = edit("canary", vip=from_pod(VIP, failed_phase="connect"))
NO_CANARY = absent("canary", "canary_pod")
NO_UPLINK = edit("switch", interfaces=(port("br-ex", "br-ex", type="internal"),))
_VERDICTS = {"uplink": "delivered", "next_hop": "unknown", "unreadable": "unknown", "put_off": "unknown"}


def traced(probe, ending, target=VIP, bridge="br-int", source=None):
    source = source or (CANARY.key if probe.startswith("pod") or probe == "stand_in" else "host")
    verdict = _VERDICTS.get(ending, "dropped")
    flow = f.DroppingFlow(bridge, 24, 0) if verdict == "dropped" else None
    policy = f.Policy("NetworkPolicy", "nodeagent", ("deny",)) if ending == "policy" else None
    trace = f.Trace(source, target, "tcp", verdict, ending, f"It ends in {ending}.", (), flow, policy)
    return f.ProbeTrace(probe, target.rpartition(":")[0], trace)


def traces(*entries):
    return facts(traces=entries)


def balancer(*backends, changed_at=None):
    return edit("translations", api_balancers=((VIP, backends),), changed_at=changed_at)


def snat(*sources, rerouted=()):
    return edit("translations", snat_sources=sources, rerouted_sources=rerouted)


def lost_snat(source, ago):
    return edit("translations", lost_sources=((source, NOW - ago),))


def another_pod(**fields):
    pods = f.Pods((pod("cart", "10.41.6.9"), pod("till", "10.41.6.10", **fields)))
    return facts(pods=pods), with_ports(port("d4e5", iface_id="shop_till", installed=True))


def with_the_canary_pod():
    canary = replace(pod(CANARY.name, *CANARY.addresses, age=5), namespace=CANARY.namespace)
    pods = f.Pods((pod("cart", "10.41.6.9"), canary))
    return facts(pods=pods), with_ports(port("c0", iface_id=CANARY.iface_id, installed=True))


CASES = {
    "a drop explains its probe": (
        (VIP_DARK, traces(traced("service_vip", "flow"))),
        ["PacketDroppedByFlow critical", "ServiceVIPUnreachable < PacketDroppedByFlow"],
    ),
    "a drop of another packet does not": (
        (VIP_DARK, traces(traced("stand_in", "flow"))),
        ["PacketDroppedByFlow critical", "ServiceVIPUnreachable critical"],
    ),
    "a trace that cannot be read is no drop": (
        (VIP_DARK, traces(traced("service_vip", "unreadable"))),
        ["ServiceVIPUnreachable critical"],
    ),
    "a service with no backends is no fault of a flow": ((NO_CANARY, traces(traced("stand_in", "no_backends"))), []),
    "a pod's own policy raises nothing": ((NO_CANARY, traces(traced("stand_in", "policy"))), []),
    "a policy excuses the canary": (
        (POD_VIP_FAILS, traces(traced("pod_service_vip", "policy"))),
        ["PacketDroppedByPolicy info", "PodCannotReachVIP < PacketDroppedByPolicy"],
    ),
    "a policy on the canary does not explain another pod's drop": (
        (POD_VIP_FAILS, traces(traced("pod_service_vip", "policy"), traced("stand_in", "flow", source="shop/cart"))),
        ["PacketDroppedByFlow critical", "PacketDroppedByPolicy info", "PodCannotReachVIP < PacketDroppedByPolicy"],
    ),
    "a policy on DNS does not excuse the VIP": (
        (POD_VIP_FAILS, traces(traced("pod_dns", "policy", "172.30.0.10:53"), traced("pod_service_vip", "uplink"))),
        ["PodCannotReachVIP critical", "PacketDroppedByPolicy info"],
    ),
    "a stale trace excuses nothing": (
        (POD_VIP_FAILS, traces(traced("pod_service_vip", "policy")), last_seen("traces", 60)),
        ["PodCannotReachVIP critical"],
    ),
    "the canary's probe waits for its trace": (
        (POD_VIP_FAILS, traces(f.ProbeTrace("pod_service_vip", "172.30.0.1"))),
        [],
    ),
    "also through a long rest of OVS": ((POD_VIP_FAILS, traces(traced("pod_service_vip", "put_off"))), []),
    "but not if a flow is known to drop packets": (
        (POD_VIP_FAILS, traces(traced("pod_service_vip", "put_off"), traced("pod_dns", "loop", "172.30.0.10:53"))),
        ["PacketDroppedByFlow critical", "PodCannotReachVIP critical"],
    ),
    "the host's probe does not": (
        (VIP_DARK, traces(f.ProbeTrace("service_vip", "172.30.0.1"))),
        ["ServiceVIPUnreachable critical"],
    ),
    "a subset of the endpoints": ((balancer(SERVERS[0]),), []),
    "the masquerade address": ((balancer("169.254.0.2:6443", *SERVERS[1:]),), []),
    "an old endpoint": ((balancer("198.51.100.99:6443", *SERVERS),), ["ServiceLoadBalancerStale warning"]),
    "an endpoint that has just left": ((balancer("198.51.100.99:6443", *SERVERS, changed_at=NOW - 5),), []),
    "a wrong backend that the probe feels": (
        (balancer("198.51.100.99:6443", changed_at=NOW - 5), VIP_DARK),
        ["ServiceLoadBalancerStale critical", "ServiceVIPUnreachable < ServiceLoadBalancerStale"],
    ),
    "no load balancer": ((edit("translations", api_balancers=()),), ["ServiceLoadBalancerStale warning"]),
    "no backends": ((balancer(),), ["ServiceLoadBalancerStale critical"]),
    "no backends for no endpoints": ((balancer(), edit("api_service", backends=())), []),
    "endpoints as last seen": ((balancer("198.51.100.99:6443"), last_seen("api_service", 30)), []),
    "a row for each pod": ((*another_pod(), snat("10.41.6.9", "10.41.6.10")), []),
    "one pod's row is lost": ((*another_pod(), snat("10.41.6.9")), ["PodSNATMissing warning"]),
    "a row that is being replaced": ((*another_pod(), snat("10.41.6.9"), lost_snat("10.41.6.10", 1)), []),
    "a row that was not replaced": (
        (*another_pod(), snat("10.41.6.9"), lost_snat("10.41.6.10", 15)),
        ["PodSNATMissing warning"],
    ),
    "a new pod": ((*another_pod(age=30), snat("10.41.6.9")), []),
    "a pod whose port is gone": ((another_pod()[0], snat("10.41.6.9")), []),
    "an external gateway": ((*another_pod(), snat("10.41.6.9", rerouted=("10.41.6.10/32",))), []),
    "local gateway mode": ((annotated(l3_gateway_config=gateway_config(mode="local")), snat()), []),
    "all rows are lost, and an API server on this node answers": (
        (snat("100.64.0.2"), edit("api_service", backends=tuple(f"198.51.100.{n}:6443" for n in (7, 11, 12, 13)))),
        ["PodSNATMissing warning"],
    ),
    "all rows are lost": ((NO_CANARY, snat("100.64.0.2")), ["PodSNATMissing critical"]),
    "a routed pod network": ((*with_the_canary_pod(), snat()), []),
    "a new canary that is cut off": (
        (*with_the_canary_pod(), snat("10.41.6.9"), POD_VIP_FAILS),
        ["PodSNATMissing critical", "PodCannotReachVIP < PodSNATMissing"],
    ),
    "another pod's row does not explain the canary": (
        (*another_pod(), snat("10.41.6.9"), POD_VIP_FAILS),
        ["PodCannotReachVIP critical", "PodSNATMissing warning"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_story(case):
    steps, expected = CASES[case]
    assert story(report(*steps)) == expected


def test_what_explains_the_probe_explains_its_drop():
    told = story(report(VIP_DARK, NO_UPLINK, traces(traced("service_vip", "flow", bridge="br-ex"))))
    assert told[0] == "UplinkDetached critical"
    assert "PacketDroppedByFlow < UplinkDetached" in told


def test_a_drop_on_the_way_to_the_api_is_the_nodes_fault():
    verdict = report(API_DARK, traces(traced("api_server", "flow", SERVERS[0], "br-ex")))
    assert story(verdict)[0] == "PacketDroppedByFlow critical"
    assert "APIServerUnreachable < PacketDroppedByFlow" in story(verdict)
    assert verdict.node_status == "critical"


def test_a_deleted_node_explains_what_ovnkube_deleted_with_it():
    told = story(report(facts(node=f.NodeLookup(None)), VIP_DARK, edit("translations", api_balancers=())))
    assert "ServiceLoadBalancerStale < NodeNotFound" in told


@pytest.mark.parametrize(("ending", "is_explained"), [("missing_port", True), ("flow", False)])
def test_a_new_subnet_explains_only_the_lost_patch_port(ending, is_explained):
    told = story(report(NEW_SUBNET, VIP_DARK, traces(traced("service_vip", ending, bridge="br-ex"))))
    assert ("PacketDroppedByFlow < ManagementPortSubnetMismatch" in told) == is_explained


def test_a_dead_api_explains_no_drop():
    assert "PacketDroppedByFlow critical" in story(report(API_DARK, traces(traced("service_vip", "flow"))))


def test_a_delivery_is_evidence():
    (finding,) = report(VIP_DARK, traces(traced("service_vip", "uplink"))).findings
    assert finding.evidence["trace"] == "It ends in uplink."


@pytest.mark.parametrize(("ending", "status"), [("uplink", "ok"), ("unreadable", "unknown"), ("next_hop", "skipped")])
def test_the_stand_in_says_that_nothing_was_sent(ending, status):
    result = check(report(NO_CANARY, traces(traced("stand_in", ending))), "traces")
    assert result.status == status
    assert ("No real packet was sent" in result.detail) == (status == "ok")


def test_a_probe_that_waits_for_its_trace_is_not_taken_for_healthy():
    waiting = report(POD_VIP_FAILS, traces(traced("pod_service_vip", "put_off")))
    assert "traffic from pods" in waiting.not_tried
