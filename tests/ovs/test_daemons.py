"""Telling an answering daemon from a frozen, a dead, an absent and a forbidden one."""

import json
import re
import socket
from contextlib import ExitStack

import pytest
from msgspec.structs import replace

from nodeagent.model.facts import Daemon
from nodeagent.settings import Settings
from nodeagent.sources.ovs import has_ovs_socket

DAEMONS = {
    "vswitchd": lambda node: node.ovs.vswitchd,
    "ovsdb_server": lambda node: node.ovs.database,
    "ovn_controller": lambda node: node.ovn.controller,
}
SLOTS = (*DAEMONS, "switch", "southbound")
each_daemon = pytest.mark.parametrize("name", DAEMONS)


def revive(node, name):
    node.restart_vswitchd() if name == "vswitchd" else DAEMONS[name](node).start()
    node.wait_until_healthy()


def test_a_healthy_node_answers(node, watch):
    def lost():  # an earlier test of this lab may have lost some
        return int(re.search(r" lost:(\d+)", node.run("ovs-appctl", "dpctl/show").stdout)[1])

    before = lost()
    sources = watch(node.path("/"))
    vswitchd = sources.value("vswitchd")
    assert before <= vswitchd.lost_upcalls <= lost()
    assert replace(vswitchd, version=None, lost_upcalls=None) == Daemon("answering")
    assert sources.value("ovsdb_server") == Daemon("answering")
    assert replace(sources.value("ovn_controller"), version=None) == Daemon("answering", southbound_connected=True)


@each_daemon
@pytest.mark.parametrize(("ending", "detail"), [("kill", "nothing listens on"), ("stop", "")])
def test_a_death_and_a_return_are_seen_without_waiting_for_the_beat(node, watch, name, ending, detail):
    sources = watch(node.path("/"))
    sources.state(name, "answering")
    getattr(DAEMONS[name](node), ending)()
    assert sources.state(name, "dead").detail.startswith(detail)
    for other in DAEMONS.keys() - {name}:
        sources.state(other, "answering")
    revive(node, name)
    sources.state(name, "answering")


@each_daemon
def test_a_frozen_daemon_is_silent_for_longer_and_longer_until_it_thaws(node, watch, name):
    sources = watch(node.path("/"), probe_timeout=0.2)
    sources.state(name, "answering")
    DAEMONS[name](node).freeze()
    sources.refresh()
    first = sources.state(name, "frozen").silent_for
    sources.value(name, lambda daemon: daemon.silent_for > first)
    if name == "ovsdb_server":
        assert "br-int" in sources.problem("switch", "does not answer").value.bridges
    DAEMONS[name](node).thaw()
    assert sources.state(name, "answering").silent_for == 0
    sources.value("switch")


def test_a_daemon_that_was_frozen_from_the_start_settles_its_slots(host, watch):
    host.database.freeze()
    sources = watch(host.path("/"), probe_timeout=0.2, one_shot=True)
    sources.state("ovsdb_server", "frozen")
    assert sources.problem("switch", "does not answer").value is None
    host.database.kill()
    sources.state("ovsdb_server", "dead")


def test_a_frozen_daemon_with_a_full_backlog_is_not_dead(host, watch):
    host.database.freeze()
    with ExitStack() as callers, pytest.raises(BlockingIOError):
        for _ in range(1000):
            caller = callers.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK))
            caller.connect(str(host.path("/run/openvswitch/db.sock")))
    sources = watch(host.path("/"))
    sources.value("ovsdb_server", lambda daemon: daemon.state == "frozen" and daemon.silent_for > 0)
    host.database.thaw()
    sources.value("switch")


def test_a_paused_controller_is_seen_until_it_resumes(node, watch):
    sources = watch(node.path("/"), interval=0.1)
    node.run("ovn-appctl", "-t", "ovn-controller", "debug/pause")
    try:
        assert sources.state("ovn_controller", "paused").southbound_connected
    finally:
        node.run("ovn-appctl", "-t", "ovn-controller", "debug/resume")
    sources.state("ovn_controller", "answering")


def test_a_lost_southbound_connection_is_seen(node, watch):
    sources = watch(node.path("/"), interval=0.1)
    node.ovn.southbound.kill()
    assert not sources.problem("southbound", "is not running").absent
    sources.value("ovn_controller", lambda daemon: daemon.southbound_connected is False)
    node.ovn.southbound.start()
    sources.value("southbound")
    sources.value("ovn_controller", lambda daemon: daemon.southbound_connected)
    node.wait_until_healthy()


def test_empty_folders_are_no_sign_of_ovs(tmp_path, watch):
    for folder in ("openvswitch", "ovn", "ovn-ic"):
        (tmp_path / "run" / folder).mkdir(parents=True)
    assert not has_ovs_socket(Settings(node_name="w0", host_root=tmp_path))
    sources = watch(tmp_path)
    for name in SLOTS:
        fact = sources.problem(name, "has no socket")
        assert fact.absent
        assert "-run-dir" in fact.hint


def test_a_missing_socket_is_a_death_only_beside_its_siblings(host, watch):
    assert has_ovs_socket(Settings(node_name="w0", host_root=host.path("/")))
    sources = watch(host.path("/"))
    assert "no socket in" in sources.state("vswitchd", "dead").detail
    assert sources.problem("ovn_controller").absent


def test_a_socket_that_was_seen_and_is_gone_is_a_death(host, watch):
    sources = watch(host.path("/"))
    sources.state("ovsdb_server", "answering")
    host.database.stop()
    sources.value("ovsdb_server", lambda daemon: daemon.detail == "its socket is gone")


@pytest.mark.parametrize("ovn_folder", ["run/ovn-ic", "run/ovn", "var/run/ovn", "run/openvswitch"])
def test_the_usual_folders_are_searched(node, watch, tmp_path, ovn_folder):
    (tmp_path / ovn_folder).mkdir(parents=True)
    for entry in node.path("/run/ovn-ic").iterdir():
        (tmp_path / ovn_folder / entry.name).symlink_to(entry)
    sources = watch(tmp_path)
    sources.state("ovn_controller", "answering")
    sources.value("southbound")


def test_given_folders_are_not_under_the_host_root(node, watch, tmp_path):
    sources = watch(tmp_path, ovs_run_dir=node.path("/run/openvswitch"), ovn_run_dir=node.path("/run/ovn-ic"))
    for name in DAEMONS:
        sources.state(name, "answering")


@pytest.mark.parametrize("barred", ["/run/openvswitch", "/run/openvswitch/db.sock"])
def test_a_forbidden_socket_is_a_failure_with_a_hint(node, barred):
    mode = node.path(barred).stat().st_mode
    node.path(barred).chmod(0)
    without_capabilities = ("setpriv", "--bounding-set=-all", "--inh-caps=-all")
    saved = node.run(*without_capabilities, "nodeagent", "diagnose", "--save", "-", "--probe-timeout=20s", check=False)
    node.path(barred).chmod(mode)
    facts = json.loads(saved.stdout)["snapshot"]["facts"]
    for name in ("ovsdb_server", "switch"):
        assert facts[name].keys() == {"problem", "hint"}
        assert facts[name]["problem"] == f"no permission to reach ovsdb-server at {barred}"
    assert facts["ovn_controller"]["value"]["state"] == "answering"
