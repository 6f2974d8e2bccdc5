"""A hosted control plane, where the API's only endpoint is a proxy on each node's `lo`."""

import pytest
from msgspec.structs import replace

from nodeagent.diagnosis.assess import assess
from nodeagent.model.facts import Pods
from tests.made_up import CANARY, NOW, answered, check, edit, facts, from_pod, made, pod, report, silent, story

VIP, PROXY, OUTSIDE = "172.30.0.1:443", "172.20.0.1:6443", answered("api.hosted.test:443")
REFUSED = replace(silent(PROXY, "lo"), detail="connect failed: connection refused", rejected=True)
STALLED = silent(PROXY, "lo", "tls")
CLOSED = replace(STALLED, rejected=True)


def hosted(proxy, direct=None, on_loopback=("172.20.0.1",)):
    """The VIP fares as the proxy does, from the host and from the canary."""
    return [
        edit("kernel", api_on_loopback=on_loopback),
        edit("api_service", backends=(PROXY,)),
        edit("translations", api_balancers=((VIP, (PROXY,)),)),
        edit("api_paths", vips=(replace(proxy, target=VIP, interface="br-ex"),), backends=(proxy,)),
        edit("api_paths", direct=direct or proxy),
        edit("canary", vip=from_pod(VIP, proxy.detail, proxy.failed_phase)),
    ]


HEALTHY = hosted(answered(PROXY, "lo"))


@pytest.mark.parametrize("steps", [hosted(REFUSED), hosted(REFUSED, OUTSIDE), hosted(STALLED, OUTSIDE)])
def test_a_dead_proxy_is_this_nodes_fault_and_clears(steps):
    broken = assess(made(*steps))
    symptoms = [f"{reason} < APIServerProxyDown" for reason in ("ServiceVIPUnreachable", "PodCannotReachVIP")]
    assert (story(broken.report), broken.report.node_status) == (["APIServerProxyDown critical", *symptoms], "critical")
    healed = assess(replace(made(*HEALTHY), memory=broken.memory, time=NOW + 5)).report
    assert (healed.status, story(healed)) == ("ok", [])


@pytest.mark.parametrize(
    ("steps", "node_status"),
    [
        (hosted(REFUSED, on_loopback=()), "ok"),
        (hosted(CLOSED), "ok"),
        (hosted(CLOSED, silent(OUTSIDE.target)), "ok"),
        ([*hosted(CLOSED), edit("way_out", next_hops=())], "unknown"),
        (hosted(STALLED), "unknown"),
    ],
    ids=["a single node's own server", "the proxy hangs up", "both ways fail", "no way out is shown", "either hangs"],
)
def test_what_lies_behind_the_proxy_is_the_control_planes(steps, node_status):
    verdict = report(*steps)
    assert (story(verdict)[0], verdict.node_status) == ("APIServerUnreachable critical", node_status)


def test_an_answer_from_the_proxy_proves_nothing_of_snat():
    no_snat = edit("translations", snat_sources=()), facts(pods=Pods((pod("cart", *CANARY.addresses),)))
    assert check(report(*no_snat), "pod_snat").status == "skipped"
    assert story(report(*HEALTHY, *no_snat)) == ["PodSNATMissing warning"]
