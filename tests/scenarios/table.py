"""What the agent must say about each fault of the lab: alone, on other kinds of node, and in company."""

from typing import NamedTuple

from lab.faults import FAULTS
from lab.faults.fault import ROUTER, SERVICE_ROUTE, VIP
from lab.kernel import IN_GUEST


class Scenario(NamedTuple):
    faults: tuple[str, ...]
    # Every finding above info that nothing explains, in the report's order.
    causes: tuple[str, ...]
    # Must be there, and explained. Others may come and go, as long as they are explained too.
    symptoms: tuple[str, ...]
    options: dict

    @property
    def id(self):
        return "+".join(self.faults) + "".join(f",{name}={value}" for name, value in self.options.items())


def scenario(*faults, causes=None, symptoms=(), **options):
    """Unless `causes` says otherwise, each fault is a cause."""
    needs = {name: value for fault in faults for name, value in FAULTS[fault].needs.items()}
    options = {name: value for name, value in (needs | options).items() if value not in ("current", "ipv4", "shared")}
    return Scenario(faults, causes or tuple(FAULTS[fault].reason for fault in faults), symptoms, options)


NOT_IN_THE_LAB = {
    "OVSDatapathUnsupported": "needs a kernel datapath",
    "OVSUpcallsLost": "needs a kernel datapath",
    "DuplicateChassisID": "only `fleet` sees it: tests/fleet",
    "ServiceStaleInOVN": "only `audit` sees it: tests/fleet",
    "EgressIPConflict": "only `audit` sees it: tests/fleet",
    "NodeSubnetOverlap": "only `fleet` sees it: tests/fleet",
}

ALONE = [
    scenario(name, symptoms=fault.symptoms)
    for name, fault in FAULTS.items()
    if not fault.has_own_test and (IN_GUEST or not fault.needs.get("kernel_datapath"))
]

OTHER_NODES = [
    scenario("node-recreated", symptoms=(ROUTER, VIP), layout="old"),
    scenario("node-recreated-ovn-stale", symptoms=(VIP,), layout="old"),
    scenario("flow-loop", symptoms=(VIP,), layout="old"),
    scenario("annotation-lost", layout="old"),
    scenario("service-route-deleted", symptoms=(VIP,), layout="old"),
    scenario("mp0-missing", symptoms=(SERVICE_ROUTE, VIP), layout="old"),
    scenario("mp0-down", symptoms=(SERVICE_ROUTE, VIP), layout="old"),
    scenario("mp0-wrong-mac", symptoms=(ROUTER, VIP), layout="old"),
    scenario("forwarding-off", layout="old"),
    scenario("node-recreated", symptoms=(ROUTER,), families="ipv6"),
    scenario("flow-loop", symptoms=(VIP,), families="ipv6"),
    scenario("vip-blackholed", families="ipv6"),
    scenario("mp0-address-gone", families="ipv6"),
    scenario("api-firewalled", symptoms=(VIP,), families="ipv6"),
    scenario("node-recreated", symptoms=(ROUTER,), families="dual"),
    scenario("node-recreated-ovn-stale", families="dual"),
    scenario("mp0-route-gone", families="dual"),
]

CHAINS = [
    scenario("pod-port-not-bound", "mp0-missing", "vswitchd-killed", causes=("OVSDown",), symptoms=(VIP,)),
    scenario(
        "pod-port-not-bound", "ovn-controller-killed", causes=("OVNControllerDown",), symptoms=("PodPortNotBound",)
    ),
    scenario("annotation-lost", "subnet-missing", causes=("NodeSubnetMissing",), symptoms=("PodAnnotationMissing",)),
]

PAIRS = [
    scenario("version-mismatch", causes=("OVNNorthdDown", "OVNVersionMismatch")),
    scenario("node-recreated", "flow-loop-sparing-vip", symptoms=(ROUTER,)),
    scenario("flow-loop", "annotation-lost", symptoms=(VIP,)),
    scenario("mp0-down", "api-name-unresolved", symptoms=(ROUTER,)),
    scenario("mp0-wrong-mac", "etcd-frozen", symptoms=(ROUTER,)),
    scenario("vip-blackholed", "mtu-too-large"),
]

# Grouped by kind of lab, so that each is started once.
SCENARIOS = sorted(ALONE + CHAINS + PAIRS + OTHER_NODES, key=lambda one: str(one.options))
