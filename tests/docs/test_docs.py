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
USERS_PAGES = [page for page in PAGES if page.parent.name != "contributing" and page.name != "runbooks.md"]


def text_of(pages):
    return "\n".join(page.read_text() for page in pages)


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


@pytest.mark.parametrize(
    ("index", "folder"), [("README.md", "docs"), ("docs/contributing/README.md", "docs/contributing")]
)
def test_a_readme_lists_every_page(index, folder):
    index = ROOT / index
    links = {f"({page.relative_to(index.parent)})" for page in (ROOT / folder).glob("*.md") if page != index}
    assert {link for link in links if link not in index.read_text()} == set()


def test_the_users_pages_are_short():
    """As `wc -w` counts, so with commands and the bars of tables."""
    assert len(text_of(USERS_PAGES).split()) <= 14_000


def test_the_manual_and_the_runbooks_use_plain_words():
    assert re.findall(r"in good order|machines' (?:own )?network|untried", " ".join(text_of(PAGES).split())) == []


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_described(command):
    described = set(re.findall(r"--[\w.-]*\w", text_of(USERS_PAGES)))
    options = [param for param in nodeagent.get_command(None, command).params if isinstance(param, click.Option)]
    assert {max(option.opts, key=len) for option in options} - described == set()


def test_every_check_reason_and_incident_is_described():
    names = [*(check.name for check in CHECKS), *Reason, *INCIDENTS]
    text = text_of(page for page in PAGES if page.name != "runbooks.md")
    assert [name for name in names if f"`{name}`" not in text] == []
