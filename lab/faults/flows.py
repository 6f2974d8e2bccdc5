"""Bad OpenFlow rules on br-int."""

import secrets
from contextlib import ExitStack
from functools import partial

from lab.addresses import Address
from lab.errors import LabError
from lab.faults.fault import VIP, Fault
from lab.faults.firewall import filter_from_node
from lab.faults.provoking import until_logged
from lab.node import Node, health
from lab.node.ovs import VSWITCHD_LOG

_FIRST = "table=0,priority=65535"
_LOOP_WARNING = "over max translation depth 64"


def loop(node: Node, undo: ExitStack) -> None:
    _provoke(node, undo, node.plan.families[0].vip, 443, "resubmit(,0)", [], _LOOP_WARNING)


def loop_sparing_vip(node: Node, undo: ExitStack) -> None:
    _provoke(node, undo, _remote_pod(node), 8080, "resubmit(,0)", [], _LOOP_WARNING)


def resubmit_limit(node: Node, undo: ExitStack) -> None:
    # Each step goes to a later table, so it adds to the count and not to the depth.
    def fan_out(table: int) -> str:
        return ",".join([f"resubmit(,{table})"] * 70)

    flows = [f"table=200,actions={fan_out(201)}", "table=201,actions=drop"]
    _provoke(node, undo, _remote_pod(node), 8080, fan_out(200), flows, "over 4096 resubmit actions")


def blackhole_vip(node: Node, undo: ExitStack) -> None:
    _add(node, undo, [f"{_FIRST},{_tcp_to(node.plan.families[0].vip, 443)},actions=drop"])


def silence_router(node: Node, undo: ExitStack) -> None:
    _add(node, undo, [f"{_FIRST},{echo},actions=drop" for echo in ("icmp,icmp_type=8", "icmp6,icmpv6_type=128")])


def darken_everything(node: Node, undo: ExitStack) -> None:
    """Neighbours still resolve, so that nothing fails early."""
    silence_router(node, undo)
    _add(node, undo, [f"{_FIRST},{protocol},actions=drop" for protocol in ("tcp", "tcp6")])
    filter_from_node(node, undo, "meta l4proto { tcp, udp } drop")
    node.resolve_api_name(False)
    undo.callback(node.resolve_api_name)


def _provoke(
    node: Node, undo: ExitStack, target: Address, port: int, actions: str, more: list[str], warning: str
) -> None:
    """Send a packet into the bad flow, until OVS has logged it."""
    flows = [f"{_FIRST},{_tcp_to(target, port)},actions={actions}", *more]
    send = partial(until_logged, node.path(VSWITCHD_LOG), warning, partial(health.answers_tcp, node, target, port))
    _add(node, undo, flows)
    try:
        send(timeout=1)
    except LabError:
        # After five such warnings OVS allows one a minute. A restart renews the allowance.
        node.restart_vswitchd()
        node.ovn.wait_for_flows()
        _add(node, undo, flows)
        send()


def _add(node: Node, undo: ExitStack, flows: list[str]) -> None:
    cookie = f"cookie=0x{secrets.token_hex(8)}"
    node.ovs.add_flows("br-int", [f"{cookie},{flow}" for flow in flows])
    undo.callback(node.ovs.delete_flows, "br-int", f"{cookie}/-1")


def _tcp_to(address: Address, port: int) -> str:
    return f"tcp,nw_dst={address},tp_dst={port}" if address.version == 4 else f"tcp6,ipv6_dst={address},tp_dst={port}"


def _remote_pod(node: Node) -> Address:
    return node.plan.families[0].cluster[9]


FAULTS = {
    "flow-loop": Fault("Packets to the service VIP loop in br-int", "OVSTranslationLoop", loop, symptoms=(VIP,)),
    "flow-loop-sparing-vip": Fault("Packets to one remote pod loop in br-int", "OVSTranslationLoop", loop_sparing_vip),
    "resubmit-limit": Fault("A packet needs over 4096 resubmits", "OVSResubmitLimit", resubmit_limit),
    "vip-blackholed": Fault(
        "br-int silently drops packets to the service VIP", "PacketDroppedByFlow", blackhole_vip, symptoms=(VIP,)
    ),
    "router-silent": Fault("The node's router does not answer pings", "ManagementPortUnreachable", silence_router),
    "all-dark": Fault(
        "Every probe and DNS query is silently dropped",
        "ManagementPortUnreachable",
        darken_everything,
        has_own_test=True,
    ),
}
