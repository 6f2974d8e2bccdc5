"""What a folder, a tar file and a zip file each hold."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Literal, NamedTuple

from nodeagent.archive.streams import Read

MAX_NAME = 4096


class Entry(NamedTuple):
    """A file has `open`, and a link has `target`. A folder or a device has neither, and is only counted."""

    name: str
    modified: float = 0.0
    open: Callable[[], AbstractContextManager[Read]] | None = None
    size: int = 0  # as its header claims, where unpacking makes it
    expands: bool = False  # its bytes come from the container's own decompression
    target: str | None = None
    target_from: Literal["folder", "root"] = "folder"


def already_open(read: Read) -> Callable[[], AbstractContextManager[Read]]:
    return lambda: nullcontext(read)
