"""Further networks on a node change no verdict."""

import json

from lab.agent import reasons, unknown_checks
from lab.faults import inject
from lab.faults.fault import WITH_PEERS
from tests.scenarios.reading import causes


def test_other_layer_3_networks_raise_no_alarm_and_hide_no_blocked_tunnel(labs):
    lab = labs(**WITH_PEERS)
    node, options = lab.node, ("-o", "json", "--kubeconfig", lab.agent_kubeconfig)
    with inject(node, "second-network"), inject(node, "second-network-old"):
        report = json.loads(node.diagnose(*options, "--save", "/run/lab/w0.json").stdout)
        assert (report["status"], reasons(report), unknown_checks(report)) == ("ok", [], [])
        facts = json.loads(node.path("/run/lab/w0.json").read_text())["snapshot"]["facts"]
        assert [network["name"] for network in facts["networks"]["value"]] == ["red-net", "shop_blue-net"]
        pinged = {probe["small"]["target"] for probe in facts["tunnels"]["value"]["peers"]}
        assert pinged == {str(peer.plan.subnets[0][1]) for peer in node.peers}
        far_on_another_network = node.run("nodeagent", "trace", "10.200.1.5", node.plan.vip, check=False)
        assert "nor in another node's subnet" in far_on_another_network.stderr
        with inject(node, "geneve-blocked"):
            assert causes(json.loads(node.diagnose(*options).stdout)) == ("TunnelsUnreachable",)
