"""Answers that no real daemon gives on demand."""

import json
import socket
import threading
from contextlib import ExitStack, suppress

import pytest

from lab.waiting import wait_until
from nodeagent.model.facts import Daemon
from nodeagent.ovn.views import MAX_ROWS
from nodeagent.sources.ovs.framing import MAX_MESSAGE, Framer
from nodeagent.sources.ovs.rpc import Command


class Peer:
    """Listens on a socket and gives `answer(request)` to each message. None hangs up."""

    def __init__(self, path, answer):
        self.answer = answer
        self.heard = []
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(path))
        self.listener.listen()
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with suppress(OSError), self.listener:
            while True:
                with self.listener.accept()[0] as caller, suppress(OSError):
                    self._talk(caller)

    def _talk(self, caller):
        framer = Framer()
        while chunk := caller.recv(4096):
            for request in map(json.loads, framer.feed(chunk)):
                self.heard.append(request)
                if (answer := self.answer(request)) is None:
                    return
                caller.sendall(answer)


@pytest.fixture
def peers(tmp_path_factory):
    """`peers.listen(name, answer)` puts a socket in OVS's folder under `peers.root`."""
    with ExitStack() as stack:

        def listen(name, answer):
            peer = Peer(folder / name, answer)
            stack.callback(peer.listener.shutdown, socket.SHUT_RDWR)
            return peer

        stack.root, stack.listen = tmp_path_factory.mktemp("r"), listen
        folder = stack.root / "run/openvswitch"
        folder.mkdir(parents=True)
        yield stack


def result(value):
    return lambda request: json.dumps({"id": request["id"], "result": value, "error": None}).encode()


def error(value):
    return lambda request: json.dumps({"id": request["id"], "result": None, "error": value}).encode()


def followed_by(answer, message):
    return lambda request: answer(request) + json.dumps(message).encode() if "method" in request else b""


def update(tables):
    return {"id": None, "method": "update2", "params": ["SwitchView", tables]}


UNREADABLE = "sent what cannot be read"
NONSENSE = {
    "http": (lambda _: b"HTTP/1.1 400 Bad Request\r\n\r\n", UNREADABLE),
    "bad json": (lambda _: b"{\x1b[2J}", UNREADABLE),
    "bad utf-8": (lambda _: b'{"id":1,"result":{"\xff":{}}}', UNREADABLE),
    "wrong id": (lambda _: b'{"id":99,"result":{}}', UNREADABLE),
    "deep": (lambda _: b'{"id":1,"result":' + b"[" * 100_000 + b"]" * 100_000 + b"}", UNREADABLE),
    "endless": (lambda _: b'{"id":1,"result":"' + b"x" * MAX_MESSAGE, "a message of over 16 MiB"),
    "error": (error({"error": "unknown database"}), "unknown database"),
    "hangs up": (lambda _: None, "closes each connection"),
}


@pytest.mark.parametrize(("answer", "problem"), NONSENSE.values(), ids=NONSENSE)
def test_nonsense_costs_only_that_daemons_slots_and_only_while_it_lasts(peers, watch, answer, problem):
    database = peers.listen("db.sock", answer)
    peers.listen("ovn-controller.7.ctl", result("connected\n"))
    sources = watch(peers.root)
    for name in ("switch", "ovsdb_server"):
        fact = sources.problem(name, problem)
        assert fact.problem.isprintable()
        assert not fact.absent
    assert sources.value("ovn_controller").southbound_connected
    assert len(database.heard) <= 3, "it was asked again before the next beat"
    database.answer = result({"Bridge": {"u": {"initial": {"name": "br-\x1bint"}}}})
    sources.refresh()
    assert sources.value("switch").bridges == ("br-?int",)


BAD_ROWS = {
    "wrong type": (result([1]), UNREADABLE),
    "wrong table": (result({"Flow_Table": {}}), UNREADABLE),
    "wrong column type": (result({"Interface": {"u": {"initial": {"name": 7}}}}), UNREADABLE),
    "too many rows": (result({"Port": {str(n): {"initial": {}} for n in range(MAX_ROWS + 1)}}), "over 30000 rows"),
    "unknown row": (followed_by(result({}), update({"Port": {"u": {"delete": None}}})), "never sent"),
}


@pytest.mark.parametrize(("answer", "problem"), BAD_ROWS.values(), ids=BAD_ROWS)
def test_bad_rows_cost_only_their_own_fact_and_only_while_they_last(peers, watch, answer, problem):
    database = peers.listen("db.sock", answer)
    sources = watch(peers.root)
    assert not sources.problem("switch", problem).absent
    assert sources.value("ovsdb_server") == Daemon("answering")
    assert len(database.heard) == 2, "it was asked again before the next beat"
    database.answer = result({"Bridge": {"u": {"initial": {"name": "br-int"}}}})
    sources.refresh()
    assert sources.value("switch").bridges == ("br-int",)


def test_the_servers_echo_is_answered(peers, watch):
    database = peers.listen("db.sock", followed_by(result({}), {"id": "echo", "method": "echo", "params": []}))
    watch(peers.root)
    wait_until(lambda: {"id": "echo", "result": [], "error": None} in database.heard, "an answer to the echo")


def test_lost_upcalls_are_summed_over_datapaths_and_not_asked_for_at_every_beat(peers, watch):
    # The lab's userspace datapath loses nothing on demand.
    datapath = "{}@ovs:\n  lookups: hit:9 missed:8 lost:{}\n  flows: 3\n  port 0: lost:5 (internal)\n"
    vswitchd = peers.listen("ovs-vswitchd.7.ctl", result(datapath.format("system", 40) + datapath.format("netdev", 2)))
    sources = watch(peers.root)
    assert sources.value("vswitchd").lost_upcalls == 42
    sources.refresh()
    wait_until(lambda: len(vswitchd.heard) == 2, "a second request")
    assert [request["method"] for request in vswitchd.heard] == ["dpctl/show", "version"]
    assert sources.value("vswitchd").lost_upcalls == 42


@pytest.mark.parametrize("answer", [error("not a valid command"), result("something new\n")])
def test_a_daemon_that_does_not_know_the_question_still_answers(peers, watch, answer):
    peers.listen("ovs-vswitchd.7.ctl", answer)
    peers.listen("ovn-controller.ctl", answer)
    sources = watch(peers.root)
    assert sources.value("vswitchd") == sources.value("ovn_controller") == Daemon("answering")


def test_a_schema_without_load_balancers_still_gives_the_port(peers, watch):
    port = result({"Port_Binding": {"u": {"initial": {"mac": "0a:58:0a:80:02:02 10.128.2.2"}}}})
    peers.listen("ovnsb_db.sock", lambda r: (error("no such table") if "Load_Balancer" in str(r) else port)(r))
    assert watch(peers.root).value("southbound").management_port.addresses == ("10.128.2.2",)


def test_no_command_that_can_write_is_allowed():
    asks = {"version", "dpctl/show", "connection-status", "debug/status", "status", "echo", "get_schema"}
    assert set(Command) == {*asks, "dpctl/ct-get-nconns", "monitor_cond", "monitor_cond_change", "monitor_cancel"}
