"""Reads all that lies behind the paths, and gives each log its node and its year."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nodeagent.archive.identity import ABOUT_ITSELF, Archive, as_text, matching_name
from nodeagent.archive.layouts import NODE_OBJECT, SOSREPORT, SOSREPORT_FOLDER, locate
from nodeagent.archive.obfuscation import Marks
from nodeagent.archive.walk import Damage, Walk
from nodeagent.saved_logs.client_messages import USUAL_VIPS
from nodeagent.saved_logs.clock import end_of_yearless, has_date, lacks_year
from nodeagent.saved_logs.collection import Collection
from nodeagent.saved_logs.histories import History, histories
from nodeagent.saved_logs.places import holds_network_log, is_log, is_no_evidence
from nodeagent.saved_logs.saved_file import SavedFile

# These hold messages in the clear but not their times, and a sosreport has the same as text.
_BINARY_JOURNALS = (".journal", ".journal~")
_LARGEST_POD = 2 << 20
_YEAR_2000, _YEAR_2100 = 946684800.0, 4102444800.0  # an archive can give a file any time


class Owned(NamedTuple):
    history: History
    node: str  # empty where nothing names it
    pod: str


class Root(Archive):
    """A folder that may be an archive, or a part of one."""

    kind = ""
    is_recognised = False


class Survey:
    def __init__(self, paths: Sequence[str], more_vips: Sequence[str]) -> None:
        self._roots: dict[str, Root] = defaultdict(Root)
        self._marks = Marks()
        self._cluster_nodes: set[str] = set()
        self._walk = Walk(skip=self._skip)
        collection = Collection({*USUAL_VIPS, *more_vips})
        for path, modified, content in self._walk.files(paths):
            if self._skip(path):
                continue
            if (location := locate(f"/{path}")) and ABOUT_ITSELF.fullmatch(location.name):
                self._roots[location.root].read(location.name, as_text(content.read(_LARGEST_POD)))
            elif self._counts(path):
                collection.read(path, content, modified, is_in_archive=self.in_archive(path))
        for folder, root in self._roots.items():
            root.is_recognised |= bool(root.kind and root.times)
            root.is_obfuscated |= self._marks.cover(folder)
            if root.kind == SOSREPORT and not root.host and (named := SOSREPORT_FOLDER.search(folder)):
                root.host = named[1]
            self._cluster_nodes.update(root.nodes_of_pods.values())
        self.archives = [root for root in self._roots.values() if root.is_recognised]
        self.files = [file for file in collection.files if self._counts(file.path)]  # an archive can be recognised late
        self._newest = self._newest_lines()
        self.logs = [self._owned(history) for history in histories(self._written_by())]
        hosts = (root.host for root in self.archives)
        self.nodes = {*self._cluster_nodes, *map(self._full_name, hosts), *(log.node for log in self.logs)} - {""}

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
        archive = self._around(path)
        return archive is not None and archive.is_recognised

    def _around(self, path: str) -> Root | None:
        """The innermost, where one archive holds another."""
        folder = f"/{path}"
        while "/" in folder:
            folder = folder.rpartition("/")[0]
            if (root := self._roots.get(folder)) and root.kind:
                return root
        return None

    def _counts(self, path: str) -> bool:
        return is_log(path) or not self.in_archive(path)

    def _skip(self, path: str) -> bool:
        self._marks.notice(f"/{path}")
        if location := locate(f"/{path}"):
            root, is_sign = self._roots[location.root], location.proves_an_archive
            if is_sign or (location.name.startswith("namespaces/") and not root.kind):
                root.kind = location.kind
            root.is_recognised |= is_sign
            self._cluster_nodes.update(NODE_OBJECT.findall(location.name))
        if path.endswith(_BINARY_JOURNALS):
            if not self.in_archive(path):
                self._walk.note(path, "it is a binary journal; print it with journalctl --file")
            return True
        return is_no_evidence(path)

    def _newest_lines(self) -> dict[int, float]:
        """The last time with a year in each archive, and outside them."""
        newest: dict[int, float] = defaultdict(float)
        for file in self.files:
            key = id(self._around(file.path))
            ends = (end for part in file.parts.values() for end in part.ends.values() if file.understood)
            newest[key] = max([newest[key], *(end for end in ends if has_date(end) and not lacks_year(end))])
        return newest

    def _written_by(self) -> Iterator[tuple[SavedFile, float]]:
        """A file's own time is that of its last copying, so any other sign of the year is better."""
        together: dict[int, list[SavedFile]] = defaultdict(list)
        for file in self.files:
            if file.understood or file.unlisted:
                together[id(self._around(file.path))].append(file)
        for key, files in together.items():
            archive = self._around(files[0].path)
            copied = max(_YEAR_2000, *(min(file.modified, _YEAR_2100) for file in files))
            guessed = end_of_yearless((file.clock for file in files), self._newest[key], copied)
            yield from ((file, archive.times[-1] if archive and archive.times else guessed) for file in files)

    def _owned(self, history: History) -> Owned:
        file = history.chapters[0].file
        root, place = self._around(file.path), file.place
        history.restarts = max(each.file.place.run or 0 for each in history.chapters)
        node = place.node or history.source.host
        if root:
            history.collected_at = root.times[0] if root.times else self._newest[id(root)]
            history.restarts = root.restarts.get((place.namespace, place.pod, place.container), history.restarts)
            node = root.node_of(place.namespace, place.pod, node)
        return Owned(history, self._full_name(node), place.pod or history.source.pod)

    def _full_name(self, host: str) -> str:
        hosts = [root.host for root in self.archives]
        return host and (matching_name(host, self._cluster_nodes) or matching_name(host, hosts) or host)
