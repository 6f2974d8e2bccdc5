"""The manual names everything public, and its links lead somewhere."""

import re
from pathlib import Path

import click
import pytest

from lab.faults import INCIDENTS
from nodeagent.checks.registry import CHECKS
from nodeagent.cli.main import COMMANDS, nodeagent
from nodeagent.model.reasons import Reason

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def text_of(*names):
    return "".join((ROOT / "docs" / name).read_text() for name in names)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), target


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_described(command):
    described = set(
        re.findall(
            r"--[\w.-]*\w",
            text_of(f"{command}.md" if command in ("fleet", "inspect") else "reference.md", "workstation.md"),
        )
    )
    options = [param for param in nodeagent.get_command(None, command).params if isinstance(param, click.Option)]
    assert {max(option.opts, key=len) for option in options} - described == set()


def test_every_check_reason_and_incident_is_described():
    names = [*(check.name for check in CHECKS), *Reason, *INCIDENTS]
    text = text_of("reference.md", "logs.md", "fleet.md", "contributing/incidents.md")
    assert [name for name in names if f"`{name}`" not in text] == []
