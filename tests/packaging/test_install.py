"""A wheel and a git URL, each installed in a new environment outside the checkout, diagnose the lab's node."""

import json
import subprocess
import sys
import venv
import zipfile

import pytest

from lab import programs
from lab.agent import reasons
from lab.faults import inject
from lab.programs.wheels import CHECKOUT


def run(*command, cwd=None):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The checkout as it stands, committed or not, less what git ignores."""
    folder = tmp_path_factory.mktemp("repository")
    run("git", "init", folder)
    for command in (["add", "--all"], ["-c", "user.name=lab", "-c", "user.email=", "commit", "--message=All"]):
        run("git", f"--git-dir={folder}/.git", f"--work-tree={CHECKOUT}", *command, cwd=CHECKOUT)
    run("git", "reset", "--hard", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built from the source archive, so that a file missing from either shows."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", f"--outdir={folder}", repository)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture
def git_url(repository):
    return f"git+{repository.as_uri()}"


def test_the_wheel_holds_the_package_and_nothing_else(wheel, repository):
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == set(run("git", "ls-files", "nodeagent", cwd=repository).split())


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_a_new_installation_diagnoses_the_node(source, request, node, tmp_path):
    programs.require("wheels")
    environment = tmp_path / "environment"
    venv.create(environment)
    pip = (sys.executable, "-m", "pip", "--isolated", "--python", environment, "install", "--no-compile", "--no-index")
    run(*pip, f"--find-links={programs.folder('wheels')}", request.getfixturevalue(source))
    assert "**Mitigation.**" in run(environment / "bin/nodeagent", "explain", "NodeAgentNodeFault", cwd="/")

    with inject(node, "mp0-down"):
        result = node.run("env", "-C", "/", environment / "bin/nodeagent", "diagnose", "-o", "json", check=False)
    assert result.returncode == 2, result
    assert reasons(json.loads(result.stdout))[0] == "ManagementPortDown"
