"""What was released may grow, and never shrinks. Mend the product, and never take a line out of released.txt."""

import re
from contextlib import closing
from pathlib import Path

import pytest

from lab.agent import Agent
from lab.host import Host
from tests.promises.interface import KINDS, PYTHON_PAGE, ROOT, python_names

RELEASED = [line.split(" ", 1) for line in Path(__file__).with_name("released.txt").read_text().splitlines()]
ROUTES = {
    "/": "text/html",
    "/metrics": "text/plain",
    "/healthz": "text/plain",
    "/diagnose": "text/plain",
    "/diagnose?format=text": "text/plain",
    "/diagnose?format=json": "application/json",
    "/diagnose?format=html": "text/html",
    "/history": "text/plain",
    "/history?format=text": "text/plain",
    "/history?format=json": "application/json",
    "/snapshot": "application/json",
}


@pytest.mark.parametrize("kind", dict(RELEASED))
def test_nothing_released_is_gone(kind):
    today = set(KINDS[kind]())
    gone = [promise for its_kind, promise in RELEASED if its_kind == kind and promise not in today]
    assert not gone, "\n".join(gone)


def test_the_released_routes_answer_in_their_forms():
    with closing(Host("w0")) as host, Agent(host, (), None, 9068) as agent:
        answers = {route: agent.get(route) for route in ROUTES}
    forms = {route: (answer.status, answer.headers["Content-Type"].split(";")[0]) for route, answer in answers.items()}
    assert forms == {route: (200, form) for route, form in ROUTES.items()}
    assert answers["/history?format=json"].json().items() >= {"schema": 1, "node": "w0", "history": []}.items()
    assert answers["/diagnose?format=json"].json()["schema"] == 1
    assert answers["/snapshot"].json().items() >= {"kind": "nodeagent-snapshot", "format": 1}.items()


def test_a_python_name_is_promised_only_if_the_page_lists_it():
    page = "| `nodeagent.model.facts` | `Loss`, `Probe.ok` |\n| `nodeagent.render.text` | `render_text(report)` | `x` |"
    assert [promise.removeprefix("nodeagent.") for promise in python_names(page) if ".Loss" not in promise] == [
        "model.facts.Probe.ok",
        "render.text.render_text",
        "render.text.render_text needs [report]",
        "render.text.render_text takes report in place 1",
    ]
    assert "nodeagent.model.facts.Loss.sent" in python_names(page)


def test_the_manuals_program_runs(monkeypatch, tmp_path, capsys):
    (tmp_path / "w0.json").symlink_to(ROOT / "tests/stored/snapshot-1.json")
    monkeypatch.chdir(tmp_path)
    program, output = re.findall(r"```\w*\n(.*?)```", PYTHON_PAGE, re.DOTALL)[:2]
    exec(program, {})
    assert capsys.readouterr().out == output
