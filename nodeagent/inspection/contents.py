"""Finds the must-gathers and sosreports behind the given paths, and hands each its files."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from nodeagent.archive.layouts import Kind, Location, locate
from nodeagent.archive.limits import Limits, PastLimit
from nodeagent.archive.obfuscation import Marks
from nodeagent.archive.walk import Damage, File, Walk
from nodeagent.inspection.collected import Collected, Member
from nodeagent.inspection.gathers import PAST_SNAPSHOTS, Gather, read_if_gathered
from nodeagent.inspection.must_gather import MustGather
from nodeagent.inspection.sosreport import Sosreport

MAX_ROOTS = 2000
MAX_LINKS = 10_000  # under the names of files that are needed
_LINKS_IN_A_ROW = 8
_KINDS: dict[Kind, type[Collected]] = {MustGather.kind: MustGather, Sosreport.kind: Sosreport}
# Inner archives and past snapshots, which can be most of the size.
_BULK = re.compile(PAST_SNAPSHOTS + r"|/(?:insights-data|static-pods/[^/]+|audit_logs/[^/]+)/[^/]+$|/sysinfo\.tgz$")


@dataclass
class Contents:
    must_gathers: list[MustGather] = field(default_factory=list)
    sosreports: list[Sosreport] = field(default_factory=list)
    damage: list[Damage] = field(default_factory=list)
    damaged: int = 0  # of which `damage` has the first
    may_lack_nodes: bool = False  # an archive or a folder is damaged, and not only a file in it
    gathers: list[Gather] = field(default_factory=list)  # oldest first


def read_contents(paths: Sequence[str], limits: Limits, on_progress: Callable[[Walk], None]) -> Contents:
    reading = _Reading(limits, on_progress)
    reading.read(paths)
    usable = [archive for archive in reading.archives.values() if archive.has_records]
    damage = reading.walk.damage
    gathers = sorted(reading.gathers.values(), key=lambda gather: gather.time)
    for archive in usable:
        archive.is_obfuscated |= reading.marks.cover(archive.root)
    for location in filter(None, (locate(each.path) for each in damage)):
        if damaged := reading.archives.get((location.kind, location.root)):
            damaged.note_damage(location.name)
    return Contents(
        [archive for archive in usable if isinstance(archive, MustGather)],
        [archive for archive in usable if isinstance(archive, Sosreport)],
        damage,
        reading.walk.damaged,
        may_lack_nodes=reading.walk.damaged > len(damage)
        or any(_may_hold_nodes(each.path, usable) for each in damage)
        or any(gather.manifest is None for gather in gathers),
        gathers=gathers,
    )


def _may_hold_nodes(path: str, archives: Sequence[Collected]) -> bool:
    inside = [path.removeprefix(f"{archive.root}/") for archive in archives if path.startswith(f"{archive.root}/")]
    return not inside or any(re.fullmatch(r"cluster-scoped-resources(/core(/nodes(\.yaml)?)?)?", n) for n in inside)


def _wanted(path: str) -> Location | None:
    location = locate(path)
    return location if location and _KINDS[location.kind].reader_of(location.name) else None


class _Reading:
    def __init__(self, limits: Limits, on_progress: Callable[[Walk], None]) -> None:
        self.walk = Walk(limits, lambda path: bool(_BULK.search(path)), self._note_link, on_progress)
        self.archives: dict[tuple[Kind, str], Collected] = {}
        self.gathers: dict[str, Gather] = {}
        self.marks = Marks()
        self._links: dict[str, str] = {}
        self._read: set[str] = set()

    def read(self, paths: Sequence[str]) -> None:
        for file in self.walk.files(paths):
            self.marks.notice(file.path)
            if not read_if_gathered(file, self.gathers, self.walk.note):
                self._take(file, file.path)
            elif len(self.gathers) > MAX_ROOTS:
                raise PastLimit(file.path, f"more than {MAX_ROOTS} folders of `gather`")
        for archive in self.archives.values():
            root = archive.root
            self._links |= {f"{root}/{name}": f"{root}/{target}" for name, target in archive.stand_ins().items()}
        # A link may come after its target, which has then gone by unread. A pipe cannot be read again.
        targets = {target: link for link in self._links if link not in self._read and (target := self._resolved(link))}
        again = [path for path in paths if (os.path.isfile(path) or os.path.isdir(path)) and _leads_to(path, targets)]
        walk = Walk(self.walk.limits, lambda path: not _leads_to(path, targets), on_progress=self.walk.on_progress)
        for file in walk.files(again):
            if link := targets.pop(file.path, None):
                self._take(file, link)
            if not targets:
                break

    def _note_link(self, path: str, target: str) -> None:
        if _wanted(path):
            self._links[path] = target
            if len(self._links) > MAX_LINKS:
                raise PastLimit(path, f"more than {MAX_LINKS} links to follow")

    def _resolved(self, path: str) -> str:
        for _ in range(_LINKS_IN_A_ROW):
            path = self._links.get(path, path)
        return path

    def _take(self, file: File, path: str) -> None:
        """`path` is the file's own, or that of a link to it."""
        if not (location := _wanted(path)) or path in self._read:
            return
        self._read.add(path)
        archive = self._archive(location)
        is_whole, note = partial(self._is_whole, file.path), partial(self.walk.note, path)
        # sos keeps only the end of a large file, and puts a link in its place.
        member = Member(path, location.name, file.content, file.path.endswith(".tailed"), is_whole, note)
        reader = archive.reader_of(location.name)
        assert reader
        try:
            reader(archive, member)
        except ValueError as error:
            problem = "sos kept only its end" if member.is_tail else str(error)
            archive.unreadable[location.name] = problem
            self.walk.note(path, problem)

    def _is_whole(self, path: str) -> bool:
        return not path.endswith(".tailed") and all(damage.path != path for damage in self.walk.damage)

    def _archive(self, location: Location) -> Collected:
        key = location.kind, location.root
        if key not in self.archives:
            if len(self.archives) >= MAX_ROOTS:
                raise PastLimit(location.root, f"more than {MAX_ROOTS} must-gathers and sosreports")
            self.archives[key] = _KINDS[location.kind](location.root)
        return self.archives[key]


def _leads_to(path: str, targets: dict[str, str]) -> bool:
    folder = f"{path.rstrip('/')}/"
    return path in targets or any(target.startswith(folder) for target in targets)
