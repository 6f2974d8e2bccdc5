"""Incidents in the state folder, and the commands that read them on the node."""

import asyncio
import json
import shutil
import subprocess
from pathlib import Path

import msgspec
import pytest

from lab.agent import reasons
from lab.faults import inject
from lab.waiting import wait_until
from nodeagent.agent import incidents
from nodeagent.agent.incidents import FORMAT, IncidentKeeper
from nodeagent.fleet.incidents import past_report
from nodeagent.settings import Settings
from tests.diagnosis.test_incidents import DOWN, FULL, OK, at

STORED = Path(__file__).parents[1] / "stored"


def keeper_of(folder, name="n7"):
    return IncidentKeeper(Settings(node_name=name, state_dir=folder))


def play(keeper, looks):
    for second, assessment in looks.items():
        if keeper.note(at(assessment, second)):
            keeper.saving()(True)
    return keeper


def report_of(keeper, index):
    incident = keeper.listing().incidents[index]
    return past_report(incident, asyncio.run(keeper.packed_snapshot(incident.snapshots[0].id))).report


def blips(count):
    return {1000 + 8 * number: OK if number % 2 else DOWN for number in range(2 * count)}


def test_the_folder_is_bounded_and_the_outage_outlasts_blips_and_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(incidents, "MAX_STORED_BYTES", 50_000)
    play(keeper_of(tmp_path), {0: DOWN, 180: OK} | blips(120))
    again = keeper_of(tmp_path)
    assert (len(again.listing().incidents), again.listing().dropped) == (100, 21)
    assert (again.listing().incidents[0].length.seconds, report_of(again, 0)) == (180, DOWN.report)
    assert 40_000 < sum(path.stat().st_size for path in tmp_path.glob("incidents/*.gz")) <= 50_000


def test_a_full_disk_loses_no_diagnosis_and_is_caught_up_with(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(incidents, "MAX_UNSAVED_BYTES", 20_000)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", tmp_path], check=True)
    try:
        (tmp_path / "filler").write_bytes(bytes(1 << 20))
        keeper = play(keeper_of(tmp_path), {0: FULL, 180: OK} | blips(30))
        held = keeper.listing()
        assert (held.only_in_memory, len(held.incidents), report_of(keeper, 0)) == (True, 31, FULL.report)
        assert sum(kept.size for each in held.incidents for kept in each.snapshots) <= 20_000
        (tmp_path / "filler").unlink()
        keeper.saving()(True)
        assert not keeper.listing().only_in_memory
        assert (keeper_of(tmp_path).listing(), report_of(keeper_of(tmp_path), 0)) == (keeper.listing(), FULL.report)
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)
    assert ["No space left" in message for message in caplog.messages] == [True]


def test_snapshots_leave_room_for_the_state_on_a_disk_that_is_nearly_full(tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=600k", "tmpfs", tmp_path], check=True)
    try:
        keeper = play(keeper_of(tmp_path), blips(100))
        assert keeper.listing().only_in_memory and report_of(keeper, -1).status == DOWN.report.status
        assert len(keeper_of(tmp_path).listing().incidents) == 100
        assert shutil.disk_usage(tmp_path).free > 400 << 10
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_an_idle_agent_writes_the_index_once(tmp_path):
    keeper = play(keeper_of(tmp_path), {0: DOWN, 20: OK})
    written = (tmp_path / incidents.INDEX).stat().st_ino
    assert not keeper.note(at(OK, 80))
    keeper.saving()(True)
    assert (tmp_path / incidents.INDEX).stat().st_ino == written


def test_a_newer_releases_incidents_are_kept_for_it(tmp_path):
    (tmp_path / "incidents").mkdir()
    files = {tmp_path / incidents.INDEX: '{"format": 99}', tmp_path / "incidents/1.json.gz": "theirs"}
    for path, text in files.items():
        path.write_text(text)
    keeper = play(keeper_of(tmp_path), {0: DOWN})
    assert {path: path.read_text() for path in tmp_path.glob("incidents/*")} == files
    assert report_of(keeper, 0) == DOWN.report


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_what_was_stored_in_each_format_opens_whole(number, tmp_path):
    shutil.copytree(STORED / f"incidents-{number}", tmp_path / "incidents")
    keeper, stored = keeper_of(tmp_path), json.loads((tmp_path / incidents.INDEX).read_text())
    assert json.loads(msgspec.json.encode(keeper.listing().incidents)) == stored["incidents"]
    assert report_of(keeper, 0).findings[0].reason == stored["incidents"][0]["reason"]


def test_on_a_node_through_a_kill_and_with_no_agent(node):
    def run(*arguments):
        return node.run("nodeagent", *arguments, check=False)

    def outages():
        listed = json.loads(run("history", "-o", "json", "--since", "1h ago").stdout)["incidents"]
        return [each for each in listed if each["reason"] == "ManagementPortDown"]

    index = node.path(f"/var/lib/nodeagent/{incidents.INDEX}")
    with inject(node, "mp0-down"):
        with node.agent() as agent:
            wait_until(lambda: index.exists() and "ManagementPortDown" in index.read_text(), "the incident's record")
            (first,) = outages()
            agent.process.kill()
        with node.agent() as agent:
            agent.report()
            assert [(each["start"], each["state"]) for each in outages()] == [(first["start"], "ongoing")]
    with node.agent() as agent:
        agent.wait_for(lambda report: report["status"] == "ok")
        assert "ManagementPortDown" in agent.get("/incidents").text
        assert [agent.get(f"/incident?id={number}").status for number in ("1", "../state")] == [410, 400]
    assert [(each["start"], each["state"]) for each in outages()] == [(first["start"], "unwatched")]
    past = run("diagnose", "--at", first["start"], "-o", "json")
    assert (past.returncode, reasons(json.loads(past.stdout))[0]) == (2, "ManagementPortDown")
    none = run("diagnose", "--at", "2h ago")
    assert (none.returncode, none.stdout, "After it: ManagementPortDown" in none.stderr) == (3, "", True)
