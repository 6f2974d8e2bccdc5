"""What goes wrong with the agent itself is never the node's fault."""

import asyncio
import fcntl
import logging
import os
import subprocess
import time
from contextlib import closing, suppress

import psutil
import pytest

from lab.agent import Agent, reasons
from lab.faults import inject
from lab.hardship import out_of_descriptors, starved
from lab.host import Host
from lab.waiting import wait_until
from nodeagent.log_writer import MAX_WAITING_LINES, LogWriter
from nodeagent.own_troubles import OwnTrouble, fair_timeout
from nodeagent.sources.probes.attempt import Attempt, open_socket


async def test_a_pause_of_the_agents_does_not_use_up_the_peers_time():
    async with fair_timeout(1):
        time.sleep(1.2)
        await asyncio.sleep(0.1)


async def test_a_timeout_of_an_agent_that_hardly_ran_is_its_own():
    with pytest.raises(OwnTrouble, match="late"):
        async with fair_timeout(0.1):
            for _ in range(1000):
                time.sleep(0.03)
                await asyncio.sleep(0)


async def test_a_probe_without_a_descriptor_has_no_result():
    async def connect(_):
        open_socket("127.0.0.1").close()

    with out_of_descriptors(os.getpid()), pytest.raises(OwnTrouble, match="out of file descriptors"):
        await Attempt("127.0.0.1:1", "connect").run(connect, 1)


def alarms(agent):
    entries = agent.get("/history?format=json").json()["history"]
    return [(entry["reason"], entry["change"]) for entry in entries if entry["severity"] in ("warning", "critical")]


def failed_probes(agent):
    return sum(
        count for series, count in agent.metrics().items() if series.startswith("nodeagent_probe_failures_total")
    )


def test_a_starved_agent_raises_no_alarm_and_clears_none(node):
    with inject(node, "duplicate-iface-id"), node.agent("--interval", "500ms") as agent:
        before = agent.wait_for(lambda report: reasons(report) == ["DuplicateInterfaceID"])
        failures = failed_probes(agent)
        with starved(agent.pid, pause=0.3, turn=0.0003):
            time.sleep(10)
        assert failed_probes(agent) == failures
        after = agent.wait_for(lambda report: reasons(report) == ["DuplicateInterfaceID"])
        assert alarms(agent) == [("DuplicateInterfaceID", "appeared")]
        assert after["findings"][0]["since"] == before["findings"][0]["since"]


@pytest.mark.parametrize("spare", [0, 2])
def test_out_of_descriptors_it_says_unknown(node, spare):
    with node.agent("--interval", "300ms") as agent:
        agent.wait_for(lambda report: report["status"] == "ok")
        with out_of_descriptors(agent.pid, spare):
            node.ip("link set ovn-k8s-mp0 txqueuelen 999", "link set ovn-k8s-mp0 txqueuelen 1000")
            report = agent.wait_for(lambda report: "out of file descriptors" in str(report["checks"]))
            assert (report["status"], report["findings"]) == ("unknown", [])
            agent.wait_for_next_look()
            assert agent.get("/metrics").status == 200
        agent.wait_for(lambda report: report["status"] == "ok")
        assert alarms(agent) == []
    assert "Traceback" not in agent.output


@pytest.fixture
def machine():
    with closing(Host("w0")) as host:
        yield host


def test_a_standard_error_that_nobody_reads_does_not_hang_it(machine):
    reading, writing = os.pipe()
    os.write(writing, bytes(fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ)))
    process = machine.popen("nodeagent", "run", stderr=writing, stdout=subprocess.DEVNULL)

    def is_serving():
        with suppress(ConnectionError):
            return Agent(machine, (), None, 9068).get("/healthz").status == 200

    wait_until(is_serving, "the agent to answer")
    process.terminate()
    assert process.wait(60) == 0
    os.close(reading)
    os.close(writing)


def test_the_log_says_how_many_lines_it_dropped():
    reading, writing = os.pipe()
    size = fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ)
    os.write(writing, bytes(size))
    writer = LogWriter(writing)
    for number in range(1000):
        writer.emit(logging.makeLogRecord({"msg": f"line {number}"}))
    with open(reading, "rb") as pipe:
        pipe.read(size)
        lines = [pipe.readline() for _ in range(MAX_WAITING_LINES)]
        writer.emit(logging.makeLogRecord({"msg": "the last"}))
        lines += iter(pipe.readline, b"the last\n")
    dropped = sum(int(line.split()[0][1:]) for line in lines if b"lines were dropped" in line)
    assert 0 < dropped == 1000 - sum(line.startswith(b"line") for line in lines)
    os.close(writing)


@pytest.mark.parametrize("name", ["w0", "another"])
def test_a_second_run_that_cannot_listen_leaves_the_state_alone(machine, name):
    folder = machine.path("/var/lib/nodeagent")
    with Agent(machine, (), None, 9068):
        wait_until((folder / "incidents/index.json").exists, "the state to be stored")
        second = machine.run("nodeagent", "run", "--node-name", name, check=False)
        assert (second.returncode, "cannot listen" in second.stderr) == (3, True)
        assert {path.name for path in folder.iterdir()} - {"state.json.new"} == {"incidents", "state.json"}
        assert '"node_name":"w0"' in (folder / "state.json").read_text()


def test_under_another_root_its_own_metrics_are_its_own(machine):
    """As in a pod without hostPID: its process id means another process in the host's /proc."""
    machine.run("sh", "-ec", "mkdir -p /run/host/proc; mount --bind /proc /run/host/proc")
    pod = machine.popen(
        *("unshare", "--pid", "--fork", "--mount-proc", "--kill-child"),
        *("nodeagent", "run", "--host-root", "/run/host"),
        stderr=subprocess.DEVNULL,
    )

    def scraped():
        with suppress(ConnectionError):
            return Agent(machine, (), None, 9068).metrics()

    metrics = wait_until(scraped, "the agent to answer")
    [process] = psutil.Process(pod.pid).children()
    assert metrics["nodeagent_process_resident_memory_bytes"] == pytest.approx(process.memory_info().rss, rel=0.2)
    assert metrics["nodeagent_process_open_fds"] == pytest.approx(process.num_fds(), abs=3)
