"""Verdicts, conflicts and logging in, with no cluster."""

import json
import os
import random
import subprocess
import sys
from contextlib import nullcontext
from datetime import UTC, datetime
from ipaddress import ip_network
from itertools import combinations

import pytest
import yaml
from aiohttp import web

from nodeagent.errors import InputError
from nodeagent.fleet.conflicts import find_conflicts
from nodeagent.fleet.inventory import Member
from nodeagent.fleet.login import log_in
from nodeagent.fleet.report import fleet_report
from nodeagent.fleet.scope import Scope
from nodeagent.fleet.survey import survey
from nodeagent.fleet.table import render_table
from nodeagent.fleet.verdict import read_verdict
from nodeagent.kube.credentials import Credentials
from nodeagent.kube.server import Server
from nodeagent.model.facts import Node
from nodeagent.render.json import render_json

PAGE = b"""\
nodeagent_node_info{node="w0"} 1.0
nodeagent_last_run_timestamp_seconds 1000.0
nodeagent_status{status="ok"} 0.0
nodeagent_status{status="critical"} 1.0
nodeagent_diagnosis_info{reason="FromANewerAgent"} 1.0
nodeagent_finding_severity{reason="FromANewerAgent"} 2.0
nodeagent_finding_severity{reason="NodeRecreated"} 0.0
nodeagent_finding_since_timestamp_seconds{reason="FromANewerAgent"} 900.0
nodeagent_check_status{check="ovs_log",status="unknown"} 1.0
nodeagent_probe_success{probe="service_vip",target="172.30.0.1:443"} 1.0
nodeagent_probe_success{probe="service_vip",target="[fd02::1]:443"} 0.0
"""


def member(name, *subnets):
    return Member(
        name, None, Node("uid", 0, annotations={"k8s.ovn.org/node-subnets": json.dumps({"default": subnets})})
    )


def test_a_reason_that_this_version_does_not_know_is_shown():
    verdict = read_verdict("w0", PAGE, 1005)
    assert (verdict.status, verdict.reason, verdict.findings) == ("critical", "FromANewerAgent", ("FromANewerAgent",))
    assert (verdict.since.timestamp(), verdict.reaches_vip) == (900, False)


def test_a_vip_that_led_to_a_stalled_server_was_reached():
    page = PAGE + b'nodeagent_finding_severity{reason="APIServerBackendDown"} 1.0\n'
    assert read_verdict("w0", page, 1005).reaches_vip is True
    page += b'nodeagent_finding_severity{reason="ServiceVIPUnreachable"} 2.0\n'
    assert read_verdict("w0", page, 1005).reaches_vip is False


def test_an_agent_that_has_stopped_checking_is_not_believed():
    verdict = read_verdict("w0", PAGE, 1600)
    assert (verdict.status, verdict.detail) == ("unknown", "its last run was 10 min ago")


def test_an_agent_that_cannot_tell_says_which_checks_are_blind():
    verdict = read_verdict("w0", PAGE.replace(b"critical", b"unknown"), 1000)
    assert (verdict.problem, verdict.detail) == ("the agent cannot tell", "these checks could not run: ovs_log")


def test_no_damage_to_a_page_is_a_crash():
    chance = random.Random(1)
    splinters = [b"", b'"', b"{", b"}", b"\\", b",", b"=", b" ", b"\xff", b"\x1b", b"NaN", b"e300", b"9" * 400, b"-"]
    for _ in range(3000):
        page = bytearray(PAGE)
        for _ in range(chance.randint(1, 3)):
            start = chance.randrange(len(page))
            page[start : start + chance.randrange(3)] = chance.choice(splinters)
        report = fleet_report([read_verdict("w0", bytes(page), 1000)], [], [], datetime.now(UTC))
        assert render_table(report).replace("\n", "").isprintable()
        assert json.loads(render_json(report))["nodes"]


def test_overlaps_are_those_that_comparing_every_pair_finds():
    chance = random.Random(1)
    for _ in range(200):
        claims = {
            f"w{number}": [
                ip_network(f"10.0.{chance.randrange(64)}.0/{chance.randint(21, 24)}", strict=False),
                ip_network(f"fd01:0:0:{chance.randrange(200):x}::/64"),
            ]
            for number in range(6)
        }
        pairs = [pair for pair in combinations(claims, 2) if any(map(overlap, *(claims[name] for name in pair)))]
        conflicts = find_conflicts([member(name, *map(str, subnets)) for name, subnets in claims.items()])
        assert {name for conflict in conflicts for name in conflict.nodes} == {name for pair in pairs for name in pair}


def overlap(first, second):
    return first.overlaps(second)


def test_nodes_that_claim_nothing_do_not_conflict():
    assert find_conflicts([member("a"), member("b"), member("c", "junk"), member("d", "junk")]) == []


async def test_many_agents_take_few_descriptors(unused_tcp_port, monkeypatch):
    """One server plays the API, and an agent at each of 300 loopback addresses."""
    addresses = [f"127.0.{number // 200}.{number % 200 + 1}" for number in range(300)]
    nodes = [
        {"metadata": {"name": a}, "status": {"addresses": [{"type": "InternalIP", "address": a}]}} for a in addresses
    ]
    descriptors = []

    async def answer(request):
        descriptors.append(len(os.listdir("/dev/fd")))
        items = nodes if request.path.endswith("nodes") else []
        return web.json_response({"metadata": {"resourceVersion": "1"}, "items": items})

    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    await web.TCPSite(runner, "0.0.0.0", unused_tcp_port).start()
    login = Server("127.0.0.1", unused_tcp_port, "http"), Credentials(origin="a test")
    monkeypatch.setattr("nodeagent.fleet.agents.log_in", lambda *_: login)
    scope = Scope(via="direct", agent_port=unused_tcp_port, timeout=30, concurrency=10)
    report = await survey(scope, None, lambda _: nullcontext(lambda: None))
    await runner.cleanup()
    assert [(len(group.nodes), group.problem) for group in report.groups] == [(300, "what answers is not an agent")]
    assert max(descriptors) - descriptors[0] < 60


@pytest.fixture
def kubeconfig(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or name == "KUBECONFIG"]:
        monkeypatch.delenv(name)

    def write(user=None, **cluster):
        path = tmp_path / ".kube/config"
        path.parent.mkdir(exist_ok=True)
        names = ("first", "second")
        config = {
            "current-context": "first",
            "clusters": [{"name": name, "cluster": {"server": f"https://{name}.test", **cluster}} for name in names],
            "contexts": [{"name": name, "context": {"cluster": name, "user": "me"}} for name in names],
            "users": [{"name": "me", "user": user or {"token": "secret"}}],
        }
        path.write_text(yaml.safe_dump(config))
        return path

    return write


def test_the_default_file_serves_only_when_no_other_is_named(kubeconfig, tmp_path, monkeypatch):
    kubeconfig()
    monkeypatch.setenv("HOME", str(tmp_path))
    assert [log_in(None, context, None)[0].host for context in (None, "second")] == ["first.test", "second.test"]
    monkeypatch.setenv("KUBECONFIG", "misspelt")
    with pytest.raises(InputError, match="KUBECONFIG names no file that exists: misspelt"):
        log_in(None, None, None)


def test_the_proxy_is_the_kubeconfigs_or_else_the_environments(kubeconfig, monkeypatch):
    def proxy(**cluster):
        return log_in(kubeconfig(**cluster), None, None)[1].proxy

    monkeypatch.setenv("HTTPS_PROXY", "office.test:3128")
    assert proxy() == "http://office.test:3128"
    assert proxy(**{"proxy-url": "http://own.test"}) == "http://own.test"
    with pytest.raises(InputError, match="only HTTP proxies"):
        proxy(**{"proxy-url": "socks5://localhost:1080"})
    monkeypatch.setenv("NO_PROXY", ".test")
    assert proxy() is None


@pytest.mark.parametrize(
    ("plugin", "cause"),
    [
        ({"command": "no-such-plugin"}, "cannot run the exec plugin no-such-plugin: No such file"),
        ({"command": "false"}, "ended with status 1"),
        ({"command": "echo", "args": ["secret"]}, "did not print an ExecCredential$"),
        ({"command": "echo", "args": ['{"status":{}}']}, "neither a token nor a certificate"),
        ({"command": "echo", "args": "one"}, "is malformed"),
    ],
)
def test_a_plugin_that_fails_is_named(kubeconfig, plugin, cause):
    with pytest.raises(InputError, match=cause):
        log_in(kubeconfig({"exec": {"apiVersion": "v1", **plugin}}), None, None)


def test_it_needs_no_module_that_only_linux_has():
    script = "import sys; sys.modules.update(pyroute2=None, asyncinotify=None); import nodeagent.cli.fleet"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
