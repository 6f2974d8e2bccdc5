"""The public forms, byte for byte. After a deliberate change: `UPDATE_GOLDEN=1 make test ARGS=tests/render`."""

import os
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from prometheus_client import generate_latest

from nodeagent.diagnosis.assess import assess
from nodeagent.render.json import render_json
from nodeagent.render.metrics import assessment_metrics
from nodeagent.render.text import render_text
from nodeagent.runbooks import RUNBOOKS
from tests.made_up import MP0_DARK, NEW_SUBNET, edit, made, pod, report, unreadable

GOLDEN = Path(__file__).with_name("golden")
SNAPSHOTS = {"healthy": made(), "broken": made(NEW_SUBNET, MP0_DARK, unreadable("ovsdb_log"))}
FORMS = {
    "txt": lambda assessment: render_text(assessment.report).encode(),
    "json": lambda assessment: render_json(assessment.report),
    "prom": lambda assessment: generate_latest(SimpleNamespace(collect=lambda: assessment_metrics(assessment))),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", SNAPSHOTS)
def test_matches(name, form):
    rendered, golden = FORMS[form](assess(SNAPSHOTS[name])), GOLDEN / f"{name}.{form}"
    if os.environ.get("UPDATE_GOLDEN"):
        golden.write_bytes(rendered)
        pytest.skip("rewritten")
    assert rendered.decode() == golden.read_text()


def test_a_fault_fits_one_screen():
    assert len(render_text(assess(SNAPSHOTS["broken"]).report).splitlines()) <= 50


def test_colour_is_only_paint():
    broken = assess(SNAPSHOTS["broken"]).report
    painted = render_text(broken, colour=True)
    assert painted != render_text(broken) == re.sub("\x1b\\[[0-9;]*m", "", painted)


@pytest.mark.parametrize("name", ["$(touch x)", "a; touch x", "`touch x`", "'\ntouch x\n'", "--all"])
def test_an_outside_name_stays_one_word_of_a_command(name, tmp_path):
    stuck = edit("pods", waiting=(pod(name),))
    commands = [step.command for step in report(stuck).findings[0].next_steps if step.command]
    echoed = subprocess.run(
        ["sh", "-c", "oc() { printf '%s\\n' \"$@\"; }\n" + "\n".join(commands)],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert "describe" in echoed.stdout
    assert "--all" not in echoed.stdout.split()
    assert list(tmp_path.iterdir()) == []


def test_the_text_says_what_the_cause_costs():
    broken = assess(SNAPSHOTS["broken"]).report
    assert f"Impact: {RUNBOOKS[broken.findings[0].reason].impact}" in " ".join(render_text(broken).split())
