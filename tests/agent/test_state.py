import fcntl
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import msgspec
import pytest

from nodeagent.agent.state import FORMAT, State, StateFile
from nodeagent.model.snapshot import Memory, Standing
from nodeagent.settings import Settings

STORED = Path(__file__).parents[1] / "stored"


def state_file(folder, name="w0", **options):
    return StateFile(Settings(node_name=name, state_dir=folder, **options))


def state(age=0):
    memory = Memory(standing={"OVSDown": Standing(5, "critical")}, object_uids={"x": "1"}, node_uid="a", revision=9)
    return State(FORMAT, "w0", time.time() - age, memory)


@pytest.mark.parametrize("stored", sorted(STORED.glob("state-*.json")), ids=lambda path: path.name)
def test_what_an_earlier_release_stored_opens_whole(stored, tmp_path):
    shutil.copy(stored, tmp_path / "state.json")
    assert json.loads(msgspec.json.encode(state_file(tmp_path).load())) == json.loads(stored.read_text())


def test_every_format_has_a_stored_file():
    assert {path.name for path in STORED.glob("state-*")} == {f"state-{n}.json" for n in range(1, FORMAT + 1)}


@pytest.mark.parametrize("content", [b"", b'{"format": 1, "node_na', b"[" * 100_000, b"\xff\x00", b'{"format": 1}'])
def test_a_corrupt_file_is_set_aside(tmp_path, caplog, content):
    (tmp_path / "state.json").write_bytes(content)
    file, fresh = state_file(tmp_path), state()
    assert file.load() is None
    file.save(fresh)
    assert (tmp_path / "state.json.corrupt").read_bytes() == content
    assert file.load() == fresh
    assert ["is corrupt" in message for message in caplog.messages] == [True]


def test_a_newer_releases_file_is_kept_for_it(tmp_path, caplog):
    (tmp_path / "state.json").write_text('{"format": 99}')
    file = state_file(tmp_path)
    assert file.load() is None
    file.save(state())
    assert (tmp_path / "state.json").read_text() == '{"format": 99}'
    assert "newer nodeagent" in caplog.text


def test_a_cloned_disk_does_not_pass_on_another_nodes_past(tmp_path):
    state_file(tmp_path).save(state())
    assert state_file(tmp_path, "w1").load() is None
    assert [path.name for path in tmp_path.iterdir()] == ["state.json.other-node"]


def test_a_one_shot_touches_nothing(tmp_path):
    (tmp_path / "state.json").write_text("{")
    assert state_file(tmp_path, one_shot=True).load() is None
    assert [path.name for path in tmp_path.iterdir()] == ["state.json"]


def test_a_full_disk_costs_one_warning_and_not_the_old_file(tmp_path, caplog):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4k", "tmpfs", tmp_path], check=True)
    try:
        file, first = state_file(tmp_path), state()
        for each in (first, state(), state()):
            file.save(each)
        assert file.load() == first
    finally:
        subprocess.run(["umount", tmp_path], check=True)
    assert ["No space left" in message for message in caplog.messages] == [True]


def test_after_a_long_absence_only_lasting_facts_are_used():
    assert state(age=590).usable_memory(600) == state().memory
    assert state(age=610).usable_memory(600) == Memory(node_uid="a", revision=9)
    assert state(age=-610).usable_memory(600) == Memory(node_uid="a", revision=9)


def test_a_second_daemon_stores_nothing_until_the_first_has_ended(tmp_path, caplog):
    first = state()
    state_file(tmp_path).save(first)
    second, its_state = state_file(tmp_path, "w1"), State(FORMAT, "w1", time.time())
    held = os.open(tmp_path, os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_EX)
    for _ in range(2):
        second.save_if_ours(its_state)
    assert state_file(tmp_path).peek() == first
    assert ["Another nodeagent" in message for message in caplog.messages] == [True]
    os.close(held)
    second.save_if_ours(its_state)
    assert second.peek() == its_state
    assert (tmp_path / "state.json.other-node").exists()
