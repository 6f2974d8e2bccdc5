"""Counts harmful lines across files, in bounded memory."""

from collections.abc import Hashable

from nodeagent.saved_logs.saved_file import Lines, Position, SavedFile, Source

MAX_REMEMBERED_LINES = 50_000
MAX_REMEMBERED_TIMES = 1_000_000


class Counter:
    def __init__(self) -> None:
        self._seen: dict[int, tuple[str, str]] = {}  # where each line was first read: the file, and its host or pod
        self._times = 0

    def count(self, file: SavedFile, source: Source, kind: str, position: Position, identity: Hashable) -> None:
        lines = file.parts[source].lines.setdefault(kind, Lines(position))
        if identity and self._is_copy(hash(identity), file.path, source.host or source.pod or file.place.pod):
            return
        lines.count += 1
        if self._times < MAX_REMEMBERED_TIMES:
            self._times += 1
            lines.times.append(position.time)

    def _is_copy(self, identity: int, path: str, owner: str) -> bool:
        """A sosreport has OVS's lines both in a file and in the journal."""
        first_path, first_owner = self._seen.get(identity, (path, owner))
        if len(self._seen) < MAX_REMEMBERED_LINES:
            self._seen[identity] = first_path, first_owner
        return first_path != path and (first_owner == owner or not (first_owner and owner))
