"""Reads all that lies behind the paths, and gives each log its node and its year."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nodeagent.archive.layouts import SOSREPORT
from nodeagent.archive.walk import Damage, Walk
from nodeagent.saved_logs.archives import Archive, Archives
from nodeagent.saved_logs.client_messages import USUAL_VIPS
from nodeagent.saved_logs.clock import end_of_yearless, has_date, lacks_year
from nodeagent.saved_logs.collection import Collection
from nodeagent.saved_logs.histories import History, histories
from nodeagent.saved_logs.places import holds_network_log, is_log, is_no_evidence
from nodeagent.saved_logs.saved_file import SavedFile

# These hold messages in the clear but not their times, and a sosreport has the same as text.
_BINARY_JOURNALS = (".journal", ".journal~")
_YEAR_2000, _YEAR_2100 = 946684800.0, 4102444800.0  # an archive can give a file any time


class Owned(NamedTuple):
    history: History
    node: str  # empty where nothing names it
    pod: str


class Survey:
    def __init__(self, paths: Sequence[str], more_vips: Sequence[str]) -> None:
        self._archives = Archives()
        self._walk = Walk(skip=self._skip)
        collection = Collection({*USUAL_VIPS, *more_vips})
        for path, modified, content in self._walk.files(paths):
            if not (self._skip(path) or self._archives.take(path, content)) and self._counts(path):
                collection.read(path, content, modified, is_in_archive=self.in_archive(path))
        self._archives.settle()
        self.files = [file for file in collection.files if self._counts(file.path)]  # an archive can be recognised late
        self._newest = self._newest_lines()
        self.logs = self._with_nodes(histories(self._written_by()))

    @property
    def archives(self) -> list[Archive]:
        return [archive for archive in self._archives.by_root.values() if archive.is_recognised]

    @property
    def nodes(self) -> set[str]:
        return {node for archive in self.archives for node in archive.nodes} | {log.node for log in self.logs} - {""}

    @property
    def end(self) -> float:
        """When the archive was collected, or else the time of the newest line."""
        collected = [archive.times[-1] for archive in self.archives if archive.times]
        return max(collected or [each.end for log in self.logs for each in log.history.chapters], default=0.0)

    @property
    def unread(self) -> list[Damage]:
        """What could hide a fault. Much of an archive is no log, or the log of no part of the network."""
        unread = [*self._walk.damage, *(Damage(file.path, file.unread) for file in self.files if file.unread)]
        if self._walk.damaged > len(self._walk.damage):
            unread.append(Damage("", "too many files are damaged to list them"))
        return [each for each in unread if not self.in_archive(each.path) or holds_network_log(each.path)]

    def in_archive(self, path: str) -> bool:
        archive = self._archives.around(path)
        return archive is not None and archive.is_recognised

    def _counts(self, path: str) -> bool:
        return is_log(path) or not self.in_archive(path)

    def _skip(self, path: str) -> bool:
        self._archives.notice(path)
        if path.endswith(_BINARY_JOURNALS):
            if not self.in_archive(path):
                self._walk.note(path, "it is a binary journal; print it with journalctl --file")
            return True
        return is_no_evidence(path)

    def _newest_lines(self) -> dict[int, float]:
        """The last time with a year in each archive, and outside them."""
        newest: dict[int, float] = defaultdict(float)
        for file in self.files:
            key = id(self._archives.around(file.path))
            ends = (end for part in file.parts.values() for end in part.ends.values() if file.understood)
            newest[key] = max([newest[key], *(end for end in ends if has_date(end) and not lacks_year(end))])
        return newest

    def _written_by(self) -> Iterator[tuple[SavedFile, float]]:
        """A file's own time is that of its last copying, so any other sign of the year is better."""
        together: dict[int, list[SavedFile]] = defaultdict(list)
        for file in self.files:
            if file.understood or file.unlisted:
                together[id(self._archives.around(file.path))].append(file)
        for key, files in together.items():
            archive = self._archives.around(files[0].path)
            copied = max(_YEAR_2000, *(min(file.modified, _YEAR_2100) for file in files))
            guessed = end_of_yearless((file.clock for file in files), self._newest[key], copied)
            yield from ((file, archive.times[-1] if archive and archive.times else guessed) for file in files)

    def _with_nodes(self, logs: list[History]) -> list[Owned]:
        # The journal gives a host's short name, and the Node can have the long one.
        full_names = {short_name(node): node for each in self._archives.by_root.values() for node in sorted(each.nodes)}
        owned = []
        for history in logs:
            file = history.chapters[0].file
            archive, place = self._archives.around(file.path), file.place
            node = place.node or history.source.host
            if archive:
                history.collected_at = archive.times[0] if archive.times else self._newest[id(archive)]
                history.restarts = max(archive.restarts_of(each.file.place) for each in history.chapters)
                own = archive.host if archive.kind == SOSREPORT else ""
                node = own or archive.nodes_of_pods.get((place.namespace, place.pod), node)
            else:
                history.restarts = max(each.file.place.run or 0 for each in history.chapters)
            owned.append(Owned(history, full_names.get(node, node), place.pod or history.source.pod))
        return owned


def short_name(node: str) -> str:
    """An address has no short form."""
    return node.lower() if node.replace(".", "").isdecimal() else node.partition(".")[0].lower()
