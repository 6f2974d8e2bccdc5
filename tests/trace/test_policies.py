"""What the API's NetworkPolicies say of one packet."""

from ipaddress import ip_address

import msgspec
import pytest

from nodeagent.ovn.objects import Metadata
from nodeagent.trace.policies import NetworkPolicy, OtherEnd, why_allowed

ORDERS = Metadata("orders", "shop", {"app": "orders"})
CART = OtherEnd(ip_address("10.128.0.5"), Metadata("cart", "front", {"app": "cart"}), {"team": "a"})
TEAM, APP = {"namespaceSelector": {"matchLabels": {"team": "a"}}}, {"podSelector": {"matchLabels": {"app": "cart"}}}
NOT_CART = {"podSelector": {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["cart"]}]}}


@pytest.mark.parametrize(
    ("spec", "is_allowed"),
    [
        ({}, False),
        ({"policyTypes": ["Egress"]}, True),
        (APP, True),
        ({"ingress": [{}]}, True),
        ({"ingress": [{"from": [APP]}]}, False),
        ({"ingress": [{"from": [TEAM | APP]}]}, True),
        ({"ingress": [{"from": [{"namespaceSelector": {}}]}]}, True),
        ({"ingress": [{"from": [TEAM | NOT_CART]}]}, False),
        ({"ingress": [{"from": [{"ipBlock": {"cidr": "10.0.0.0/8"}}]}]}, True),
        ({"ingress": [{"from": [{"ipBlock": {"cidr": "10.0.0.0/8", "except": ["10.128.0.0/24"]}}]}]}, False),
        ({"ingress": [{"ports": [{"port": 8000, "endPort": 8080}]}]}, True),
        ({"ingress": [{"ports": [{"port": 8080, "protocol": "UDP"}, {"port": 80}, {"port": "http"}]}]}, False),
    ],
)
def test_only_what_is_surely_allowed_is(spec, is_allowed):
    policy = msgspec.convert({"metadata": {}, "spec": {"policyTypes": ["Ingress"]} | spec}, NetworkPolicy)
    assert bool(why_allowed([policy], ORDERS, "Ingress", CART, "tcp", 8080)) == is_allowed
