"""The entries of a zip file."""

import calendar
import stat
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, cast

from nodeagent.archive.entries import MAX_NAME, Entry, already_open
from nodeagent.archive.streams import CHUNK, READ_ERRORS, Read, Stream

MAGIC = b"PK\x03\x04"
_LOCAL_HEADER = struct.Struct("<4s2xHH8xL4xHH")
_ENCRYPTED, _SIZE_FOLLOWS = 0x1, 0x8
_LONGEST_DESCRIPTOR = 24
# zipfile's ways to say that it lacks a method or a password, or that an offset or a name makes no sense.
_REFUSALS = (RuntimeError, ValueError, OverflowError, struct.error)


def zip_entries(file: IO[bytes], count: Callable[[int], None]) -> Iterator[Entry]:
    """Raises one of READ_ERRORS at damage. `count` hears of bytes that were unpacked only to get past them."""
    try:
        archive = zipfile.ZipFile(file)
        # Where the end is lost, zipfile can find the index of a zip file that is stored inside this one.
        if min((member.header_offset for member in archive.infolist()), default=None) != 0:
            raise zipfile.BadZipFile
    except (zipfile.BadZipFile, *_REFUSALS):
        file.seek(0)
        yield from _without_index(Stream(file.read, _raise), count)
        raise zipfile.BadZipFile("its index, at the end, is missing") from None
    for member in archive.infolist():
        yield _entry(archive, member)


def _entry(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Entry:
    name = member.filename.replace("\\", "/")  # as some Windows programs write it
    if name.endswith("/"):
        return Entry(name)
    if stat.S_ISLNK(member.external_attr >> 16):
        try:
            with _opened(archive, member) as read:
                return Entry(name, target=read(MAX_NAME).decode(errors="replace"))
        except READ_ERRORS:
            pass  # opened as a file, it fails again, and is reported under its name
    year, month, *rest = member.date_time
    modified = calendar.timegm((year, min(max(month, 1), 12), *rest))
    return Entry(name, modified, partial(_opened, archive, member), member.file_size, expands=True)


@contextmanager
def _opened(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[Read]:
    if member.flag_bits & _ENCRYPTED:
        raise OSError(0, "it needs a password")
    # zipfile unpacks the other methods with no bound on memory.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise OSError(0, "it is packed by a method other than deflate; unpack it first")
    try:
        file = cast(zipfile.ZipExtFile, archive.open(member))
    except _REFUSALS as error:
        raise zipfile.BadZipFile(str(error)) from error
    with file:
        yield file.read1


def _without_index(stream: Stream, count: Callable[[int], None]) -> Iterator[Entry]:
    """An interrupted download has no index, but each member that arrived has its own header."""
    while (start := stream.head().find(MAGIC, 0, _LONGEST_DESCRIPTOR + len(MAGIC))) >= 0:
        header = stream.exactly(start + _LOCAL_HEADER.size)[start:]
        if len(header) < _LOCAL_HEADER.size:
            return
        _, flags, method, size, name_size, extra_size = _LOCAL_HEADER.unpack(header)
        name = stream.exactly(name_size + extra_size)[:name_size].decode(errors="replace").replace("\\", "/")
        if method == zipfile.ZIP_DEFLATED and not flags & _ENCRYPTED:
            read = _inflating(stream)
        elif method == zipfile.ZIP_STORED and not flags & _ENCRYPTED and (name[-1:] == "/" or ~flags & _SIZE_FOLLOWS):
            read = stream.part(size)
        else:
            return
        yield Entry(name, open=None if name.endswith("/") else already_open(read), expands=True)
        while rest := read(CHUNK):
            count(len(rest))


def _inflating(stream: Stream) -> Read:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)

    def read(most: int) -> bytes:
        while not inflater.eof:
            packed = inflater.unconsumed_tail or stream.some(CHUNK)
            data = inflater.decompress(packed, most)
            if inflater.eof:
                stream.put_back(inflater.unused_data)
            elif not packed and not data:
                raise EOFError
            if data:
                return data
        return b""

    return read


def _raise(error: Exception) -> None:
    raise error
