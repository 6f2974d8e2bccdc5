"""The suite's own guards and sorting, tried on small suites."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BREAK_A_CHECK = "import nodeagent.checks.kernel_tables as tables; tables.need = lambda fact: 1 / 0"
CRASHING = f"""
import subprocess, sys
from contextlib import closing
from lab.agent import Agent
from lab.host import Host
from tests.made_up import report

def test_in_this_process(monkeypatch):
    monkeypatch.setattr("nodeagent.checks.kernel_tables.need", lambda fact: 1 / 0)
    report()

def test_the_same_crash_again(monkeypatch):
    test_in_this_process(monkeypatch)

def test_in_a_command():
    program = "{BREAK_A_CHECK}; from nodeagent.cli.main import main; main()"
    arguments = ["diagnose", "--from", "tests/stored/snapshot-1.json"]
    subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True)

def test_in_the_daemon(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("{BREAK_A_CHECK}")
    with closing(Host("w0")) as host:
        with Agent(host, ("--service-vip=127.0.0.1:1",), {{"PYTHONPATH": str(tmp_path)}}, 9068) as agent:
            agent.report()

def test_without_a_crash():
    report()
"""
MIXED = """
import pytest
from tests.conftest import lab, labs, running_labs

def test_plain(): pass
def test_with_a_lab(lab): pass
@pytest.mark.quick
def test_incident(lab): pass
@pytest.mark.alone
def test_flood(): pass
"""


@pytest.fixture
def run_suite(tmp_path):
    def run(source, *arguments):
        (tmp_path / "test_it.py").write_text(source)
        command = [sys.executable, "-m", "pytest", "-c", "pyproject.toml", "-q", tmp_path / "test_it.py", *arguments]
        environment = {**os.environ, "COLUMNS": "300"}
        return subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True).stdout

    return run


def test_a_crashed_check_fails_a_test_that_asserts_nothing(run_suite):
    output = run_suite(CRASHING)
    assert "4 failed, 1 passed" in output, output
    assert all("crashed" in line for line in output.splitlines() if line.startswith("FAILED")), output


@pytest.mark.parametrize(
    ("part", "expected"),
    [
        ("not slow", ["test_plain", "test_incident"]),
        ("slow and not alone", ["test_with_a_lab"]),
        ("alone", ["test_flood"]),
    ],
)
def test_each_test_is_in_one_part(run_suite, part, expected):
    listed = run_suite(MIXED, "--collect-only", "-m", part).splitlines()
    assert [line.partition("::")[2] for line in listed if "::" in line] == expected
