"""The host's routes and settings, and its way to services."""

from nodeagent.model.reasons import Reason
from nodeagent.runbooks.runbook import Place, Runbook, Step, on_cluster, restart_ovnkube

RUNBOOKS = {
    Reason.ServiceVIPUnreachable: Runbook(
        "The host gets no HTTP answer from the `kubernetes` Service's address. Any status, 403 too, would be healthy.",
        "Host-network pods, and perhaps all pods here, see `dial tcp ...:443: i/o timeout`.",
        (
            Step(
                "Confirm it. Any HTTP status is a pass.",
                "curl -gksm 3 --noproxy '*' -w '%{http_code}\\n' https://{target}/version",
            ),
            on_cluster("See whether other nodes fail too.", "nodeagent fleet"),
        ),
        (restart_ovnkube("If only this node fails and no firewall rule is to blame, restart ovnkube-node."),),
        hop=Place.VIP,
    ),
    Reason.ServiceRouteMissing: Runbook(
        "The main routing table has no route for the service range.",
        "The host's service traffic takes the default route. At best it gets through with the wrong MTU and source.",
        (Step("See the way that the kernel takes.", "ip route get {address}"),),
        (restart_ovnkube("ovnkube-node restores it within two minutes. If it does not, restart it."),),
        hop=Place.HOST_ROUTES,
    ),
    Reason.APIServerRouteMissing: Runbook(
        "The kernel has no route to the API server, usually because the node lost its address or default route.",
        "The kubelet and ovnkube-node lose the API, and the Node turns NotReady.",
        (Step("See the node's routes and addresses.", "ip route; ip -6 route; ip -br addr show"),),
        (
            Step(
                "Look for a lost DHCP lease or a deactivated profile.", "journalctl -u NetworkManager -n 50 --no-pager"
            ),
        ),
        hop=Place.HOST_ROUTES,
    ),
    Reason.APIServerNameUnresolved: Runbook(
        "The API server's name does not resolve with this node's resolver.",
        "The kubelet and ovnkube-node cannot make a new connection to the API.",
        (Step("Confirm it, and see the name servers.", "getent hosts {name}; cat /etc/resolv.conf"),),
        (Step("Repair the record, or the path to the name server. Cluster DNS plays no part in this."),),
        hop=None,
    ),
    Reason.MTUTooLarge: Runbook(
        "ovn-k8s-mp0's MTU, with the Geneve header where there are tunnels, does not fit the gateway bridge or uplink.",
        "Small packets pass and large ones are lost, so TLS handshakes and transfers between nodes hang.",
        (Step("Compare the MTUs.", "ip link show ovn-k8s-mp0; ip link show {link}"),),
        (Step("Raise the uplink's MTU, or lower the cluster's by its MTU migration procedure.", disruptive=True),),
        hop=None,
    ),
    Reason.ForwardingDisabled: Runbook(
        "IP forwarding is off for ovn-k8s-mp0. Setting net.ipv4.ip_forward to 0, as hardening profiles do, resets it.",
        "What the host routes for pods is dropped: their outside traffic in local gateway mode, else some services.",
        (
            Step(
                "Confirm it, and find what set it.", "sysctl {setting}; grep -r forward /etc/sysctl.conf /etc/sysctl.d"
            ),
        ),
        (
            Step(
                "For IPv4, turn it on, and remove what turned it off.",
                "sysctl -w net.ipv4.conf.ovn-k8s-mp0.forwarding=1",
            ),
            restart_ovnkube(
                "For IPv6, restart ovnkube-node, which turns it on at start. Do not set it by hand: that opens all "
                "links to forwarding, and can cost the node its default route."
            ),
        ),
        hop=None,
    ),
    Reason.ReversePathFilterStrict: Runbook(
        "rp_filter is strict on ovn-k8s-mp0, where this release of ovnkube-node sets it to loose.",
        "Replies from services with a local traffic policy are dropped.",
        (Step("Confirm it.", "sysctl net.ipv4.conf.ovn-k8s-mp0.rp_filter net.ipv4.conf.all.rp_filter"),),
        (
            Step(
                "Loosen it, and remove the setting that tightened it.",
                "sysctl -w net.ipv4.conf.ovn-k8s-mp0.rp_filter=2",
            ),
        ),
        hop=None,
    ),
}
