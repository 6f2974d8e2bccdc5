"""The examples in each --help, and completion in a real shell."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from nodeagent.cli.main import COMMANDS, nodeagent


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_examples_that_parse(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "worker-1.json").touch()
    command = nodeagent.get_command(None, name)
    shown = re.findall(rf"^    nodeagent {name}\b([^&>|\n]*)", command.get_help(click.Context(command)), re.MULTILINE)
    assert shown
    for arguments in shown:
        command.make_context(name, shlex.split(arguments)).close()


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("dia", "diagnose"),
        ("fleet --str", "--strict"),
        ("explain ovstr", "OVSTranslationLoop"),
        ("diagnose --node w", ""),
    ],
)
def test_bash_completes_and_says_nothing_without_a_cluster(typed, offered, tmp_path):
    script = f"""
        eval "$(nodeagent completion bash)"
        COMP_WORDS=(nodeagent {typed}) COMP_CWORD={len(typed.split())}
        _nodeagent_completion nodeagent
        echo "${{COMPREPLY[*]}}"
    """
    env = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    result = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True, timeout=60)
    assert (result.stdout, result.stderr) == (f"{offered}\n", "")
