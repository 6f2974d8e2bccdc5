"""Slow and idle callers must not starve a scrape, or cost without bound."""

import asyncio
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import psutil
import pytest

from lab.waiting import wait_until
from nodeagent.settings import WebSettings
from nodeagent.web import connections
from nodeagent.web.connections import MAX_CONNECTIONS
from nodeagent.web.server import serve

CROWD = 600
GET = b"GET /metrics HTTP/1.1\r\nHost: w0\r\n\r\n"
UNFINISHED = b"GET /metrics HTTP/1.1\r\n" + (b"Cookie: " + b"a" * 7000 + b"\r\n") * 4
UNFINISHED_HANDSHAKE = b"\x16\x03\x01\x3f\xff" + b"\x01" * 1000


def open_crowd(machine, stack, openings):
    def connect():
        for index in range(CROWD):
            connection = stack.enter_context(socket.create_connection((machine.IPV4, 9068), 60))
            with suppress(ConnectionError):
                connection.sendall(openings[index % len(openings)])

    machine.call(connect)


@pytest.mark.parametrize(
    ("with_tls", "openings"),
    [(False, [b"", b"G", UNFINISHED, GET * 100]), (True, [UNFINISHED_HANDSHAKE, b"\x16 is no handshake"])],
    ids=["plain", "TLS"],
)
def test_a_crowd_of_slow_callers(machine, certificates, with_tls, openings):
    options, tls = (["--web.config.file", certificates.config()], certificates.client()) if with_tls else ([], None)
    with machine.agent(*options) as agent, ExitStack() as crowd:
        assert machine.ask(machine.IPV4, "/metrics", tls=tls).status == 200
        process = psutil.Process(agent.pid)
        memory, descriptors = process.memory_info().rss, process.num_fds()
        tasks = agent.metrics()["nodeagent_tasks"]
        for _ in range(3):
            open_crowd(machine, crowd, openings)
            assert machine.ask(machine.IPV4, "/metrics", tls=tls).status == 200
            assert process.num_fds() <= descriptors + MAX_CONNECTIONS + 5
            assert process.memory_info().rss - memory < 32 << 20
            crowd.close()
        wait_until(lambda: process.num_fds() <= descriptors, "the descriptors to be closed")
        wait_until(lambda: agent.metrics()["nodeagent_tasks"] <= tasks, "the tasks to end")
        before = agent.output
        open_crowd(machine, crowd, openings)
        agent.process.terminate()
        assert agent.process.wait(60) == 0
    assert "Traceback" not in agent.output
    assert agent.output == before


def test_one_peers_crowd_does_not_push_out_another_peer(machine):
    with machine.agent(), ExitStack() as stack:
        slow = machine.call(lambda: socket.create_connection((machine.IPV4, 9068), 60, (machine.NEIGHBOUR, 0)))
        stack.enter_context(slow).sendall(GET[:10])
        open_crowd(machine, stack, [b"G"])
        assert machine.ask(machine.IPV4, "/healthz").status == 200  # so the whole crowd has been accepted
        slow.sendall(GET[10:])
        assert slow.recv(12) == b"HTTP/1.1 200"


@pytest.mark.parametrize("with_tls", [False, True], ids=["plain", "TLS"])
def test_a_hundred_callers_at_once_all_get_an_answer(machine, certificates, with_tls):
    options, tls = (["--web.config.file", certificates.config()], certificates.client()) if with_tls else ([], None)
    together = threading.Barrier(100)

    def ask():
        together.wait(60)
        with socket.create_connection((machine.IPV4, 9068), 60) as plain:
            together.wait(60)
            with tls.wrap_socket(plain, server_hostname=machine.IPV4) if tls else plain as connection:
                connection.sendall(GET)
                return connection.recv(12)

    with machine.agent(*options), ThreadPoolExecutor(100) as threads:
        answers = set(threads.map(lambda _: machine.call(ask), range(100)))
    assert {b"HTTP/1.1 200"} <= answers <= {b"HTTP/1.1 200", b"HTTP/1.1 503"}


@pytest.mark.parametrize("with_tls", [False, True], ids=["plain", "TLS"])
async def test_callers_past_the_limit_get_503_while_the_agent_is_slow(certificates, with_tls):
    may_answer = asyncio.Event()

    async def fresh():
        await may_answer.wait()
        return SimpleNamespace(memory=SimpleNamespace(history=()))

    settings = WebSettings(
        listen_addresses=("127.0.0.1:19068",), config_file=certificates.config() if with_tls else None
    )
    tls = certificates.client() if with_tls else None
    async with serve(SimpleNamespace(latest=None, fresh=fresh), settings):
        callers = []
        for _ in range(MAX_CONNECTIONS + 10):
            reader, writer = await asyncio.open_connection("127.0.0.1", 19068, ssl=tls)
            writer.write(b"GET /history HTTP/1.1\r\nHost: localhost\r\n\r\n")
            callers.append((reader, writer))
        assert {await reader.read(12) for reader, _ in callers[:10]} == {b"HTTP/1.1 503"}
        may_answer.set()
        assert {await reader.read(12) for reader, _ in callers[10:]} == {b"HTTP/1.1 200"}
        for _, writer in callers:
            writer.transport.abort()


@pytest.mark.timeout(30)
async def test_the_oldest_caller_hangs_up_just_as_a_new_one_needs_its_place(monkeypatch):
    monkeypatch.setattr(connections, "GRACE", 0)
    address, loop = ("127.0.0.1", 19068), asyncio.get_running_loop()
    settings = WebSettings(listen_addresses=("127.0.0.1:19068",))
    async with serve(SimpleNamespace(is_working=lambda: True), settings), asyncio.timeout(30):
        with ExitStack() as stack:
            first, oldest, *_ = (
                stack.enter_context(socket.create_connection(address)) for _ in range(MAX_CONNECTIONS + 1)
            )
            first.setblocking(False)
            assert await loop.sock_recv(first, 12) == b"HTTP/1.1 503"  # so every place is taken
            await asyncio.sleep(0.1)
            # Nothing is awaited between these, so the server meets both in one turn of its loop.
            oldest.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            oldest.close()
            newest = stack.enter_context(socket.create_connection(address))
            newest.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
            newest.setblocking(False)
            assert await loop.sock_recv(newest, 12) == b"HTTP/1.1 200"


def test_many_callers_of_diagnose_share_a_few_runs(machine):
    with machine.agent() as agent, ThreadPoolExecutor(100) as threads:
        snapshots = list(threads.map(lambda _: agent.get("/snapshot").json()["snapshot"], range(100)))
    times = sorted({snapshot["time"] for snapshot in snapshots})
    assert len(times) <= 3 + 2 * (times[-1] - times[0])


async def test_a_connection_expires_unless_it_waits_for_the_agent(monkeypatch):
    monkeypatch.setattr(connections, "LIFETIME", 1.0)
    may_answer = asyncio.Event()

    async def fresh():
        await may_answer.wait()
        return SimpleNamespace(memory=SimpleNamespace(history=()))

    async with serve(SimpleNamespace(latest=None, fresh=fresh), WebSettings(listen_addresses=("127.0.0.1:19068",))):
        answer, patient = await asyncio.open_connection("127.0.0.1", 19068)
        patient.write(b"GET /history HTTP/1.1\r\nHost: localhost\r\n\r\n")
        for opening in (b"", GET[:-2]):
            reader, writer = await asyncio.open_connection("127.0.0.1", 19068)
            writer.write(opening)
            assert await reader.read() == b""
            writer.close()
        may_answer.set()
        assert (await answer.read()).endswith(b"Nothing has changed.\n")
        patient.close()
