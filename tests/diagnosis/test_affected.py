"""A fault of one pod or network does not hide the same fault of another."""

import json

import pytest
from msgspec.structs import astuple, replace

from nodeagent.diagnosis.report import rank_findings
from nodeagent.model import facts as f
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Observation, Subject
from nodeagent.render.json import render_json
from nodeagent.render.page import render_page
from nodeagent.render.text import render_text
from tests.logs.messages import HARMFUL, line
from tests.logs.saved import judged, pod_log, pod_object, stamped
from tests.made_up import NEW_SUBNET, NOW, facts, pod, report


def unbound(*pods, severity="critical", network="default"):
    about = Subject(pods=frozenset(pods), networks=frozenset({network}))
    return Observation(Reason.PodPortNotBound, severity, "No port.", about=about)


def reported(*observations):
    return replace(report(), status="critical", findings=rank_findings(observations, NOW, None))


def words(render, verdict):
    return " ".join(render(verdict).split())


@pytest.mark.parametrize("company", [[], [facts(vswitchd=f.Daemon("dead"))]], ids=["a cause", "a symptom"])
def test_every_form_lists_ten_pods_and_counts_the_rest(company):
    verdict = report(facts(pods=f.Pods(waiting=tuple(pod(f"p{n:02}") for n in range(13)))), *company)
    names = [f"shop/p{n:02}" for n in range(10)]
    finding = json.loads(render_json(verdict))["findings"][-1]
    assert ([each["name"] for each in finding["subjects"]], finding["more_subjects"]) == (names, 3)
    for render in (render_text, render_page):
        assert f"Seen for pod {', pod '.join(names)} and 3 more." in words(render, verdict)


def test_a_subject_keeps_its_own_severity_and_cause():
    doubled = Observation(Reason.DuplicateInterfaceID, "warning", "", about=Subject(pods=frozenset({"shop/a"})))
    verdict = reported(doubled, unbound("shop/a"), unbound("shop/b", severity="warning", network="blue"))
    assert list(map(astuple, verdict.findings[1].subjects)) == [
        ("pod", "shop/a", "default", "critical", Reason.DuplicateInterfaceID),
        ("pod", "shop/b", "blue", "warning", None),
    ]
    assert "pod shop/a, pod shop/b on network blue (warning; a fault of its own)." in words(render_text, verdict)


def test_the_many_pods_of_one_network_do_not_crowd_out_another():
    many = unbound(*(f"shop/p{n}" for n in range(250)))
    (finding,) = reported(many, many, unbound(severity="warning", network="red")).findings
    assert (astuple(finding.subjects[-1])[:2], finding.more_subjects) == (("network", "red"), 241)


def test_a_note_is_not_listed_under_a_fault():
    (finding,) = reported(unbound("shop/a"), unbound("shop/b", severity="info")).findings
    assert [each.name for each in finding.subjects] == ["shop/a"]


def test_a_fault_of_the_whole_node_has_no_subjects():
    assert report(NEW_SUBNET).findings[0].subjects == ()


def test_a_name_stays_text():
    verdict = reported(unbound("shop/<b>\x1b[2J", network="<i>\n"))
    assert "pod shop/<b>?[2J on network <i> ." in words(render_text, verdict)
    assert "pod shop/&lt;b&gt;?[2J on network &lt;i&gt; ." in words(render_page, verdict)


def test_saved_logs_list_the_subjects_of_every_node(tmp_path):
    def contested(node):
        messages = (HARMFUL["port-contested"][2].replace("shop_cart", f"shop_{node}-{n:02}") for n in range(12))
        lines = "".join(stamped(line(message, NOW)) for message in messages for _ in range(5))
        return {pod_log(f"ovnkube-{node}", "ovn-controller"): lines, **pod_object(f"ovnkube-{node}", node)}

    (finding,) = judged(tmp_path, contested("n7") | contested("n8")).findings
    assert (len(finding.subjects), finding.more_subjects) == (10, 14)
