"""`make demo` and `make lab`, as a person runs them."""

import os
import pty
import re
import select
import subprocess
from pathlib import Path

import psutil
import pytest

from lab.waiting import wait_until

ROOT = Path(__file__).parents[2]


@pytest.fixture
def make(tmp_path):
    """Starts a target, and checks afterwards that it left no process and no file."""
    before = set(psutil.pids())
    environment = {**os.environ, "TMPDIR": str(tmp_path), "TERM": "dumb", "MAKEFLAGS": "", "ARGS": ""}

    def start(*arguments, prefix=(), **options):
        return subprocess.Popen([*prefix, "make", *arguments], cwd=ROOT, env=environment, text=True, **options)

    yield start
    wait_until(lambda: set(psutil.pids()) <= before, "every process to end")
    assert list(tmp_path.iterdir()) == []


def verdicts(output):
    return re.findall(r"^([A-Z]+) w0 at \S+ ([^.,]+)", output, re.MULTILINE)


@pytest.mark.timeout(600)
def test_the_demo_shows_health_three_faults_and_recovery(make):
    demo = make("demo", stdout=subprocess.PIPE)
    output, _ = demo.communicate()
    assert demo.returncode == 0
    assert verdicts(output) == [
        ("OK", "no fault found"),
        ("CRITICAL", "TunnelsUnreachable"),
        ("CRITICAL", "ManagementPortSubnetMismatch"),
        ("CRITICAL", "OVSTranslationLoop"),
        ("OK", "no fault found"),
    ]
    assert re.search(r"/livez\nok\n.*\nCRITICAL w0 at \S+ TunnelsUnreachable", output)


def test_the_demo_refuses_an_unknown_incident_and_lists_the_known(make):
    demo = make("demo", "INCIDENT=meteor", stderr=subprocess.PIPE)
    _, errors = demo.communicate()
    assert demo.returncode != 0
    assert "etcd-restore" in errors


def test_the_shell_breaks_and_heals_the_node(make):
    keyboard, terminal = pty.openpty()
    # A suite that runs as a background job ignores interrupts, and would pass that on.
    in_a_terminal = ("env", "--default-signal=INT", "setsid", "--ctty")
    shell = make("lab", "ARGS=--nodes 3", prefix=in_a_terminal, stdin=terminal, stdout=terminal, stderr=terminal)

    def answer(typed, until="w0# "):
        os.write(keyboard, typed.encode())
        screen = ""
        while not screen.endswith(until):
            assert select.select([keyboard], [], [], 120)[0], screen
            screen += os.read(keyboard, 65536).decode()
        return screen

    try:
        assert "fault heal" in answer("")
        assert "Ready" in answer("oc get node w2\n")
        assert "flow-loop" in answer("fault\n")
        assert "No fault is named meteor" in answer("fault meteor\n")
        # At the prompt, bash misses an interrupt that comes before it has begun to read.
        answer("sh -c 'echo $((6 * 7)); exec sleep 600'\n", until="42\r\n")
        answer("\x03")
        answer("fault mp0-down\n")
        wait_until(lambda: "Cause: ManagementPortDown" in answer("curl -s localhost:9068/diagnose\n"), "the finding")
        assert "OK w2" in answer("fault status\n")
        assert "Healed" in answer("fault heal\n")
        wait_until(lambda: "no fault found" in answer("nodeagent diagnose\n"), "health")
        os.write(keyboard, b"exit\n")
        assert shell.wait(60) == 0
    finally:
        os.close(keyboard)
        os.close(terminal)
