"""What only the kernel knows: its tables, its Geneve device, its firewall and its bonds."""

from nodeagent.model.reasons import Reason
from nodeagent.runbooks.runbook import Place, Runbook, Step, on_cluster, restart_ovs

RUNBOOKS = {
    Reason.ConntrackFull: Runbook(
        "The kernel's connection tracking table is at least 90% full. That is critical while the kernel drops packets "
        "for it. A table full of unanswered packets drops none, because the kernel evicts those.",
        "New connections are dropped at random, for every pod on the node and on loopback too. So the agent's port may "
        "not answer: read its log, or run `nodeagent diagnose` in its pod.",
        (Step("Confirm it.", "sysctl net.netfilter.nf_conntrack_count net.netfilter.nf_conntrack_max"),),
        (
            Step(
                "Double the limit, then find the pod that opens so many.",
                "sysctl -w net.netfilter.nf_conntrack_max=$((2 * {limit}))",
            ),
        ),
        hop=Place.HOST,
    ),
    Reason.NeighbourTableFull: Runbook(
        "The kernel's ARP table or IPv6 neighbour table overflows. The host and all its pods share one table. It is "
        "critical while one of the agent's probes fails too.",
        "Packets to an address that is not in the table are dropped, so nodes and pods are lost at random.",
        (
            Step(
                "Confirm it, and see the limit.",
                "journalctl -k -n 5 --no-pager -g 'table overflow'; sysctl {setting}.gc_thresh3",
            ),
        ),
        (
            Step(
                "Double the limit. This lasts until the next boot, so then set it in the node's Tuned profile or "
                "sysctl.d. If the table fills again, look for a pod that scans a network.",
                "sysctl -w {setting}.gc_thresh3=$((2 * $(sysctl -n {setting}.gc_thresh3)))",
            ),
            Step("Check that the finding has cleared, half a minute later.", "curl -s localhost:9068/diagnose"),
        ),
        hop=Place.HOST,
    ),
    Reason.TunnelDeviceDown: Runbook(
        "The kernel's Geneve device, which OVS makes for all of its tunnels, is down or missing.",
        "Pods on this node and pods on other nodes cannot reach each other. The hosts' own traffic still works.",
        (Step("Confirm it.", "ip link show {link}"),),
        (
            Step("If it is down, set it up. Keep NetworkManager from managing it.", "ip link set {link} up"),
            *restart_ovs("If it is missing, restart Open vSwitch, which makes it again."),
            Step("Check that the finding has cleared.", "curl -s localhost:9068/diagnose"),
        ),
        hop=Place.TUNNEL,
    ),
    Reason.HostFirewallDropsTunnels: Runbook(
        "Geneve packets reach this node, and never its Geneve device. They are not damaged, so the host itself drops "
        "them: by a firewall rule, or seldom by reverse-path filtering. The agent is not allowed to list the rules.",
        "Pods on this node and pods on other nodes cannot reach each other. The hosts' own traffic still works.",
        (
            Step(
                "Find the rule, or the chain whose policy is to drop.",
                "nft list ruleset | grep -E '^table|chain|drop|reject|{port}'",
            ),
        ),
        (
            Step("Delete that rule, or accept Geneve's UDP port from the other nodes ahead of it."),
            on_cluster(
                "Find what put it there, or it comes back at the next boot.",
                "{kubectl} get machineconfigs --sort-by=.metadata.creationTimestamp",
                only="openshift",
            ),
            Step("Check that the finding has cleared.", "curl -s localhost:9068/diagnose"),
        ),
        hop=Place.TUNNEL,
    ),
    Reason.UplinkDegraded: Runbook(
        "A member of the bond beneath the uplink or the tunnels has no link. The bond still works.",
        "The node has less bandwidth, and is cut off if the remaining members fail too.",
        (Step("Confirm it.", "ip -d link show {member}; ethtool {member}"),),
        (
            Step("Read when and why it lost the link.", "journalctl -k -n 20 --no-pager -g {member}"),
            Step("Check its cable, its transceiver and its port of the switch. Leave the working members alone."),
        ),
        hop=None,
    ),
}
