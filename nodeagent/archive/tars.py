"""The entries of a tar file, in one pass."""

import tarfile
from collections.abc import Iterator
from typing import IO, Any, cast

from nodeagent.archive.entries import Entry, already_open
from nodeagent.archive.limits import MIB
from nodeagent.archive.streams import Read, Stream

_MAX_HEADERS = MIB  # of one member: tarfile holds them in memory, whatever size they claim


def is_tar(head: bytes) -> bool:
    return head[257:263] in (b"ustar\0", b"ustar ")


def tar_entries(stream: Stream) -> Iterator[Entry]:
    """Raises one of READ_ERRORS at damage, where tarfile itself would often end in silence."""
    file = _ForwardOnly(stream)
    try:
        tar = tarfile.TarFile(fileobj=cast(IO[bytes], file))
        while member := tar.next():
            cast(Any, tar).members.clear()  # tarfile would keep them all
            if member.size < 0 or tar.offset < stream.tell():
                raise tarfile.ReadError("a member has a negative size")
            file.header_bytes = None
            yield _entry(tar, member, stream)
            file.header_bytes = 0
    except (ValueError, IndexError, OverflowError, RecursionError) as error:
        raise tarfile.ReadError("a member's header makes no sense") from error
    if len(file.last_read) < tarfile.BLOCKSIZE:
        raise EOFError
    # Reading to the end also has the decompressor compare its checksum.
    rest = file.last_read
    while rest:
        if rest.count(0) < len(rest):
            raise tarfile.ReadError("what follows the last readable member is not a member")
        rest = stream.some()


def _entry(tar: tarfile.TarFile, member: tarfile.TarInfo, stream: Stream) -> Entry:
    if member.issym() or member.islnk():
        return Entry(member.name, target=member.linkname, target_from="folder" if member.issym() else "root")
    if not member.isreg():
        return Entry(member.name)
    read: Read = cast(IO[bytes], tar.extractfile(member)).read if member.issparse() else stream.part(member.size)
    return Entry(member.name, member.mtime, already_open(read), member.size, expands=member.issparse())


class _ForwardOnly:
    """As much of a file as tarfile needs."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self.tell = stream.tell
        self.header_bytes: int | None = 0  # None while a member's content is read
        self.last_read = b""

    def read(self, size: int) -> bytes:
        if self.header_bytes is not None:
            self.header_bytes += abs(size)
            if size < 0 or self.header_bytes > _MAX_HEADERS:
                raise tarfile.ReadError("a member's header is too large")
        self.last_read = self._stream.exactly(size)
        return self.last_read

    def seekable(self) -> bool:
        return True

    def seek(self, position: int) -> None:
        while self.tell() < position:
            if not self._stream.some(position - self.tell()):
                raise EOFError
