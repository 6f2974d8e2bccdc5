"""`history`, `diagnose --at` and `gather` from a workstation, on three real nodes."""

import json
import os
import shutil
import tarfile
from pathlib import Path

from lab.agent import reasons
from lab.faults import inject
from nodeagent import __version__
from tests.fleet.test_workstation import REFUSAL_OF_0_2_0, SWITCH

MUST_GATHER = Path(__file__).parents[2] / "must-gather/gather"
ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


def test_last_nights_outages_are_on_one_timeline_with_their_reports(fleet):
    since = fleet.lab.node.daemon.wait_for_next_look()["time"]
    for node in (fleet.lab.nodes[2], fleet.lab.nodes[1]):
        with inject(node, "mp0-down"):
            node.daemon.wait_for(lambda report: reasons(report)[:1] == ["ManagementPortDown"])
        node.daemon.wait_until_informed()
    result = fleet.command("history", "--since", since, "-o", "json")
    outages = [each for each in json.loads(result.stdout)["incidents"] if each["reason"] == "ManagementPortDown"]
    assert (result.returncode, [each["node"] for each in outages]) == (0, ["w2", "w1"])
    assert (
        "nodeagent diagnose --node w1 --via=direct --at" in fleet.command("history", "--node=w1", "--via=direct").stdout
    )
    saved = fleet.lab.folder / "past.json"
    at = ("diagnose", "--node=w1", "--at", outages[1]["start"])
    past = fleet.command(*at, "--save", saved)
    assert (past.returncode, past.stdout.split()[:2]) == (2, ["CRITICAL", "w1"])
    assert fleet.command("diagnose", "--from", saved).stdout == past.stdout
    for command in (at, ("history",), ("gather", fleet.lab.folder / "refused")):
        refused = fleet.command(*command, kubeconfig=fleet.kubeconfig)
        assert (refused.returncode, refused.stdout, "nodeagent-reader" in refused.stderr) == (3, "", True)

    folder = fleet.lab.folder / "case"
    gathered = fleet.command("gather", folder, "--since", since)
    assert (gathered.returncode, "Gathered 3 of 3 nodes" in gathered.stdout) == (0, True)
    opened = (fleet.command("diagnose", "--from", path) for path in folder.glob("nodeagent-nodes/w2/incidents/*"))
    assert any("Cause: ManagementPortDown" in each.stdout for each in opened)
    assert "earlier `gather`" in fleet.command("gather", folder).stderr


def test_must_gather_lists_what_it_missed_and_inspect_reads_it(fleet, add_node, impostor):
    add_node("old", SWITCH, pod={"port": impostor(lambda: REFUSAL_OF_0_2_0, 401, name="nodeagent")[0]})
    add_node("mute", SWITCH, pod={"port": 1})
    machine, top = fleet.lab.control_plane, fleet.lab.folder / "must-gather.local.1"
    folder = top / "registry-example-com-nodeagent-sha256-0a1b"
    machine.write(f"/run{ACCOUNT.removeprefix('/var/run')}/token", fleet.api.token("default", "reader"))
    machine.write(f"/run{ACCOUNT.removeprefix('/var/run')}/ca.crt", machine.authority.root.certificate.read_text())
    pod = {"KUBERNETES_SERVICE_HOST": "192.0.2.2", "KUBERNETES_SERVICE_PORT": "6443", "NODE_NAME": "w0"}
    pod |= {"HOME": "/none", "BASE_COLLECTION_PATH": str(folder), "MUST_GATHER_SINCE": "2h0m0s"}
    try:
        said = machine.run("sh", "-c", MUST_GATHER.read_text(), env=pod | {"NODEAGENT_TIMEOUT": "30s"}).stdout
    finally:
        shutil.rmtree(machine.path("/run/secrets"))
    assert "Gathered 3 of 5" in said and "Missed old: the agent is too old" in said and "Missed mute:" in said
    assert (folder / "version").read_text() == f"nodeagent/must-gather\n{__version__}\n"
    versions = json.loads((folder / "nodeagent-gather.json").read_text())["nodes"][-1]["versions"]
    ovs, ovn = (
        fleet.lab.node.run(name, "--version").stdout.split("\n")[0] for name in ("ovs-vswitchd", "ovn-controller")
    )
    assert versions == {
        "agent": __version__,
        "kernel": os.uname().release,
        "ovs": ovs.split()[-1],
        "ovn": ovn.split()[-1],
    }

    for path in (top / "timestamp", folder / "timestamp", folder / "gather.logs"):  # oc's own
        path.write_text("2026-01-05 10:00:00.1 +0000 UTC m=+0.1\n")
    with tarfile.open(top.with_name("case.tgz"), "w:gz") as packed:
        packed.add(top, top.name)
    table = json.loads(fleet.command("inspect", "-o", "json", top.with_name("case.tgz")).stdout)
    told = {each["node"]: each["problem"] or each["status"] for each in table["nodes"]}
    assert told == {
        "old": "the agent is too old",
        "mute": "the agent does not answer",
        "w0": "ok",
        "w1": "ok",
        "w2": "ok",
    }
    assert fleet.command("gather", fleet.lab.folder / "partial").returncode == 3
