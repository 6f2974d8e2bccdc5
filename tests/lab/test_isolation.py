"""The suite and the lab stay off the machine's network, and leave nothing behind."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from lab import programs
from lab.host import Host
from lab.isolate import outside_links
from lab.waiting import wait_until

ISOLATE = (sys.executable, "-m", "lab.isolate")
ROOT = Path(__file__).parents[2]


@pytest.fixture
def machine():
    """Stands for a machine with a network. Its link leads only to its other link."""
    host = Host("machine")
    host.ip("link add eth0 type veth peer name eth1", "link set eth0 up", "route add default dev eth0")
    yield host
    host.close()


def is_the_sleeper(process):
    try:
        return process.name() == "sleep"
    except psutil.NoSuchProcess:  # such as the `mount` that sets the namespaces up
        return False


def running(processes):
    _, alive = psutil.wait_procs(processes, timeout=30)
    return alive


def test_the_suite_refuses_to_run_beside_a_network(machine):
    result = machine.run(sys.executable, "-m", "pytest", "--collect-only", __file__, check=False)
    assert result.returncode == pytest.ExitCode.USAGE_ERROR
    assert "must not reach a real network" in result.stderr
    assert "make test" in result.stderr


def test_an_isolated_command_has_none_of_the_machines_links_routes_or_sockets(machine):
    machine.write("/run/openvswitch/db.sock", "")
    script = "from lab.isolate import *; print(outside_links(), os.listdir('/run'))"
    assert "eth0" in machine.run(sys.executable, "-c", script).stdout
    assert machine.run(*ISOLATE, sys.executable, "-c", script).stdout == "[] []\n"
    assert json.loads(machine.run(*ISOLATE, "ip", "-json", "route").stdout or "[]") == []


def test_an_isolated_command_keeps_its_exit_status():
    assert subprocess.run([*ISOLATE, "sh", "-c", "exit 7"], cwd=ROOT).returncode == 7


def test_a_lab_makes_no_link_in_its_callers_namespace(lab):
    assert "eth0" in lab.node.call(outside_links)
    assert outside_links() == []


@pytest.mark.parametrize("ending", ["exit", signal.SIGTERM, signal.SIGKILL])
def test_all_that_an_isolated_command_started_ends_with_it(ending):
    command = [*ISOLATE, "sh", "-c", "setsid sleep 200 & read line"]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE) as isolated:
        family = psutil.Process(isolated.pid).children
        wait_until(lambda: any(map(is_the_sleeper, family(recursive=True))), "the sleeper")
        started = family(recursive=True)
        if ending == "exit":
            isolated.stdin.close()
        else:
            isolated.send_signal(ending)
        isolated.wait(30)
        assert running(started) == []


def test_a_machine_ends_with_the_process_that_made_it():
    script = "from lab.host import Host; host = Host('m'); print(host.popen('sleep', 200).pid, flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as p:
        sleeper = psutil.Process(int(p.stdout.readline()))
        started = psutil.Process(p.pid).children(recursive=True)
        assert sleeper in started
        p.kill()
    assert running(started) == []


def test_missing_programs_are_named_with_the_command_that_fetches_them(tmp_path):
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path)}
    demo = subprocess.run([sys.executable, "-m", "lab.demo"], cwd=ROOT, env=environment, capture_output=True, text=True)
    assert demo.returncode == 1
    assert demo.stderr.count("\n") == 1
    assert f"python -m lab.programs {' '.join(programs.LAB_GROUPS)}" in demo.stderr


@pytest.mark.parametrize(
    ("command", "named"),
    [(["lab.demo"], "curl is missing"), (["lab.isolate", "true"], "mount is missing")],
)
def test_a_missing_program_of_the_machine_is_named(tmp_path, command, named):
    environment = {**os.environ, "PATH": str(tmp_path)}
    result = subprocess.run([sys.executable, "-m", *command], cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert named in result.stderr
