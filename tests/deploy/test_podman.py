"""The built image under a real podman, as the documented one-shot."""

import json
import shlex

import pytest

from lab.agent import unknown_checks
from lab.deploy.deployed import checks
from lab.deploy.manual import documented
from lab.deploy.podman import IMAGE, Podman
from lab.faults import inject
from nodeagent import __version__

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


def test_the_image_has_what_must_gather_runs(podman):
    """oc starts its script with bash, and copies the folder with tar where there is no rsync."""
    script = "command -v tar sleep sync df awk sed; /usr/bin/gather; echo status $?; cat /must-gather/version"
    result = podman.run("run", "--rm", "--network=none", "--entrypoint=/bin/bash", IMAGE, "-c", script)
    *programs, status, product, version = result.stdout.splitlines()
    assert (len(programs), status, product, version) == (6, "status 1", "nodeagent/must-gather", __version__)
    assert ".kube/config" in result.stderr  # there is no cluster here


def test_the_image_is_labelled_and_holds_no_build_tools(podman):
    (image,) = json.loads(podman.run("image", "inspect", IMAGE).stdout)
    assert image["Labels"]["org.opencontainers.image.title"] == "nodeagent"
    listing = podman.run("run", "--rm", "--network=host", "--entrypoint=ls", IMAGE, "/opt", "/opt/nodeagent/bin")
    assert {"build", "pip", "hatchling"}.isdisjoint(listing.stdout.split())
