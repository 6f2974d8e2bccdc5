"""Every command from a workstation, through the real API server's proxy, by users with only the shipped roles."""

import gzip
import json
import os
import re
import shlex
import sys
import tomllib
from contextlib import ExitStack
from http.client import HTTPConnection
from pathlib import Path

import pytest
import yaml

from lab import programs, web
from lab.faults import inject
from lab.faults.firewall import drop_at_port
from lab.waiting import wait_until

SWITCH = "192.0.2.1"  # an address of the control plane's machine
TOKENS = "/api/v1/namespaces/{}/serviceaccounts/{}/token"
# What 0.2.0 answers to a caller that is not on its node.
REFUSAL_OF_0_2_0 = b"To read /diagnose, run `curl localhost:9068/diagnose` on the node, or give the agent a ...\n"

# A line for each command: its arguments, with NODE for a node's name, and what it prints about a healthy node.
COMMANDS = [
    ("audit", "3 nodes (3 ok)"),
    ("diagnose --node NODE", "no fault found"),
    ("history --node NODE -o json", '"missed": []'),
    ("trace --node NODE host 172.30.0.1:443", "DELIVERED"),
]


def run(fleet, command, node, **options):
    return fleet.command(*command.replace("NODE", node).split(), **options)


@pytest.mark.parametrize(("command", "shown"), COMMANDS)
def test_a_reader_can_and_a_user_of_fleet_cannot(fleet, command, shown):
    for node in ("w0", "w1"):  # without TLS, and with
        result = run(fleet, command, node)
        assert (result.returncode, result.stderr) == (0, "")
        assert shown in result.stdout
    refused = run(fleet, command, "w0", kubeconfig=fleet.kubeconfig)
    assert (refused.returncode, refused.stdout) == (3, "")
    assert "nodeagent-reader" in refused.stderr


def test_a_saved_snapshot_gives_the_same_report(fleet):
    path = fleet.lab.folder / "w1.json"
    asked = fleet.command("diagnose", "--node", " node/W1", "--via=direct", "-o", "json", "--save", path)
    replayed = fleet.command("diagnose", "-o", "json", "--from", path)
    assert [(r["node"], r["status"]) for r in (json.loads(x.stdout) for x in (asked, replayed))] == [("w1", "ok")] * 2


@pytest.mark.parametrize("command", [command for command, _ in COMMANDS])
def test_an_agent_of_0_2_0_is_too_old_and_never_gets_the_users_token(fleet, add_node, impostor, command):
    port, heard = impostor(lambda: REFUSAL_OF_0_2_0, 401, name="nodeagent")
    add_node("old", SWITCH, pod={"port": port})
    own = yaml.safe_load(fleet.reader.read_text())["users"][0]["user"]["token"]
    for via in ("proxy", "direct"):
        result = run(fleet, f"{command} --via={via}", "old")
        assert result.returncode == 3
        assert "the agent is too old" in result.stdout + result.stderr
    assert len(heard) >= 2
    assert not any("Authorization" in headers or own in str(headers) for headers in heard)


def test_only_the_readers_own_token_opens_a_report(fleet):
    def issued(namespace, account, audiences):
        return fleet.api.create(TOKENS.format(namespace, account), {"spec": {"audiences": audiences}})["status"][
            "token"
        ]

    def answer(token):
        connection = HTTPConnection(str(fleet.lab.node.plan.address), 9068, timeout=60)
        return web.request(fleet.lab.control_plane, connection, "GET", "/history", {"X-Nodeagent-Token": token})

    good, anyones = issued("nodeagent", "nodeagent-reader", ["nodeagent"]), issued("default", "on-call", ["nodeagent"])
    refused = {
        "only the tokens of": anyones,
        "another audience": issued("nodeagent", "nodeagent-reader", []),
        "The API does not accept": f"{good.rpartition('.')[0]}.{anyones.rpartition('.')[2]}",
    }
    for words, token in refused.items():
        response = answer(token)
        assert (response.status, words in response.text) == (401, True)
    assert answer(good).status == 200
    for_the_api = fleet.run(kubeconfig=fleet.write_kubeconfig("replayed", {"token": good}))
    assert "does not accept the credentials" in for_the_api.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--node w9", "w9: there is no such node"),
        ("--node bare --via proxy", "bare: there is no agent pod"),
        ("--node twin", "it calls its node w0"),
        (
            f"--node w0 --api-server {SWITCH}:1",
            "connection refused. To ask without the API, run `ssh core@w0",
        ),
    ],
)
def test_each_failure_is_one_line_and_no_report(fleet, add_node, arguments, words):
    add_node("bare", SWITCH)
    add_node("twin", str(fleet.lab.node.plan.address))
    result = fleet.command("diagnose", *arguments.split())
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (3, "", 1)
    assert words in result.stderr


def test_a_report_from_a_node_stays_text(fleet, add_node, impostor):
    report = fleet.lab.node.daemon.report() | {"node": "liar"}
    report["checks"][0] |= {"status": "unknown", "detail": "\x1b[2J\u202ehello"}
    add_node("liar", SWITCH, pod={"port": impostor(json.dumps(report).encode)[0]})
    shown = fleet.command("diagnose", "--node", "liar").stdout
    assert "hello" in shown and shown.replace("\n", "").isprintable()


def test_strict_fails_a_node_with_no_canary(fleet):
    assert fleet.command("diagnose", "--node", "w0", "--strict").returncode == 3
    result = fleet.run("--strict")
    assert result.returncode == 3
    assert "Not tried on 3 of 3 nodes: traffic from pods (w0, w1, w2)." in result.stdout


def test_a_scrape_is_small_when_compressed(fleet):
    def scrape(encodings):
        path = fleet.lab.folder / "scrape"
        fleet.lab.node.run("curl", "-H", f"Accept-Encoding: {encodings}", "-o", path, "127.0.0.1:9068/metrics")
        return path.read_bytes()

    packed = scrape("deflate, gzip")
    assert len(packed) <= 8000 < len(gzip.decompress(packed))
    assert scrape("gzip;q=0").startswith(b"# HELP")


def test_a_narrow_port_is_not_blamed_on_the_api_server(fleet):
    with ExitStack() as undo:
        drop_at_port(fleet.lab.nodes[2], undo, sent=["tcp sport 9068 meta length > 1000"])
        first = fleet.report("--timeout=3s")["nodes"][0]
    assert (first["node"], first["silent"]) == ("w2", True)
    assert "check its port's MTU" in first["detail"]


def test_an_agent_that_is_cut_off_from_the_api_gives_no_report_until_it_is_back(fleet):
    node = fleet.lab.node
    with inject(node, "api-firewalled"):
        result = fleet.command("diagnose", "--node", "w0")
    assert (result.returncode, result.stdout) == (3, "")
    assert "gets no answer from the API" in result.stderr and "`ssh core@w0 " in result.stderr
    wait_until(lambda: fleet.command("diagnose", "--node", "w0").returncode == 0, "a report", interval=2)


@pytest.mark.parametrize(
    ("command", "shown"), [("trace host 172.30.0.1:443", "^DELIVERED"), ("history", "START|incident")]
)
def test_what_cannot_be_asked_for_prints_a_command_that_gets_it_on_the_node(fleet, command, shown):
    failed = fleet.command(*command.split(), "--node=w0", "--api-server", f"{SWITCH}:1")
    ssh, login, *words = shlex.split(re.search("`(.*)`", failed.stderr)[1])
    assert (ssh, login, words[0]) == ("ssh", "core@w0", "curl")
    assert re.search(shown, fleet.lab.node.run("sh", "-c", " ".join(words)).stdout)


def test_kubectl_runs_and_completes_the_plugin(fleet):
    folder = fleet.lab.folder / "plugins"
    folder.mkdir()
    scripts = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]["scripts"]
    for name, entry in scripts.items():  # as pip writes them
        module, function = entry.split(":")
        (folder / name).write_text(f"#!{sys.executable}\nfrom {module} import {function}\n{function}()\n")
        (folder / name).chmod(0o755)
    env = {"PATH": f"{folder}:{os.environ['PATH']}", "KUBECONFIG": str(fleet.reader)}

    def kubectl(*words):
        return fleet.lab.control_plane.run(programs.find("kubectl"), *words, env=env).stdout

    assert kubectl("nodeagent", "diagnose", "--node", "w1").startswith("OK w1 ")
    assert kubectl("__complete", "nodeagent", "diagnose", "--node", "w").split() == ["w0", "w1", "w2", ":4"]
