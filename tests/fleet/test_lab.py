"""`nodeagent fleet` against the real API server and real agents."""

import json
import os
import pty
import re
import subprocess
from contextlib import ExitStack

import pytest

from lab.faults import inject
from lab.faults.firewall import filter_input

ALL_OK = {"w0": "ok", "w1": "ok", "w2": "ok"}
SWITCH = "192.0.2.1"  # an address of the control plane's machine


def rows(text):
    """The table without its SINCE column."""
    table = [re.split(" {2,}", line) for line in text.split("\n\n")[1].splitlines()[1:]]
    return [(status, int(count), cause, nodes) for status, count, cause, _, nodes in table]


@pytest.mark.parametrize("via", ["proxy", "direct"])
def test_healthy_nodes_with_and_without_tls_fold_into_one_row(fleet, via):
    result = fleet.run("--via", via)
    assert (result.returncode, result.stderr) == (0, "")
    assert rows(result.stdout) == [("ok", 3, "-", "w0, w1, w2")]
    assert "3 of 3 nodes can reach the service VIP." in result.stdout


def test_broken_nodes_come_first_and_clear(fleet):
    w0, w1, w2 = fleet.lab.nodes
    with inject(w1, "mp0-down"), inject(w2, "mp0-down"), inject(w0, "api-firewalled"):
        for node in (w0, w1, w2):
            node.daemon.wait_for(lambda report: report["status"] == "critical")
        result, report = fleet.run(), fleet.report()
        since = w1.daemon.report()["findings"][0]["since"]
    assert result.returncode == 2
    assert rows(result.stdout) == [
        ("critical", 2, "ManagementPortDown", "w1, w2"),
        ("critical", 1, "APIServerUnreachable", "w0"),
    ]
    assert "1 of 3 nodes cannot reach the service VIP." in result.stdout
    assert "`nodeagent diagnose --node w0`, and `nodeagent explain ManagementPortDown`" in result.stdout
    assert (report["schema"], report["nodes"][1]["since"]) == (1, since)
    for node in (w0, w1, w2):
        node.daemon.wait_for(lambda report: report["status"] == "ok")
    assert fleet.verdicts() == ALL_OK


@pytest.mark.parametrize("via", ["auto", "proxy", "direct"])
def test_nodes_with_no_agent_or_a_dark_one_are_unknown(fleet, add_node, via):
    add_node("bare", SWITCH)
    add_node("nowhere")
    add_node("pending", SWITCH, pod={"phase": "Pending"})
    add_node("refusing", SWITCH, pod={})
    add_node("dark", SWITCH, pod={"port": 9069})
    with ExitStack() as undo:
        filter_input(fleet.lab.control_plane, undo, ["tcp dport 9069 drop"])
        report = fleet.report("--via", via, "--timeout=1s", "--selector=extra=yes")
    assert report["status"] == "unknown"
    assert {node["node"]: node["problem"] for node in report["nodes"]} == {
        "bare": "there is no agent pod" if via == "proxy" else "no agent was found",
        "nowhere": "there is no agent pod" if via == "proxy" else "the Node has no address",
        "pending": "the agent's pod is not running",
        "refusing": "the agent does not answer",
        "dark": "the agent does not answer",
    }


def test_one_unknown_node_keeps_the_fleet_from_being_ok(fleet, add_node):
    add_node("twin", str(fleet.lab.node.plan.address))
    result = fleet.run()
    assert result.returncode == 3
    assert rows(result.stdout) == [
        ("unknown", 1, "the agent speaks for another node", "twin"),
        ("ok", 3, "-", "w0, w1, w2"),
    ]


def test_a_windows_node_is_left_out(fleet, add_node):
    add_node("win")
    fleet.api.patch("/api/v1/nodes/win", {"metadata": {"labels": {"kubernetes.io/os": "windows"}}})
    result = fleet.run()
    assert (result.returncode, rows(result.stdout)) == (0, [("ok", 3, "-", "w0, w1, w2")])
    assert "Windows runs neither OVN nor an agent: win." in result.stdout
    assert fleet.run("-l", "extra=yes").returncode == 3  # nothing was judged


def test_agents_that_systemd_runs_are_found_without_pods(fleet):
    user = fleet.user("no-pods", [fleet.roles["ClusterRole"]])
    report = fleet.report(kubeconfig=user)
    assert report["status"] == "ok"
    assert "may not list pods in nodeagent" in report["notes"][0]


def test_without_the_right_to_the_proxy_it_goes_directly_and_says_so(fleet):
    role = fleet.roles["Role"]
    rules = [rule for rule in role["rules"] if rule["resources"] != ["pods/proxy"]]
    user = fleet.user("no-proxy", [fleet.roles["ClusterRole"], role | {"rules": rules}])
    result = fleet.run(kubeconfig=user)
    assert result.returncode == 0
    assert "pods/proxy" in result.stdout
    assert set(fleet.verdicts("--via=proxy", kubeconfig=user).values()) == {"the pod proxy is forbidden"}


def test_the_shipped_roles_do_not_reach_the_kubelet(fleet):
    assert not any("nodes/proxy" in rule["resources"] for role in fleet.roles.values() for rule in role["rules"])


def test_overlapping_subnets_and_one_chassis_id_are_seen_even_outside_the_selection(fleet, add_node):
    w0, w1, _ = (node.plan for node in fleet.lab.nodes)
    add_node("clone", annotations={"k8s.ovn.org/node-chassis-id": w0.chassis_id})
    add_node("squatter", annotations={"k8s.ovn.org/node-subnets": json.dumps({"default": f"{w1.subnets[0][0]}/24"})})
    result = fleet.run("--selector=!extra")
    assert result.returncode == 2
    assert rows(result.stdout) == [
        ("critical", 1, "DuplicateChassisID", "w0"),
        ("critical", 1, "NodeSubnetOverlap", "w1"),
        ("ok", 1, "-", "w2"),
    ]
    assert f"clone, w0 have the same chassis id, {w0.chassis_id}." in result.stdout
    assert "10.128.4.0/23 on w1, 10.128.4.0/24 on squatter" in result.stdout


@pytest.mark.parametrize("via", ["proxy", "direct"])
def test_hostile_answers_stay_text_and_get_no_credentials(fleet, add_node, impostor, via):
    real = fleet.lab.node.daemon.get("/metrics").text
    hostile = "\x1b[2J\u202e$(reboot)\\n"
    liar = real.replace('node="w0"', 'node="liar"') + f'nodeagent_diagnosis_info{{reason="{hostile}"}} 1.0\n'
    servers = {
        "liar": impostor(liar.encode),
        "misnamed": impostor(real.replace('node="w0"', f'node="{hostile}"').encode),
        "failing": impostor(json.dumps({"message": hostile}).encode, 500),
        "endless": impostor(lambda: b"x" * (2 << 20)),
        "website": impostor(lambda: b"<html>"),
    }
    for name, (port, _) in servers.items():
        add_node(name, SWITCH, pod={"port": port})
    for name in ("a", "b"):
        add_node(name, annotations={"k8s.ovn.org/node-chassis-id": hostile})
    result = fleet.run("--via", via, "--selector=extra=yes")
    assert result.stderr == ""
    assert result.stdout.replace("\n", "").isprintable()
    assert "$(reboot)" in result.stdout
    assert "$(reboot)" not in result.stdout.partition("Next:")[2], "the commands to paste"
    assert ("unknown", 1, "what answers is not an agent", "website") in rows(result.stdout)
    for _, heard in servers.values():
        assert heard
        assert not any("Authorization" in headers for headers in heard)


def test_a_terminal_gets_a_progress_bar_and_json_stays_clean(fleet):
    screen, terminal = pty.openpty()
    command = ["nodeagent", "fleet", "-o", "json", "--timeout=30s", "--kubeconfig", fleet.kubeconfig]
    with fleet.lab.control_plane.popen(*command, stdout=subprocess.PIPE, stderr=terminal) as process:
        assert json.load(process.stdout)["status"] == "ok"
    drawn = os.read(screen, 4096).decode()
    os.close(screen)
    os.close(terminal)
    assert re.findall(r"Reading agents .*? (\d/3)", drawn) == ["0/3", "1/3", "2/3", "3/3"]


def test_an_exec_plugin_supplies_the_token(fleet):
    answer = json.dumps({"status": {"token": fleet.api.token("default", "on-call")}})
    script = 'case $KUBERNETES_EXEC_INFO in *ExecCredential*) echo "$ANSWER"; esac'
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]}
    user = {"exec": plugin | {"env": [{"name": "ANSWER", "value": answer}]}}
    assert fleet.verdicts(kubeconfig=fleet.write_kubeconfig("plugin", user)) == ALL_OK


@pytest.mark.parametrize(
    ("arguments", "token", "cause"),
    [
        ([], "expired", "does not accept the credentials"),
        (["--api-server", f"{SWITCH}:1"], None, "cannot reach 192.0.2.1:1: connection refused"),
        (["--selector", "a in ("], None, "unable to parse requirement"),
    ],
)
def test_a_failure_to_list_the_nodes_is_one_line(fleet, arguments, token, cause):
    result = fleet.run(*arguments, kubeconfig=token and fleet.write_kubeconfig("expired", {"token": token}))
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (3, "", 1)
    assert cause in result.stderr
