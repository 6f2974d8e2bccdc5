"""The built image under a real podman: the documented one-shot, and what the Quadlet unit runs."""

import codecs
import json
import shlex
import socket

import pytest

from lab import programs
from lab.agent import reasons
from lab.deploy.cgroup import CONFINED
from lab.deploy.deployed import checks, unknown_checks, wait_for_report
from lab.deploy.manual import documented
from lab.deploy.podman import IMAGE, Podman
from lab.faults import inject
from lab.programs.wheels import CHECKOUT
from lab.waiting import wait_until

ONE_SHOT = shlex.split(documented("podman run"))[1:]


@pytest.fixture(scope="module")
def node(container_host):
    return container_host()


@pytest.fixture(scope="module")
def podman(node, images):
    podman = Podman(node)
    podman.run("load", "--input", images)
    return podman


def test_the_one_shot_finds_a_healthy_node_healthy(podman):
    result = podman.run(*ONE_SHOT, "-o", "json", check=False)
    assert result.returncode == 0, result
    report = json.loads(result.stdout)
    assert (report["node"], report["status"]) == ("w0", "ok")
    assert unknown_checks(report) == []
    assert checks(report)["ovs_processes"] == "ok"


def test_the_one_shot_names_the_cause(node, podman):
    with inject(node, "node-recreated"):
        result = podman.run(*ONE_SHOT, check=False)
    assert result.returncode == 2, result
    assert "ManagementPortSubnetMismatch" in result.stdout


def test_without_its_capabilities_the_one_shot_says_that_it_cannot_look(podman):
    added = ONE_SHOT.index("--cap-add")
    result = podman.run(*ONE_SHOT[:added], *ONE_SHOT[added + 2 :], "-o", "json", check=False)
    report = json.loads(result.stdout)
    assert (result.returncode, report["findings"]) == (3, [])
    assert "ovs_log" in unknown_checks(report)


def test_the_image_compiles_nothing_at_start(podman):
    command = ("--entrypoint=python3", IMAGE, "-v", "-c", "import nodeagent.daemon")
    imports = podman.run("run", "--rm", "--network=host", "--read-only", *command).stderr.splitlines()
    loaded = [line for line in imports if line.startswith("# code object from")]
    assert any("/nodeagent/" in line for line in loaded)
    assert [line for line in loaded if line.endswith(".py")] == []


def test_the_image_is_labelled_and_holds_no_build_tools(podman):
    (image,) = json.loads(podman.run("image", "inspect", IMAGE).stdout)
    assert image["Labels"]["org.opencontainers.image.title"] == "nodeagent"
    listing = podman.run("run", "--rm", "--network=host", "--entrypoint=ls", IMAGE, "/opt", "/opt/nodeagent/bin")
    assert {"build", "pip", "hatchling"}.isdisjoint(listing.stdout.split())


def quadlet_command(node):
    generator = programs.folder("quadlet") / "libexec/podman/quadlet"
    unit = node.run(generator, "-dryrun", env={"QUADLET_UNIT_DIRS": str(CHECKOUT / "systemd"), "PODMAN": "podman"})
    (line,) = (line for line in unit.stdout.splitlines() if line.startswith("ExecStart="))
    return [codecs.decode(word, "unicode_escape") for word in shlex.split(line.removeprefix("ExecStart="))]


def test_the_quadlet_unit_runs_the_daemon(node, podman):
    node.write("/etc/nodeagent/nodeagent.env", (CHECKOUT / "systemd/nodeagent.env").read_text())
    node.run("mkdir", "-p", "/var/lib/nodeagent")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(node.path("/run/lab/notify")))
        systemd.settimeout(60)
        node.run(*CONFINED, *quadlet_command(node), env={"NOTIFY_SOCKET": "/run/lab/notify"})
        wait_until(lambda: b"READY=1" in systemd.recv(4096), "the agent to say that it is ready")
    wait_for_report(node, lambda report: report["status"] == "ok" and not unknown_checks(report))
    with inject(node, "mp0-down"):
        wait_for_report(node, lambda report: reasons(report)[:1] == ["ManagementPortDown"])
        assert podman.run("healthcheck", "run", "nodeagent", check=False).returncode == 0
    podman.run("stop", "nodeagent")
