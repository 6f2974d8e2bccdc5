"""The files behind the paths that were given, as lines of text."""

import gzip
import io
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from nodeagent.errors import InputError
from nodeagent.logs.lines import MAX_LINE, Lines

STANDARD_INPUT = "-"
READ_ERRORS = (OSError, EOFError, zlib.error)
_GZIP_MAGIC = b"\x1f\x8b"
# These hold messages in the clear but not their times, and a sosreport has the same as text.
_BINARY_JOURNALS = (".journal", ".journal~")


def files_in(paths: Sequence[str], unreadable: Callable[[OSError], None]) -> Iterator[str]:
    """In a folder, links are not followed: those of an unpacked archive lead into this machine."""
    for path in paths:
        if path != STANDARD_INPUT and not os.access(path, os.R_OK):
            raise InputError(f"{path}: {'permission denied' if os.path.exists(path) else 'no such file or folder'}")
    for path in dict.fromkeys(paths):
        if path == STANDARD_INPUT or not os.path.isdir(path):
            yield path
            continue
        for folder, subfolders, names in os.walk(path, onerror=unreadable):
            subfolders.sort()
            for file in (Path(folder, name) for name in sorted(names)):
                if os.path.isfile(file) and not os.path.islink(file) and file.suffix not in _BINARY_JOURNALS:
                    yield str(file)


def read_blocks(path: str, lines: Lines) -> Iterator[str]:
    """Whole lines, many at a time. Raises one of READ_ERRORS, perhaps after some."""
    with ExitStack() as stack:
        raw = stack.enter_context(open(0 if path == STANDARD_INPUT else path, "rb"))
        stream = stack.enter_context(gzip.GzipFile(fileobj=raw)) if raw.peek(2).startswith(_GZIP_MAGIC) else raw
        text = io.TextIOWrapper(stream, "utf-8-sig", errors="replace")
        while piece := text.read(MAX_LINE):
            yield lines.add(piece)
        yield lines.finish()
