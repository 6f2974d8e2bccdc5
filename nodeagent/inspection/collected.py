"""What a must-gather and a sosreport have in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import IO, Any, ClassVar, NamedTuple

from msgspec.structs import replace

from nodeagent.archive.identity import Archive, as_text
from nodeagent.archive.layouts import Kind
from nodeagent.archive.limits import MIB, size_text
from nodeagent.logs.writers import OVN_DATABASE, OVNKUBE, of_file
from nodeagent.model.facts import OVN_CONTROLLER, OVSDB_SERVER, VSWITCHD, Fact, Facts, Log
from nodeagent.model.snapshot import Thresholds
from nodeagent.saved_logs.collection import Collection
from nodeagent.saved_logs.places import place_of

MAX_TEXT_FILE = 64 * MIB
LOGS = {
    "vswitchd_log": VSWITCHD,
    "ovsdb_log": OVSDB_SERVER,
    "ovn_controller_log": OVN_CONTROLLER,
    "ovnkube_log": OVNKUBE,
    "northbound_log": OVN_DATABASE,
    "southbound_log": OVN_DATABASE,
}
_ROTATED = re.compile(r"\.log[.-]\d[^/]*$|/previous[^/]*$")


class Member(NamedTuple):
    path: str
    name: str  # below the root
    content: IO[bytes]
    is_tail: bool
    is_whole: Callable[[], bool]  # to be asked once it has been read
    note: Callable[[str], None]  # tells of damage that still leaves something of use

    def text(self) -> str:
        """Part of a listing would make things seem to be missing, so it is all or a ValueError."""
        data = self.content.read(MAX_TEXT_FILE + 1)
        if len(data) > MAX_TEXT_FILE:
            raise ValueError(f"it has more than {size_text(MAX_TEXT_FILE)}")
        if not self.is_whole():
            raise ValueError("it is cut short")
        return as_text(data)


# Takes the archive, the member and the groups of the name's pattern. Raises ValueError for content that is unusable.
Reader = Callable[..., None]


class Collected(Archive, ABC):
    """The files under one root. They come in any order, and each is reduced to facts as it passes."""

    kind: ClassVar[Kind]
    readers: ClassVar[Sequence[tuple[str, Reader]]]  # each with the pattern of the names that it reads

    def __init__(self, root: str) -> None:
        super().__init__()
        self.root = root
        self.unreadable: dict[str, str] = {}  # the problem of each name
        self.logs = Collection(window=Thresholds().log_window)
        self._cut_logs: set[tuple[str | None, str]] = set()  # each as its writer, and its pod if it has one
        self.logs_read_in_part: list[str] = []  # their names

    @classmethod
    def reader_of(cls, name: str) -> Callable[["Collected", Member], None] | None:
        for pattern, reader in cls.readers:
            if match := re.fullmatch(pattern, name):
                return partial(_read, reader, match.groups())
        return None

    @classmethod
    def cannot_tell(cls) -> str:
        """The problem of each fact that this kind of archive never holds."""
        return f"a {cls.kind} cannot tell"

    @property
    @abstractmethod
    def has_records(self) -> bool:
        """Whether anything was read of it that tells of a node. Logs alone do not, and any folder may hold those."""

    @property
    @abstractmethod
    def ended_at(self) -> float | None: ...

    def stand_ins(self) -> dict[str, str]:
        """Files that can be placed only once others are read, each under the name that it should be read as."""
        return {}

    def read_about_itself(self, member: Member) -> None:
        self.read(member.name, member.text())

    def read_log(self, member: Member) -> None:
        self.logs.read(member.path, member.content)
        if problem := self.logs.files[-1].unread:
            member.note(problem)
        if not member.is_whole() and not member.is_tail and not _ROTATED.search(member.name):
            place = place_of(member.path)
            self._cut_logs.add((place.writer or of_file(member.name), place.pod))

    def note_damage(self, name: str) -> None:
        """Also of a file that could not be opened at all. What a rotated log has is most likely over."""
        is_log = any(re.fullmatch(pattern, name) for pattern, reader in self.readers if reader is Collected.read_log)
        if is_log and not _ROTATED.search(name):
            self.logs_read_in_part.append(name)

    def log_read_in_part(self, node: str) -> str | None:
        """The name of one in whose unread part a fault of this node could be."""
        return next(iter(self.logs_read_in_part), None)

    def log_facts(
        self, logs: dict[tuple[str, str], Log], node: str, pods: Sequence[str] | None = None
    ) -> dict[str, Any]:
        """Without `pods`, every pod's log is this node's."""
        cut = {writer for writer, pod in self._cut_logs if pods is None or not pod or pod in pods}
        facts = {}
        for field, writer in LOGS.items():
            if self.ended_at is None:
                facts[field] = self.lacks("its time of collection, so its logs cannot be judged")
            elif log := logs.get((node, writer)):
                facts[field] = Fact(log, problem=f"the log of {writer} is cut short" if writer in cut else None)
            else:
                facts[field] = self.lacks(f"this node's log of {writer}")
        return facts

    def lacks(self, what: str, *names: str) -> Fact[Any]:
        for name in names:
            if name in self.unreadable:
                return Fact(problem=f"the {self.kind}'s copy of {what} is unreadable", hint=self.unreadable[name])
        return Fact(problem=f"the {self.kind} lacks {what}")


def _read(reader: Reader, groups: Iterable[str], archive: Collected, member: Member) -> None:
    reader(archive, member, *groups)


def no_facts(problem: str) -> Facts:
    return replace(Facts(), **{name: Fact(problem=problem) for name in Facts.__struct_fields__})
