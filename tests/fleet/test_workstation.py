"""Every command from a workstation, through the real API server's proxy, by users with only the shipped roles."""

import json

import pytest

# A line for each command: its arguments, with NODE for a node's name, and what it prints about a healthy node.
COMMANDS = [
    ("diagnose --node NODE", "no fault found"),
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
