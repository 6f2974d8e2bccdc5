"""Local gateway mode: whatever leaves OVN goes through the host, which forwards and masquerades it."""

from lab.host import Host
from lab.node.plan import Plan

POD_CHAIN = "inet ovn-kubernetes ovn-kube-pod-subnet-masq"
_CHAIN = "inet ovn-kubernetes ovn-kube-local-gw-masq"
_ZONE = 64002


def add_masquerade(host: Host, plan: Plan) -> None:
    commands = [
        "add table inet ovn-kubernetes",
        f"add chain {POD_CHAIN}",
        f"add chain {_CHAIN} {{ type nat hook postrouting priority 101; }}",
        *(f"add rule {_CHAIN} {family.nft} saddr {family.masquerade[1]} masquerade" for family in plan.families),
        f"add rule {_CHAIN} jump {POD_CHAIN.split()[-1]}",
    ]
    host.run("nft", "-f", "-", stdin="\n".join(commands))
    masquerade_pods(host, plan)


def masquerade_pods(host: Host, plan: Plan) -> None:
    rules = [f"add rule {POD_CHAIN} {family.nft} saddr {plan.subnet(family)} masquerade" for family in plan.families]
    host.run("nft", "-f", "-", stdin="\n".join([f"flush chain {POD_CHAIN}", *rules]))


def flows(plan: Plan) -> list[str]:
    """For the gateway bridge: the host's own service traffic comes back to it from the router's masquerade address."""
    result = [
        f"table=2,actions=mod_dl_dst:{plan.gateway_router_mac},NORMAL",
        f"table=3,actions=mod_dl_dst:{plan.uplink_mac},LOCAL",
    ]
    for family in plan.families:
        tcp, field = ("tcp", "nw") if family.version == 4 else ("tcp6", "ipv6")
        router, masked = family.gateway_router(plan.index), family.masquerade[1]
        result += [
            f"priority=175,{tcp},{field}_src={router},actions=ct(commit,zone={_ZONE},nat(src={masked}),table=3)",
            f"priority=500,in_port=LOCAL,{tcp},{field}_dst={masked},actions=ct(zone={_ZONE},nat,table=2)",
        ]
    return result
