"""The lab's faults break the same traffic as they do beside the real ovnkube. No agent runs here."""

import pytest

from lab.addresses import CLUSTER_MTU
from lab.faults import inject
from lab.faults.fault import WITH_CANARY, WITH_PEERS
from lab.node import health
from lab.waiting import wait_until

CLUSTER = WITH_PEERS | WITH_CANARY
LOCAL = CLUSTER | {"gateway_mode": "local", "families": "dual", "snat": "pod"}
CENTRAL = WITH_PEERS | {"central_databases": True}
TUNNELS = {"peer", "peer at full size", "far pod"}


def paths(node):
    family, peer = node.plan.families[0], node.peers[0]
    routers = [subnet[1 if node.plan.interconnect else 2] for subnet in peer.plan.subnets]
    pod = node.canary if node.plan.options.canary else node.check_target
    found = {
        "host to VIP": lambda: health.answers_tcp(node, family.vip, 443),
        "pod to VIP": lambda: health.answers_tcp(node, family.vip, 443, pod),
        "peer": lambda: all(health.answers_ping(node, router) for router in routers),
        "peer at full size": lambda: all(health.answers_ping(node, router, CLUSTER_MTU) for router in routers),
        "far pod": lambda: all(health.answers_tcp(node, far, 8080, pod) for far in peer.check_target.addresses),
    }
    if node.plan.options.canary:
        found["DNS"] = lambda: health.answers_dns(node, family.dns_vip, pod)
    return found


def expect_broken(node, broken):
    for name, works in paths(node).items():
        if name in broken:
            wait_until(lambda works=works: not (works() or works()), f"{name} to fail", 30)
        else:
            wait_until(works, f"{name} to work", 30)


CASES = [
    (CLUSTER, "geneve-blocked", TUNNELS),
    (CLUSTER, "underlay-narrow", {"peer at full size"}),
    (CLUSTER, "encap-ip-wrong", TUNNELS),
    (CLUSTER, "src-route-lost", {"pod to VIP"}),
    (CLUSTER, "snat-lost", {"pod to VIP"}),
    (CLUSTER, "canary-routes-lost", {"pod to VIP", "DNS", "far pod"}),
    (CLUSTER, "canary-policy", {"pod to VIP", "DNS", "far pod"}),
    (CLUSTER, "other-namespace-policy", set()),
    (CLUSTER, "switch-lb-lost", set()),
    (CLUSTER, "dns-blocked", {"DNS"}),
    (CLUSTER, "dns-servers-stopped", {"DNS"}),
    (CLUSTER, "address-conflict", {"host to VIP", "pod to VIP", *TUNNELS}),
    (LOCAL, "masquerade-flushed", {"pod to VIP"}),
    (LOCAL, "forward-dropped", {"host to VIP", "pod to VIP"}),
    (CENTRAL, "geneve-blocked", TUNNELS),
]


@pytest.mark.parametrize(("options", "fault", "broken"), CASES, ids=[fault for _, fault, _ in CASES])
def test_a_fault_breaks_these_paths_and_no_others(labs, options, fault, broken):
    node = labs(**options).node
    expect_broken(node, ())
    with inject(node, fault):
        expect_broken(node, broken)
    expect_broken(node, ())
