"""Faults that pings do not show, where the kernel computes the checksums and chooses Geneve's source ports."""

import re

from lab.faults import inject
from tests.kernel.test_faults import agent, broken_hops, named
from tests.scenarios.reading import causes, finding

__all__ = ["agent"]


def damaged(node):
    return int(re.search(r"UdpInCsumErrors +(\d+)", node.run("nstat", "-asz", "UdpInCsumErrors").stdout)[1])


def test_bad_checksums_on_tcp_lead_to_the_nic(lab, agent):
    before = damaged(lab.nodes[1])
    with inject(lab.node, "tunnel-tcp-spoilt"):
        report = named(agent, "tunnel-tcp-spoilt", "critical")
    assert damaged(lab.nodes[1]) > before
    assert {"nic": "eth0", "driver": "veth"}.items() <= finding(report, "TunnelsDropTCP")["evidence"].items()
    assert broken_hops(report) == {("tunnels", "TunnelsDropTCP")}


def test_a_dead_path_is_steady_loss(lab, agent):
    with inject(lab.node, "even-path-dead"):
        named(agent, "even-path-dead", "warning")
        assert {causes(agent.wait_for_next_look()) for _ in range(3)} == {("PacketLoss",)}


def test_a_split(lab, agent):
    with inject(lab.node, "tunnels-split"):
        agent.wait_for(lambda report: causes(report) == ("PeerTunnelDown",), timeout=120)
        assert "between w0 and w1" in named(agent, "tunnels-split", "warning")["findings"][0]["summary"]
