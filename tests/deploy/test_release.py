import json
import subprocess
import sys
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement

from lab.programs.wheels import CHECKOUT
from nodeagent import __version__

IMAGE = f"mirror.example.com:5000/tools/agent@sha256:{'ab' * 32}"


def release(into, *options):
    command = [sys.executable, "-m", "lab.deploy.release", f"--into={into}", *options]
    return subprocess.run(command, capture_output=True, text=True, cwd=CHECKOUT)


def test_a_release_has_the_wheel_a_sites_manifests_and_a_bill_all_with_checksums(tmp_path):
    folder = tmp_path / f"nodeagent-{__version__}"
    folder.mkdir()
    (folder / "left-over").touch()
    result = release(tmp_path, f"--image={IMAGE}", "--namespace=net-watch")
    assert result.returncode == 0, result.stderr

    checked = subprocess.run(["sha256sum", "--check", "SHA256SUMS"], cwd=folder, capture_output=True, text=True)
    names = {file.name for file in folder.iterdir()} - {"SHA256SUMS"}
    assert set(checked.stdout.splitlines()) == {f"{name}: OK" for name in names}
    assert f"nodeagent-{__version__}-py3-none-any.whl" in names and "left-over" not in names

    objects = yaml.safe_load_all((folder / "install-openshift-minimal.yaml").read_text())
    daemonsets = [item for item in objects if item["kind"] == "DaemonSet"]
    assert {
        (item["metadata"]["namespace"], item["spec"]["template"]["spec"]["containers"][0]["image"])
        for item in daemonsets
    } == {("net-watch", IMAGE)}

    listed = {one["name"]: one["version"] for one in json.loads((folder / "sbom.cdx.json").read_text())["components"]}
    for needed in map(Requirement, tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]):
        assert listed[needed.name.lower()] in needed.specifier
    assert "yarl" in listed  # which only aiohttp asks for


@pytest.mark.parametrize("option", ["--namespace=Net Watch", "--image=https://mirror.example.com/agent", "--image=a"])
def test_a_wrong_setting_is_refused_before_anything_is_written(tmp_path, option):
    result = release(tmp_path, option)
    assert (result.returncode, list(tmp_path.iterdir())) == (2, [])
    assert option.partition("=")[2] in result.stderr
