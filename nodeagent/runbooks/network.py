"""The machine network, and the tunnels across it."""

from nodeagent.model.reasons import Reason
from nodeagent.runbooks.runbook import Place, Runbook, Step, on_cluster, restart_ovnkube

_FLEET = on_cluster("See which other nodes report it.", "nodeagent fleet")
_COUNT_LOST_CONNECTIONS = Step(
    "Count how many of 20 new connections time out. Each may take another path, and a refusal is a pass.",
    "curl -sSI -H 'Connection: close' --connect-timeout 0.9 -m 2 --stderr - http://{target}/healthz'?[1-20]'"
    " | grep -c '(28)'",
    needs="target",
)

RUNBOOKS = {
    Reason.DefaultRouteMissing: Runbook(
        "The kernel has no default route on any link, though ovnkube found one when it started.",
        "The host reaches only its own network, so image pulls fail. ovnkube-node will not start without the route: "
        "do not restart it first.",
        (
            Step("Confirm it.", "ip route show default; ip -6 route show default"),
            Step("Look for a lost DHCP lease or a changed profile.", "journalctl -u NetworkManager -n 50 --no-pager"),
        ),
        (
            Step(
                "Put it back until the next reboot, and then repair the profile or the DHCP server.",
                "ip route add default via {gateway} dev {bridge}",
            ),
        ),
        hop=Place.HOST_ROUTES,
    ),
    Reason.NodeAddressConflict: Runbook(
        "Another machine on this network answers for the node's address, by ARP or in IPv6's duplicate detection.",
        "Replies go to whichever machine answered last, so the node's connections fail, or come and go.",
        (
            Step(
                "Confirm it for IPv4. Any reply comes from another machine.", "arping -D -c 3 -I {interface} {address}"
            ),
            Step("For IPv6, the kernel logs the other machine's MAC.", "journalctl -k --grep 'duplicate address'"),
        ),
        (
            Step(
                "Find the machine by its MAC, in the switch's table or the hypervisor, and take the address off it. "
                "A cloned virtual machine, or a static address inside a DHCP range, is the usual cause."
            ),
            Step(
                "For IPv4, then tell the neighbours the right MAC (untested).",
                "arping -U -c 3 -I {interface} {address}",
            ),
            Step(
                "A dadfailed IPv6 address stays so until it is added again: drain and reboot (untested).",
                disruptive=True,
            ),
        ),
        hop=Place.NETWORK,
    ),
    Reason.GatewayUnreachable: Runbook(
        "The gateway of the default route answers neither ARP (for IPv6, neighbour discovery) nor a ping.",
        "Neither the node nor its pods reach anything beyond their own network.",
        (Step("Confirm it.", "ping -c 3 -I {interface} {gateway}; ip neighbour show {gateway}"), _FLEET),
        (
            Step(
                "If it is only this node, check its switch port, VLAN and bond, or its hypervisor's port group. "
                "If it is every node of this network, check the router."
            ),
        ),
        hop=Place.NETWORK,
    ),
    Reason.EncapAddressWrong: Runbook(
        "OVS's `ovn-encap-ip`, where other nodes send this node's tunnel traffic, is on none of its links. "
        "The node's address has usually changed since ovnkube-node started.",
        "Pods on this node and pods on other nodes cannot reach each other.",
        (Step("Compare them.", "ovs-vsctl get Open_vSwitch . external_ids:ovn-encap-ip; ip -br addr show"),),
        (
            Step("If the node has lost its address, give it back. That is all it takes."),
            restart_ovnkube("If the new address is meant, restart ovnkube-node, which sets it at start (untested)."),
        ),
        hop=Place.TUNNEL,
    ),
    Reason.PathMTUBlackhole: Runbook(
        "Small packets pass and full-size ones vanish, towards every other node that was asked or towards the API. "
        "Something on the way has a lower MTU than this node, and does not say so.",
        "Connections open and then hang in the TLS handshake or in the first large transfer.",
        (
            Step(
                "Confirm it. The first ping passes and the second does not.",
                "ping -c 2 {address}; ping -c 2 -M do -s {ping_size} {address}",
            ),
            _FLEET,
        ),
        (
            Step("Raise the MTU of this node's switch port, virtual switch or VPN to that of the node's uplink."),
            Step(
                "If the network cannot carry it, lower the cluster's MTU by its migration procedure (untested).",
                disruptive=True,
            ),
        ),
        hop=Place.NETWORK,
    ),
    Reason.PacketLoss: Runbook(
        "Three runs of probes in a row each lost packets, towards every other node that answers or every API server.",
        "Connections are slow to open, and some time out. DNS lookups take seconds.",
        (
            Step("Confirm it. A dead path of several takes all pings or none.", "ping -q -c 100 -i 0.05 {address}"),
            _COUNT_LOST_CONNECTIONS,
            Step("Look for errors and drops on the uplink, and for a rate limit.", "ip -s link; tc -s qdisc"),
        ),
        (
            Step("Check the cable, the bond's members, the switch port, and any bandwidth limit on this machine."),
            Step(
                "If the loss goes by flow, one member of a bond or one ECMP path drops packets while its link is up. "
                "Find it by the switch's counters, and take it out of its group."
            ),
        ),
        hop=Place.NETWORK,
    ),
    Reason.TunnelsUnreachable: Runbook(
        "No other node answers through the overlay, though they are Ready or answer on the machine network.",
        "Pods on this node cannot reach pods on other nodes, including cluster DNS and most services.",
        (
            Step("Confirm it.", "ping -c 3 -I ovn-k8s-mp0 {address}"),
            Step("See whether Geneve packets leave and arrive.", "timeout 15 tcpdump -nn -c 20 -i any udp port 6081"),
            _FLEET,
        ),
        (
            Step(
                "If they leave and none arrive, allow UDP 6081 between the nodes, in both directions: in the host's "
                "firewall, the security group and the switch. With IPsec, also allow ESP, UDP 500 and UDP 4500."
            ),
            restart_ovnkube("If none leave, restart ovnkube-node, which rewrites the gateway bridge's flows."),
        ),
        hop=Place.TUNNEL,
    ),
    Reason.TunnelsDropTCP: Runbook(
        "Pings pass through the tunnels and TCP does not, though the same connection passes on the machine network. "
        "The usual cause is a NIC or driver that miscomputes the checksums of Geneve packets. With only one peer to go "
        "by it is a warning, because the fault may be at either end.",
        "Pods on this node cannot connect to pods on other nodes, nor those to them.",
        (
            Step("Confirm it: this times out. Any answer or refusal is a pass.", "curl -gsSI -m 3 http://{target}/"),
            Step(
                "See the NIC's driver, firmware and offloads.",
                "ethtool -i {nic}; ethtool -k {nic} | grep -E 'udp_tnl|checksum'",
            ),
            Step(
                "Here and on a peer, run this twice. It rises where damaged packets arrive.", "nstat -asz '*CsumErrors'"
            ),
            Step(
                "Look for a rule that drops new TCP from ovn-k8s-mp0. If every node has one, that is what stops the "
                "probe, and traffic between pods may be sound.",
                "nft list ruleset | grep -E 'hook input|ovn-k8s-mp0|drop'",
            ),
            _FLEET,
        ),
        (
            Step(
                "Turn the tunnel offloads off until a reboot, on each member of a bond (untested on a real NIC).",
                "ethtool -K {nic} tx-udp_tnl-segmentation off tx-udp_tnl-csum-segmentation off",
                disruptive=True,
            ),
            Step("If that is not enough, turn off its checksums too.", "ethtool -K {nic} tx off", disruptive=True),
            Step("If either helps, keep it in the NIC's NetworkManager profile, and update the driver or firmware."),
            Step("If neither does, turn them on again, and look for a firewall that inspects Geneve."),
        ),
        hop=Place.TUNNEL,
    ),
    Reason.PeerTunnelDown: Runbook(
        "For two minutes, a node that is up has not answered through the tunnel, or has lost TCP connections there. "
        "It reports no critical cause of its own, so the fault is likely between the two, as in a split between zones.",
        "Pods on this node and pods on that one cannot rely on reaching each other.",
        (
            Step("Confirm it.", "ping -c 3 -I ovn-k8s-mp0 {address}"),
            _COUNT_LOST_CONNECTIONS,
            on_cluster("See which groups of nodes cannot reach each other.", "nodeagent fleet"),
            on_cluster("Read the other end's report.", "nodeagent diagnose --node {peer}"),
            Step("On both, see whether Geneve packets arrive.", "timeout 15 tcpdump -nn -c 20 -i any udp port 6081"),
        ),
        (
            Step(
                "Allow UDP 6081 between the groups, in both directions: in security groups, network ACLs and routers. "
                "With IPsec, also allow ESP, UDP 500 and UDP 4500."
            ),
            Step("If only some connections are lost, look for a dead ECMP path between the groups."),
        ),
        hop=Place.TUNNEL,
    ),
    Reason.PeerUnreachable: Runbook(
        "Some other nodes do not answer through the overlay, or lose packets, large ones or TCP. Nothing points at "
        "this node. It is normal while a node reboots.",
        "Pods on this node cannot rely on pods on those nodes.",
        (on_cluster("See whether that node is up.", "{kubectl} get node {peer}"), _FLEET),
        (Step("Read that node's report. If it is ok, check the network between the two.", where="cluster"),),
        hop=None,
    ),
}
