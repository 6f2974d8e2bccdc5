"""`nodeagent explain` for an alert."""

import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from nodeagent.cli.explain import command
from nodeagent.errors import InputError

RULES = Path(__file__).parents[2] / "monitoring/alerts.yaml"


@pytest.mark.parametrize("alert", sorted(set(re.findall(r"alert: (\w+)", RULES.read_text()))))
def test_every_alert_has_its_own_runbook(alert):
    text = CliRunner().invoke(command, [f" {alert.lower()}\r"]).output
    assert re.findall(r"^#.*", text, re.MULTILINE) == [f"# {alert}"]
    assert "**Meaning.**" in text
    assert "](" not in text


def test_a_misspelt_alert_gets_the_right_name():
    with pytest.raises(InputError, match=r"did you mean NodeAgentNodeFault\?"):
        CliRunner().invoke(command, ["NodeAgentNodFault"], catch_exceptions=False)
