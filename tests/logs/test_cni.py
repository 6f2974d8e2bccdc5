"""The CNI's errors, bare and as the container runtime and Multus wrap them."""

import pytest

from nodeagent.logs import cni
from nodeagent.logs.cni import CniFault as F
from nodeagent.model.text import MAX_TEXT
from tests.logs.cni_errors import ERRORS, REQUEST, from_multus, from_ovnkube


@pytest.mark.parametrize("name", ERRORS)
def test_an_error_is_given_to_whoever_failed_and_its_excerpt_keeps_the_cause(name):
    message, fault, cause = ERRORS[name]
    short = cni.excerpt(message)
    assert cni.classify_cni_error(message) == cni.classify_cni_error(short) == fault
    assert cause in short
    assert len(short) <= MAX_TEXT
    assert "StdinData" not in short
    assert cni.pod_of_request(message) == "shop/cart-0"
    assert any(mark in message for mark in cni.MARKS)


@pytest.mark.parametrize(
    "message",
    [
        from_ovnkube("failed to configure pod interface: canceled old pod sandbox waiting for OVS port binding"),
        from_ovnkube("failed to get pod annotation: canceled waiting for annotations: context canceled"),
        from_ovnkube("pod deleted before sandbox ADD operation began"),
        from_ovnkube("failed to configure pod interface: pod OVN annotations changed waiting for OVS port binding"),
        from_ovnkube("failed to configure pod interface: OVS sandbox port 5f0c is no longer active (probably due to"),
        from_multus('Multus: [shop/cart-0/77]: error waiting for pod: pods "cart-0" not found'),
        from_multus("Multus: [shop/cart-0/77]: error setting the networks status, pod was already deleted"),
        f'{REQUEST} ADD finished CNI request {REQUEST}, result "{{}}", err <nil>',
        'MountVolume.SetUp failed for volume "keys": secret "keys" not found',
    ],
)
def test_churn_and_success_are_no_fault(message):
    assert cni.classify_cni_error(message) is cni.classify_cni_error(cni.excerpt(message)) is None


def test_a_pods_name_is_not_taken_for_churn():
    message = from_ovnkube("timed out waiting for annotations").replace("cart-0", "canceled-orders")
    assert cni.classify_cni_error(message) is F.NO_ANNOTATION
