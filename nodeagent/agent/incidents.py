"""Keeps incidents and their snapshots in a folder of their own, which older releases leave alone."""

import asyncio
import gzip
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from nodeagent.agent.stored_file import Stored, StoredFile
from nodeagent.diagnosis.incidents import Recorder
from nodeagent.diagnosis.retention import limit_bytes, limit_number
from nodeagent.model.incidents import Incident, NodeIncidents, Time
from nodeagent.model.report import moment
from nodeagent.model.snapshot import Assessment
from nodeagent.settings import Settings, free_bytes
from nodeagent.snapshot_file import encode_assessment

FORMAT = 1
INDEX = "incidents/index.json"
MAX_STORED_BYTES = 16 << 20
MAX_UNSAVED_BYTES = 512 << 10  # in memory, while the disk takes nothing
ROOM_LEFT = 512 << 10  # that no snapshot takes: the state and the index can be replaced only while there is some
_SUFFIX = ".json.gz"


class Index(Stored, frozen=True):
    kept_since: Time
    incidents: tuple[Incident, ...] = ()
    dropped: int = 0


def snapshot_path(state_dir: Path, number: int) -> Path:
    return (state_dir / INDEX).with_name(f"{number}{_SUFFIX}")


def with_stored_snapshots(incident: Incident, state_dir: Path) -> Incident:
    """Some may never have reached the disk."""
    stored = (kept for kept in incident.snapshots if os.path.exists(snapshot_path(state_dir, kept.id)))
    return replace(incident, snapshots=tuple(stored))


class IncidentKeeper:
    def __init__(self, settings: Settings) -> None:
        self._state_dir = settings.state_dir
        self._file = StoredFile(settings, INDEX, Index, FORMAT)
        self._saved = self._file.peek()
        self._index = self._saved or Index(FORMAT, settings.node_name, moment(time.time()))
        self._recorder = Recorder(with_stored_snapshots(each, self._state_dir) for each in self._index.incidents)
        self._unsaved: dict[int, bytes] = {}  # the thread that writes only ever removes entries
        self._last_number = max(_numbers(self._index), default=0)
        self._clock_offset = 0.0
        self._is_failing = False

    def note(self, assessment: Assessment) -> bool:
        """Whether there is something to save now."""
        recorder, self._clock_offset = self._recorder, assessment.snapshot.cluster_clock_offset
        has_changed = recorder.note(assessment)
        if recorder.wants_snapshot(assessment):
            self._last_number = max(self._last_number + 1, int(assessment.snapshot.time * 1000))
            packed = gzip.compress(encode_assessment(assessment), compresslevel=3)
            self._unsaved[self._last_number] = packed
            recorder.add_snapshot(assessment, self._last_number, len(packed))
        elif not has_changed:
            return False
        self._index = replace(self._index, dropped=self._index.dropped + limit_number(recorder.incidents))
        limit_bytes(recorder.incidents, MAX_STORED_BYTES)
        limit_bytes(recorder.incidents, MAX_UNSAVED_BYTES, among=self._unsaved)
        for number in set(self._unsaved) - _numbers(self._current()):
            self._unsaved.pop(number, None)
        return True

    def listing(self) -> NodeIncidents:
        index = self._current()
        return NodeIncidents(
            node=index.node_name,
            kept_since=index.kept_since,
            incidents=index.incidents,
            dropped=index.dropped,
            only_in_memory=self._is_failing,
            clock_offset=self._clock_offset,
        )

    async def packed_snapshot(self, number: int) -> bytes | None:
        if number not in _numbers(self._current()):
            return None
        with suppress(OSError):
            return self._unsaved.get(number) or await asyncio.to_thread(
                snapshot_path(self._state_dir, number).read_bytes
            )
        return None

    def saving(self) -> Callable[[bool], None]:
        """A job for a thread, which is told whether the state folder is this daemon's to write in."""
        return partial(self._save, self._current(), dict(self._unsaved))

    def _current(self) -> Index:
        return replace(self._index, incidents=tuple(self._recorder.incidents))

    def _save(self, index: Index, unsaved: dict[int, bytes], may_write: bool) -> None:
        """In an order that a kill may cut short anywhere."""
        if not (may_write and self._file.is_ours()):
            self._is_failing = True
            return
        if index != self._saved or unsaved:
            for number, packed in unsaved.items():
                if _has_room(self._state_dir) and self._file.write(snapshot_path(self._state_dir, number), packed):
                    self._unsaved.pop(number, None)
            if self._file.save(index):
                self._saved = index
            wanted = {snapshot_path(self._state_dir, number) for number in _numbers(index)}
            with suppress(OSError):
                for path in set(self._file.path.parent.glob(f"*{_SUFFIX}")) - wanted:
                    path.unlink()
        self._is_failing = index != self._saved or any(number in self._unsaved for number in unsaved)


def _has_room(folder: Path) -> bool:
    with suppress(OSError):
        return free_bytes(folder) > ROOM_LEFT
    return True  # the write will say what is wrong


def _numbers(index: Index) -> set[int]:
    return {kept.id for incident in index.incidents for kept in incident.snapshots}
