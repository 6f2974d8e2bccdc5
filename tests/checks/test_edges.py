"""Conditions that neither a fault nor its look-alike reaches: second faults, missing facts and rare settings."""

import pytest
from msgspec.structs import replace

from nodeagent.diagnosis.assess import assess
from nodeagent.logs.cni import CniFault
from nodeagent.model import facts as f
from nodeagent.render.metrics import assessment_metrics
from tests.checks.test_reasons import CASES, NO_SUBNET, NOT_FOUND, frozen, uplink, waiting
from tests.made_up import (
    API_DARK,
    NOW,
    VIP_DARK,
    absent,
    check,
    edit,
    facts,
    made,
    node_object,
    pod,
    port,
    report,
    story,
    unreadable,
)

WINDOWS = node_object(labels={"kubernetes.io/os": "windows"})


def logged_for_the_new_pod(age):
    line = f.LogEvent(CniFault.POD_UNKNOWN, "shop/new", 1, NOW - age, NOW - age, NOT_FOUND)
    return edit("ovnkube_log", events=(line,))


@pytest.mark.parametrize("name", f.Facts.__struct_fields__)
def test_no_fault_crashes_a_check_that_lacks_a_fact(name):
    for steps, _ in CASES.values():
        details = [one.detail for one in report(*steps, unreadable(name)).checks]
        assert [detail for detail in details if "internal error" in detail] == []


def test_a_briefly_silent_vswitchd_is_blamed_once_traffic_fails():
    assert story(report(frozen("vswitchd", 2), VIP_DARK)) == [
        "OVSStalled critical",
        "ServiceVIPUnreachable < OVSStalled",
    ]


@pytest.mark.parametrize(
    ("lost", "status"), [(["node"], "failing"), (["vswitchd_log"], "failing"), (["node", "vswitchd_log"], "unknown")]
)
def test_a_missing_process_is_a_death_only_where_ovs_is_known_to_belong(lost, status):
    verdict = report(absent("vswitchd"), edit("processes", running=()), unreadable(*lost))
    assert check(verdict, "ovs_vswitchd").status == status


def test_the_remedy_never_takes_an_uplink_from_another_bridge():
    def evidence(*others):
        start = made(edit("switch", interfaces=(port("patch", "br-ex", type="patch"), *others)))
        [finding] = assess(replace(start, memory=replace(start.memory, uplinks=("ens5",)))).report.findings
        assert finding.reason == "UplinkDetached"
        return finding.evidence

    assert evidence()["uplink"] == "ens5"
    assert "uplink" not in evidence(port("ens5", "br-storage"))


def test_an_uplink_may_have_an_address_in_another_network():
    assert story(report(uplink(addresses=("203.0.113.7/24",)))) == []
    assert story(report(uplink(addresses=("198.51.100.8/24",)))) == ["UplinkHoldsAddress warning"]


def test_only_a_windows_node_without_a_subnet_is_excused():
    assert check(report(WINDOWS, NO_SUBNET), "node_subnet").status == "skipped"
    assert check(report(WINDOWS), "management_port").status == "ok"
    assert story(report(NO_SUBNET)) == ["NodeSubnetMissing critical"]


def test_the_vips_evidence_says_whether_the_api_answers_directly():
    def comparison(*steps):
        findings = {finding.reason: finding for finding in report(*steps).findings}
        return findings["ServiceVIPUnreachable"].evidence["api_server_directly"]

    assert comparison(VIP_DARK) == "answers at api-int.test:6443"
    assert comparison(API_DARK) == "does not answer either"
    assert comparison(VIP_DARK, edit("api_paths", direct=None, backends=())) == "address not known"


def test_a_log_line_about_an_earlier_pod_of_the_same_name_does_not_count():
    stuck = waiting(pod("new", "10.41.6.20", age=200))
    assert story(report(stuck, logged_for_the_new_pod(age=100))) == ["PodUnknownToCNI critical"]
    assert story(report(stuck, logged_for_the_new_pod(age=300))) == []


def test_a_missing_sysctl_is_not_called_healthy():
    assert check(report(edit("sysctls", reverse_path_filter=None)), "reverse_path_filter").status == "unknown"


def test_a_checks_detail_loses_its_control_characters():
    detail = check(report(facts(kernel=f.Fact(problem="no\x1b[2J\nanswer"))), "management_port").detail
    assert "answer" in detail
    assert detail.isprintable()


@pytest.mark.parametrize(("sees_host", "values"), [(True, {0}), (False, set())])
def test_a_process_is_down_in_the_metrics_only_where_it_could_be_seen(sees_host, values):
    families = assessment_metrics(assess(made(edit("processes", running=(), sees_host=sees_host))))
    [up] = [family for family in families if family.name == "nodeagent_ovs_process_up"]
    assert {sample.value for sample in up.samples} == values
