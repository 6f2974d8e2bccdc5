"""Seeded property tests of the annotations' parsers."""

import ipaddress
import json
import random

from nodeagent.model import annotations
from nodeagent.model.addresses import address, derived_mac
from nodeagent.model.facts import Node
from tests.made_up import node, node_object, report


def random_subnet(chance, version):
    bits = 32 if version == 4 else 128
    kind = ipaddress.IPv4Network if version == 4 else ipaddress.IPv6Network
    return kind((chance.getrandbits(bits), chance.randint(8, bits - 2)), strict=False)


def test_every_form_gives_back_its_subnets():
    chance = random.Random(2)
    for _ in range(300):
        subnets = tuple(random_subnet(chance, version) for version in chance.choice([[4], [6], [4, 6], [6, 4]]))
        texts = [str(subnet) for subnet in subnets]
        forms = [{annotations.SUBNETS: json.dumps({"blue": ["10.0.0.0/8"], "default": texts}, indent=1)}]
        if len(texts) == 1:
            forms += [{annotations.SUBNETS: json.dumps({"default": texts[0]})}, {"ovn_host_subnet": texts[0]}]
        for form in forms:
            assert annotations.node_subnets(Node("uid", 0, annotations=form)) == subnets


def test_a_damaged_annotation_never_breaks_a_check():
    chance = random.Random(3)
    healthy = node().facts.node.value.node.annotations | {"k8s.ovn.org/node-mgmt-port-mac-addresses": '{"default":"a"}'}
    scraps = ["", "[", "{" * 5000, "[" * 5000, '"', "null", "0", ":", "/", "\0", "\x1b[2J", "é", "::", "/0", "%eth0"]
    for _ in range(600):
        key = chance.choice(list(healthy))
        start = chance.randrange(len(healthy[key]))
        damaged = healthy[key][:start] + chance.choice(scraps) + healthy[key][start + chance.randrange(12) :]
        verdict = report(node_object(annotations=healthy | {key: damaged}))
        assert [check for check in verdict.checks if "internal error" in check.detail] == []
        assert all(finding.summary.isprintable() for finding in verdict.findings)


def test_derived_macs():
    assert derived_mac(address("10.128.2.2")) == "0a:58:0a:80:02:02"
    assert derived_mac(address("fd01:0:0:3::1")) == "0a:58:63:e2:09:c2"


def test_a_node_with_no_encap_annotation_has_its_tunnel_end_among_its_addresses():
    def ends(**values):
        texts = {f"k8s.ovn.org/{key.replace('_', '-')}": json.dumps(value) for key, value in values.items()}
        return annotations.possible_tunnel_ends(Node("uid", 0, annotations=texts))

    assert ends(host_cidrs=["192.0.2.7/24", "2001:db8::7/64"]) == ("192.0.2.7", "2001:db8::7")
    assert ends(host_cidrs=["192.0.2.7/24"], node_encap_ips=["198.51.100.7"]) == ("198.51.100.7",)
    assert ends(host_cidrs=[f"192.0.2.{host}/24" for host in range(1, 30)]) == ends() == ()  # a part would mislead
