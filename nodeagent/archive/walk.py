"""Every file behind a path, at any depth of packing. A format is told by its content, never by a name."""

import bz2
import gzip
import io
import lzma
import os
import posixpath
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import IO, NamedTuple, cast

from nodeagent.archive import zips
from nodeagent.archive.entries import MAX_NAME, Entry
from nodeagent.archive.folders import folder_entries
from nodeagent.archive.limits import Limits, PastLimit, size_text
from nodeagent.archive.streams import CHUNK, READ_ERRORS, Read, Stream, problem_of
from nodeagent.archive.tars import is_tar, tar_entries
from nodeagent.errors import InputError

STANDARD_INPUT = "-"
MAX_DAMAGE = 1000

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], io.BufferedIOBase]] = {
    b"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file),
    b"\xfd7zXZ\0": lzma.LZMAFile,
    **{b"BZh%d1AY&SY" % level: bz2.BZ2File for level in range(1, 10)},
}
_NOT_OPENED = {
    b"\x28\xb5\x2f\xfd": "zstd",
    b"7z\xbc\xaf\x27\x1c": "7-Zip",
    b"Rar!\x1a\x07": "RAR",
    b"\x04\x22M\x18": "LZ4",
}


class File(NamedTuple):
    path: str  # an archive counts as a folder: case.zip/must-gather.tar.gz/must-gather/version
    modified: float
    content: io.BufferedReader  # decompressed; readable until the next file is asked for


class Damage(NamedTuple):
    path: str  # a file, or an archive or folder of which any part may be missing
    problem: str


@dataclass
class Walk:
    """One pass. Damage never raises: it ends a file early, and is noted. Going past a limit raises PastLimit."""

    limits: Limits = field(default_factory=Limits)
    skip: Callable[[str], bool] = lambda path: False  # members that are not even opened
    on_link: Callable[[str, str], None] = lambda path, target: None  # only of links that stay inside their archive
    on_progress: Callable[["Walk"], None] = lambda walk: None
    members: int = 0
    unpacked_bytes: int = 0
    damaged: int = 0
    damage: list[Damage] = field(default_factory=list)  # the first MAX_DAMAGE

    def files(self, paths: Sequence[str]) -> Iterator[File]:
        for path in paths:
            if path != STANDARD_INPUT and not os.access(path, os.R_OK):
                raise InputError(f"{path}: {'permission denied' if os.path.exists(path) else 'no such file or folder'}")
        for path in dict.fromkeys(paths):
            if path != STANDARD_INPUT and os.path.isdir(path):
                yield from self._folder(path)
                continue
            try:
                yield from self._file(path)
            except OSError as error:
                self._failed(path, error)

    def note(self, path: str, problem: str) -> None:
        if any(damage.path == path for damage in self.damage[-self.limits.layers :]):
            return  # one cut shows in each layer of a file
        self.damaged += 1
        if len(self.damage) < MAX_DAMAGE:
            self.damage.append(Damage(path, problem))

    def _failed(self, path: str, error: Exception) -> None:
        self.note(path, problem_of(error))

    def _file(self, path: str) -> Iterator[File]:
        is_named = path != STANDARD_INPUT
        with open(path if is_named else 0, "rb", buffering=0, closefd=is_named) as file:
            if is_named and file.seekable():
                yield from self._content(path, os.stat(path).st_mtime, file.read, 0, file)
            else:
                yield from self._content(path, time.time(), file.read, 0)

    def _folder(self, path: str) -> Iterator[File]:
        shown = path.rstrip("/")
        entries = folder_entries(path, lambda name, error: self._failed(f"{shown}/{name}".rstrip("/"), error))
        return self._members(shown, entries, 0)

    def _members(self, container: str, entries: Iterator[Entry], layers: int) -> Iterator[File]:
        for entry in entries:
            self.members += 1
            if self.members > self.limits.members:
                raise PastLimit(container, f"more than {self.limits.members} files")
            self.on_progress(self)
            name = posixpath.normpath(f"/{entry.name[:MAX_NAME]}").lstrip("/")
            path = f"{container}/{name}"
            if entry.target is not None:
                start = posixpath.dirname(name) if entry.target_from == "folder" else ""
                target = posixpath.normpath(posixpath.join(start, entry.target[:MAX_NAME]))
                if target.partition("/")[0] not in ("", ".."):
                    self.on_link(path, f"{container}/{target}")
            # macOS adds a ._NAME for each file's attributes.
            elif entry.open and not posixpath.basename(name).startswith("._") and not self.skip(path):
                self._refuse_past(path, entry.size)
                try:
                    with entry.open() as read:
                        counted = self._counting(path, read) if entry.expands else read
                        yield from self._content(path, entry.modified, counted, layers)
                except READ_ERRORS as error:
                    self._failed(path, error)

    def _content(
        self, path: str, modified: float, read: Read, layers: int, seekable: IO[bytes] | None = None
    ) -> Iterator[File]:
        if layers > self.limits.layers:
            raise PastLimit(path, f"more than {self.limits.layers} layers of packing")
        stream = Stream(read, partial(self._failed, path))
        head = stream.head()
        try:
            if is_tar(head):
                yield from self._members(path, tar_entries(stream), layers + 1)
            elif head.startswith(zips.MAGIC):
                yield from self._zip(path, stream, layers + 1, seekable)
            elif opener := next((opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic)), None):
                with opener(cast(IO[bytes], io.BufferedReader(stream, CHUNK))) as unpacked:
                    yield from self._content(path, modified, self._counting(path, unpacked.read1), layers + 1)
            elif kind := next((kind for magic, kind in _NOT_OPENED.items() if head.startswith(magic)), None):
                self.note(path, f"it is packed with {kind}; unpack it first")
            else:
                yield File(path, modified, io.BufferedReader(stream, CHUNK))
        except READ_ERRORS as error:
            self._failed(path, error)

    def _zip(self, path: str, stream: Stream, layers: int, seekable: IO[bytes] | None) -> Iterator[File]:
        count = partial(self._count, path)
        if seekable:
            yield from self._members(path, zips.zip_entries(seekable, count), layers)
            return
        with tempfile.TemporaryFile() as spool:  # a zip file's index is at its end
            shutil.copyfileobj(Stream(self._counting(path, stream.some), partial(self._failed, path)), spool)
            yield from self._members(path, zips.zip_entries(spool, count), layers)

    def _counting(self, path: str, read: Read) -> Read:
        def counted(most: int) -> bytes:
            data = read(most)
            self._count(path, len(data))
            return data

        return counted

    def _count(self, path: str, size: int) -> None:
        self._refuse_past(path, size)
        self.unpacked_bytes += size
        self.on_progress(self)

    def _refuse_past(self, path: str, size: int) -> None:
        if self.unpacked_bytes + size > self.limits.unpacked_bytes:
            raise PastLimit(path, f"more than {size_text(self.limits.unpacked_bytes)} unpacked")
