import json
import socket

import click
import pytest

from nodeagent.cli.main import COMMANDS
from nodeagent.cli.main import nodeagent as group
from nodeagent.cli.options import DURATION
from nodeagent.model.reasons import Reason
from nodeagent.snapshot_file import encode_snapshot
from tests.made_up import made, mp0

ON_MACOS = """
import socket, sys, time
import psutil, urllib.request  # Their macOS parts are not here to load.
sys.platform = "darwin"
sys.modules.update(pyroute2=None, asyncinotify=None)
del socket.AF_NETLINK, socket.SO_BINDTODEVICE, socket.TCP_KEEPIDLE, socket.SOCK_NONBLOCK, time.CLOCK_BOOTTIME
"""


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["diagnose", "--interval", "5"], "'5' is not a duration such as"),
        (["diagnose", "--probe-timeout", "0s"], "not between"),
        (["diagnose", "--service-vip", "172.30.0.1"], "is not HOST:PORT"),
        (["diagnose", "--service-vip", "fd02::1:443"], "needs brackets"),
        (["diagnose", "--service-vip", "https://172.30.0.1:443"], "is not HOST:PORT"),
        (["diagnose", "--service-vip", "a\r\nb:443"], "is not HOST:PORT"),
        (["diagnose", "--host-root", "nowhere"], "does not exist"),
        (["diagnose", "--kubeconfig", "nowhere"], "nowhere"),
        (["diagnose", "--api-server", "ftp://x"], "--api-server"),
        (["diagnose", "--from", "nowhere"], "No such file"),
        (["diagnose", "--save", "-", "-o", "npd"], "both want standard output"),
        (["diagnose", "--save", "no/such/folder"], "cannot save the snapshot"),
        (["diagnose", "-o", "yaml"], "'yaml' is not one of"),
        (["run", "--web.listen-address", "9068"], "such as :9068"),
        (["run", "--intervall", "5s"], "--interval"),
        (["explain", "OVSDwn"], "did you mean OVSDown?"),
        (["repair"], "No such command"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_input_gets_one_line_and_status_3(nodeagent, arguments, cause):
    status, _, errors = nodeagent(*arguments)
    assert (status, len(errors.splitlines())) == (3, 1)
    assert cause in errors


def test_a_taken_port_gets_one_line(nodeagent, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        status, _, errors = nodeagent("run", "--web.listen-address", address, "--state-dir", tmp_path)
    assert (status, len(errors.splitlines())) == (3, 1)
    assert address in errors


def test_a_closed_pipe_is_no_verdict(nodeagent):
    no_reader = "import os; reader, writer = os.pipe(); os.dup2(writer, 1); os.close(reader)"
    assert nodeagent("explain", "OVSDown", before=no_reader) == (3, "", "")


def test_an_internal_error_is_no_verdict(nodeagent):
    status, _, errors = nodeagent("explain", before="import nodeagent.render.runbook as r; r.render_reason_list = None")
    assert status == 3
    assert "Internal error" in errors


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_a_variable(command):
    options = [param for param in group.get_command(None, command).params if isinstance(param, click.Option)]
    for option in options:
        name = max(option.opts, key=len).removeprefix("--")
        assert option.envvar == "NODEAGENT_" + name.upper().replace("-", "_").replace(".", "_")


def test_variables_are_read_and_options_win(nodeagent):
    env = {
        "NODE_NAME": "from-the-pod",
        "NODEAGENT_NODE_NAME": "",
        "NODEAGENT_LOG_WINDOW": "1h30m",
        "NODEAGENT_POD_GRACE": "1s",
        "NODEAGENT_SERVICE_VIP": "127.0.0.1:9, [::1]:9",
    }
    snapshot = json.loads(nodeagent("diagnose", "--pod-grace", "500ms", "--save", "-", env=env)[1])["snapshot"]
    assert snapshot["node_name"] == "from-the-pod"
    assert snapshot["thresholds"] == {"log_window": 5400, "pod_grace": 0.5}
    assert [probe["target"] for probe in snapshot["facts"]["api_paths"]["value"]["vips"]] == ["127.0.0.1:9", "[::1]:9"]


@pytest.mark.parametrize(("text", "seconds"), [("500ms", 0.5), ("5s", 5), (" 10m\r", 600), ("1.5h", 5400)])
def test_durations(text, seconds):
    assert DURATION.convert(text, None, None) == seconds


def test_explain(nodeagent):
    assert [line.split()[0] for line in nodeagent("explain")[1].splitlines()] == list(Reason)
    assert nodeagent("explain", "ovsdown")[1].startswith("# OVSDown\n")


def test_the_laptops_commands_need_no_linux(nodeagent):
    def on_macos(*arguments, stdin=b""):
        return nodeagent(*arguments, stdin=stdin, before=ON_MACOS)

    assert on_macos("--help")[0] == on_macos("explain", "OVSDown")[0] == 0
    assert on_macos("diagnose", "--from", "-", stdin=encode_snapshot(made(mp0(up=False))))[0] == 2
    assert "ServiceVIPUnreachable" in on_macos("logs", "-", stdin=b"dial tcp 172.30.0.1:443: i/o timeout\n")[1]
    assert ".kube/config" in on_macos("fleet")[2]
    assert "runs only on a Linux node" in on_macos("diagnose")[2]
