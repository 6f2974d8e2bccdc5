"""Who cannot reach whom, from the few peers that each agent names."""

import json
import random
from datetime import UTC, datetime

import pytest

from nodeagent.fleet.report import fleet_report
from nodeagent.fleet.splits import ZONE_LABEL
from nodeagent.fleet.table import render_table
from nodeagent.fleet.verdict import UnreachedPeer, Verdict, read_verdict
from nodeagent.kube.objects import NodeMetadata, NodeObject
from nodeagent.model.facts import Node
from nodeagent.render.json import render_json
from tests.checks.test_network import blocked, lossy, narrow, no_tcp, off, peers, saying, sound
from tests.fleet.test_blame import page
from tests.made_up import NOW, edit, gateway_config

ZONES = {zone: [f"{zone}{number:02}" for number in range(20)] for zone in "abc"}
EVERYONE = [name for names in ZONES.values() for name in names]


def labelled(name):
    metadata = NodeMetadata(name=name, labels={ZONE_LABEL: name[0]})
    return NodeObject(metadata=metadata).digest()


def on_a_subnet(name):
    gateway = gateway_config(ip_addresses=[f"10.0.{ord(name[0]) - 96}.{int(name[1:]) + 1}/24"])
    return Node("", 0, annotations={"k8s.ovn.org/l3-gateway-config": gateway})


def splits(missed, describe=labelled, broken=()):
    def verdict(name):
        unreached = tuple(UnreachedPeer(peer, "tunnel") for peer in (*missed.get(name, ()), *broken))
        status = "critical" if name in broken else "warning" if name in missed else "ok"
        findings = ("PeerTunnelDown",) if name in missed else ()
        return Verdict(node=name, status=status, node_status=status, findings=findings, unreached_peers=unreached)

    nodes = {name: describe(name) for name in EVERYONE}
    report = fleet_report(map(verdict, EVERYONE), [], [], datetime.now(UTC), nodes)
    lines = [line for line in render_table(report).splitlines() if line.startswith("The tunnels fail")]
    return json.loads(render_json(report))["splits"], lines


def between(one, other):
    chance = random.Random(1)
    return {name: chance.sample(ZONES[far], 3) for near, far in (one + other, other + one) for name in ZONES[near]}


@pytest.mark.parametrize(
    ("describe", "names"),
    [
        (labelled, ["zone a", "zone b"]),
        (on_a_subnet, ["subnet 10.0.1.0/24", "subnet 10.0.2.0/24"]),
        (lambda name: Node("", 0), [None, None]),
    ],
)
def test_sixty_samples_make_two_groups(describe, names):
    [split], [line] = splits(between("a", "b"), describe, broken=["c00"])
    assert split["sides"] == [{"name": name, "nodes": ZONES[zone]} for name, zone in zip(names, "ab", strict=True)]
    assert line.startswith(f"The tunnels fail between {names[0] or '20 nodes'} (a00, ")


def test_lone_pairs_are_no_fault_of_their_zones_and_stay_apart():
    _, lines = splits({"a01": ["b02"], "b02": ["a01"], "a03": ["c04"]})
    assert lines == ["The tunnels fail between a01 and b02.", "The tunnels fail between a03 and c04."]


def test_one_broken_node_is_no_split():
    assert splits({}, broken=["c00"]) == ([], [])


@pytest.mark.parametrize(("known", "named"), [(6, 5), (500, 3)])
def test_an_agent_names_a_few_peers_and_what_fails(known, named):
    probes = peers(saying(blocked(1)), off(2), no_tcp(3), narrow(4), lossy(5), sound(6))
    verdict = read_verdict("n7", page(probes, edit("tunnels", known=known)).encode(), NOW)
    assert [each.path for each in verdict.unreached_peers] == ["tunnel", "underlay", "tcp", "full_size", "loss"][:named]
