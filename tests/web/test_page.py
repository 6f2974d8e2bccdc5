"""The page in a real browser. `UPDATE_SCREENSHOT=1` rewrites the picture in the docs."""

import base64
import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from lab.agent import reasons
from lab.faults import inject
from nodeagent.model.reasons import Reason
from nodeagent.model.report import CheckResult, Finding, HistoryEntry, Hop, NextStep, Report, moment
from nodeagent.model.report import Path as TrafficPath
from nodeagent.render.page import render_landing_page, render_page
from tests import made_up
from tests.web.chromium import Chromium

pytestmark = pytest.mark.skipif(
    not shutil.which("chromium"), reason="needs a browser: apt-get install chromium fonts-dejavu-core"
)

URL = "http://localhost:9068/diagnose"
SCREENSHOT = Path(__file__).parents[2] / "docs/images/diagnose.png"
HOSTILE = "</title></pre>\"'><img src=x onerror=alert(1)><script>alert(1)</script>&lt;" + "w" * 200
# WCAG's contrast ratio, for the worst text on the page.
LEAST_CONTRAST = """{
  const luminance = colour => colour.match(/[\\d.]+/g).slice(0, 3).map(value => value / 255)
    .map(value => value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4)
    .reduce((sum, value, index) => sum + value * [0.2126, 0.7152, 0.0722][index], 0.05);
  const background = element => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour == "rgba(0, 0, 0, 0)" ? background(element.parentElement) : colour;
  };
  Math.min(...[...document.body.querySelectorAll("*")].map(element => {
    const ratio = luminance(getComputedStyle(element).color) / luminance(background(element));
    return Math.max(ratio, 1 / ratio);
  }))
}"""
DEAD_ANCHORS = (
    """[...document.querySelectorAll("a[href^='#']")].map(a => a.hash).filter(id => !document.querySelector(id))"""
)


@pytest.fixture(scope="module")
def browser(shared_machine):
    with closing(Chromium(shared_machine)) as chromium:
        yield chromium


def as_url(page):
    """With no header, so that no content security policy hides a flaw."""
    return f"data:text/html;base64,{base64.b64encode(page.encode()).decode()}"


def report_full_of(text, status="critical"):
    """Every state of every part, with the text in each place that outside words can reach."""
    time, steps = moment(1_800_000_000), (NextStep(text, text, "node", True),)

    def finding(reason, severity, cause=None):
        return Finding(reason, severity, "node", cause, text, {text: text}, steps, time, time)

    findings = (
        finding(Reason.OVSDown, "critical"),
        finding(Reason.MTUTooLarge, "warning"),
        finding(Reason.NodeRecreated, "info"),
        finding(Reason.ServiceVIPUnreachable, "critical", Reason.OVSDown),
    )
    hops = (
        Hop(text, "good"),
        Hop("OVN", "broken", Reason.OVSDown),
        Hop("VIP", "broken", Reason.ServiceVIPUnreachable),
        Hop("API server", "unknown"),
    )
    return Report(
        node=text,
        time=time,
        status=status,
        node_status=status,
        findings=findings if status in ("warning", "critical") else (),
        checks=tuple(CheckResult("mtu", state, text) for state in ("ok", "failing", "unknown", "skipped")),
        paths=(TrafficPath("services", hops),),
        history=(HistoryEntry(time, "cleared", text, "warning", text),),
    )


def test_a_real_fault_is_shown_and_then_its_history(labs):
    node = labs(canary=True).node
    with node.agent() as agent, closing(Chromium(node)) as browser:
        agent.wait_for(lambda report: report["status"] == "ok")
        with inject(node, "node-recreated"):
            report = agent.wait_for(
                lambda report: {"ManagementPortSubnetMismatch", "LocalPodUnreachable"} <= set(reasons(report))
            )
            browser.open(URL)
            assert browser.texts("h1") == ["✗ CRITICAL ManagementPortSubnetMismatch"]
            assert browser.texts(".path:has(.cause) .hop")[:3] == [
                "host ✓ good",
                "ovn-k8s-mp0 ✗ broken ManagementPortSubnetMismatch",
                "OVN ? unknown",
            ]
            assert browser.texts("pre") == [step["command"] for step in report["findings"][0]["next_steps"]]
            assert browser.texts("dd") == ["10.131.0.2/23", "10.128.2.2/23"]
            assert browser.evaluate(DEAD_ANCHORS) == []
            assert (browser.requests, browser.complaints) == ([URL], [])
            assert browser.evaluate("[document.scripts.length, document.styleSheets.length]") == [0, 1]
            for link in browser.evaluate("[...document.querySelectorAll('footer a')].map(a => a.pathname + a.search)"):
                assert agent.get(link).status == 200
            if os.environ.get("UPDATE_SCREENSHOT"):
                SCREENSHOT.write_bytes(browser.screenshot(down_to=".card"))
        agent.wait_for(lambda report: report["status"] == "ok")
        browser.open(URL)
        assert browser.texts("h1") == ["✓ OK No fault found"]
        assert any(row.endswith(" cleared") for row in browser.texts("section:last-of-type th"))
        assert "ManagementPortSubnetMismatch cleared" in agent.get("/history").text


@pytest.mark.parametrize("render", [lambda text: render_page(report_full_of(text)), render_landing_page])
def test_outside_text_stays_text(browser, render):
    structure = "[...document.querySelectorAll('*')].map(element => [element.tagName, element.getAttributeNames()])"
    browser.open(as_url(render("harmless")))
    expected, places = browser.evaluate(structure), browser.evaluate("document.body.textContent").count("harmless")
    browser.open(as_url(render(HOSTILE)))
    assert browser.evaluate(structure) == expected
    assert browser.evaluate("document.body.textContent").count(HOSTILE) == places > 0


@pytest.mark.parametrize("status", ["critical", "warning", "unknown", "ok"])
def test_it_is_readable_in_light_and_dark(browser, status):
    backgrounds = set()
    for scheme in ("light", "dark"):
        browser.open(as_url(render_page(report_full_of("text", status))), scheme=scheme)
        assert browser.evaluate(LEAST_CONTRAST) >= 4.5
        backgrounds.add(browser.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_words_and_outlines_tell_the_hops_apart_without_colour(browser):
    browser.open(as_url(render_page(report_full_of("host"))))
    assert browser.texts(".hop .state") == ["✓ good", "✗ broken", "✗ broken", "? unknown"]
    styles = "[...document.querySelectorAll('.hop')].map(hop => getComputedStyle(hop))"
    shapes = browser.evaluate(f"{styles}.map(style => `${{style.borderStyle}} ${{style.outlineStyle}}`)")
    assert shapes == ["solid none", "solid solid", "solid none", "dashed none"]


@pytest.mark.parametrize("width", [360, 850, 1400])
def test_long_words_never_make_it_scroll_sideways(browser, width):
    browser.open(as_url(render_page(report_full_of(HOSTILE))), width=width)
    assert browser.evaluate("document.documentElement.scrollWidth") == width


def test_healthy_paths_are_folded_beside_a_fault_and_shown_without_one(browser):
    shown = "[...document.querySelectorAll('.path h3')].filter(h3 => h3.checkVisibility()).map(h3 => h3.textContent)"
    browser.open(as_url(render_page(made_up.report(made_up.NEW_SUBNET, made_up.MP0_DARK))))
    assert browser.evaluate(shown) == ["To pods"]
    assert "3 paths work" in browser.texts("summary")
    browser.open(as_url(render_page(made_up.report())))
    assert len(browser.evaluate(shown)) == 5


def test_on_a_phone_the_first_step_is_on_the_first_screen_however_many_paths_are_broken(browser):
    report = made_up.report(made_up.NEW_SUBNET, made_up.MP0_DARK)
    broken = [path for path in report.paths if path.name == "pods"]
    browser.open(as_url(render_page(replace(report, paths=tuple(broken * 5)))), width=390)
    assert browser.evaluate("document.querySelector('pre').getBoundingClientRect().bottom < innerHeight")
