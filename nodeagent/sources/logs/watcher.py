"""Hears from the kernel when a log grows, or when another may have taken its place."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from asyncinotify import Inotify, Mask, Watch

_ENTRIES = Mask.CREATE | Mask.DELETE | Mask.MOVE | Mask.ATTRIB | Mask.DELETE_SELF | Mask.MOVE_SELF | Mask.ONLYDIR
_REST = 0.005


class Watcher:
    """Raises OSError where the user's inotify instances or watches are used up, as happens on busy nodes."""

    def __init__(self, grown: Callable[[], None], moved: Callable[[], None]) -> None:
        self._grown, self._moved = grown, moved
        self._inotify = Inotify()
        self._watches: set[Watch] = set()
        self._listening = asyncio.create_task(self._listen(), name="log watcher")

    async def close(self) -> None:
        self._listening.cancel()
        try:
            await asyncio.wait([self._listening])
        finally:
            self._inotify.close()

    def watch(self, folders: Iterable[Path], descriptors: Iterable[int]) -> bool:
        """Watch these and nothing else. Returns whether that is a change."""
        watches = {self._inotify.add_watch(f"/proc/self/fd/{number}", Mask.MODIFY) for number in descriptors}
        for folder in folders:
            # A folder that does not exist yet will appear in one that does.
            for nearest in (folder, *folder.parents):
                with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                    watches.add(self._inotify.add_watch(nearest, _ENTRIES))
                    break
        for watch in self._watches - watches:
            with suppress(OSError):  # it went with its file
                self._inotify.rm_watch(watch)
        before, self._watches = self._watches, watches
        return watches != before

    async def _listen(self) -> None:
        async for event in self._inotify:
            if Mask.MODIFY in event:
                self._grown()
                # Meanwhile the kernel folds a flood of writes into one event.
                await asyncio.sleep(_REST)
            else:
                self._moved()
