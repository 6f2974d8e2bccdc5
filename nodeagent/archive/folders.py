"""The entries of a folder. Its links are not followed: those of an unpacked archive lead into this machine."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from nodeagent.archive.entries import Entry
from nodeagent.archive.streams import Read


def folder_entries(root: str, unreadable: Callable[[str, OSError], None]) -> Iterator[Entry]:
    waiting = [""]  # not recursion, which a very deep folder would exhaust
    while waiting:
        folder = waiting.pop()
        try:
            with os.scandir(os.path.join(root, folder)) as listing:
                found = sorted(listing, key=lambda item: item.name)
        except OSError as error:
            unreadable(folder.rstrip("/"), error)
            continue
        subfolders = []
        for item in found:
            name = folder + item.name
            try:
                entry = _entry(name, item)
                if item.is_dir(follow_symlinks=False):
                    subfolders.append(f"{name}/")
            except OSError as error:
                unreadable(name, error)
            else:
                yield entry
        waiting += reversed(subfolders)


def _entry(name: str, item: os.DirEntry[str]) -> Entry:
    if item.is_symlink():
        return Entry(name, target=os.readlink(item.path))
    if item.is_file():
        return Entry(name, item.stat().st_mtime, partial(_opened, item.path))
    return Entry(name)


@contextmanager
def _opened(path: str) -> Iterator[Read]:
    with open(path, "rb", buffering=0) as file:
        yield file.read
