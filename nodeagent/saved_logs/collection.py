"""Saved logs that are read in any order, and judged once all are in."""

import math
from collections import defaultdict
from collections.abc import Callable
from collections.abc import Collection as Many
from typing import IO

from nodeagent.logs import ovnkube
from nodeagent.logs.tally import Events
from nodeagent.logs.writers import OTHER
from nodeagent.model.facts import OVN_CONTROLLER, Log, LogEvent
from nodeagent.model.topology import management_port_id
from nodeagent.saved_logs.client_messages import USUAL_VIPS
from nodeagent.saved_logs.counting import Counter
from nodeagent.saved_logs.histories import History, histories
from nodeagent.saved_logs.places import Place, place_of
from nodeagent.saved_logs.reader import Reader
from nodeagent.saved_logs.saved_file import SavedFile

_MAX_SUBJECTS = 512


class Collection:
    def __init__(self, vips: Many[str] = USUAL_VIPS, window: float = math.inf) -> None:
        """Lines of one kind that are further apart than `window` do not add up."""
        self.files: list[SavedFile] = []
        self._vips = vips
        self._window = window
        self._counter = Counter()

    def read(self, path: str, content: IO[bytes], modified: float = math.inf, *, is_in_archive: bool = True) -> None:
        file = SavedFile(path, modified, place_of(path), is_in_archive)
        self.files.append(file)
        Reader(file, self._vips, self._counter, self._window).read(content)

    def facts(
        self, collected_at: float, node_of: Callable[[Place, str], str], window: float = math.inf
    ) -> dict[tuple[str, str], Log]:
        """What the agent would have held of each node's writers. `node_of` is also given a journal's host."""
        by_writer: dict[tuple[str, str], list[History]] = defaultdict(list)
        for history in histories((file, collected_at) for file in self.files if file.understood):
            node = node_of(history.chapters[0].file.place, history.source.host)
            for writer in {writer for chapter in history.chapters for writer in chapter.part.writers} - {OTHER}:
                by_writer[node, writer].append(history)
        return {
            (node, writer): _log(node, writer, alike, collected_at - window)
            for (node, writer), alike in by_writer.items()
        }


def _log(node: str, writer: str, copies: list[History], since: float) -> Log:
    """A line can be in a file and in the journal, so the copy with more of a kind speaks for it."""
    chapters = sorted((chapter for history in copies for chapter in history.chapters), key=lambda each: each.end)
    claims = [claim for each in chapters if (claim := each.part.claims.get(management_port_id(node)))]
    best: dict[tuple[str, str], LogEvent] = {}
    for history in copies:
        events = Events(_MAX_SUBJECTS)
        for event in sorted(history.events_of(writer), key=lambda event: event.last_seen):
            if event.last_seen >= since or (event.kind == ovnkube.FATAL and not event.healed):
                events.add(event, math.inf)
        for event in events:
            other = best.setdefault((event.kind, event.subject), event)
            best[event.kind, event.subject] = max(other, event, key=lambda each: (int(each.last_seen), each.count))
    short_runs = tuple(
        each.event
        for history in copies
        for each in history.sightings()
        if each.is_short_run and writer == OVN_CONTROLLER and each.event.last_seen >= since
    )
    claim, end = claims[-1] if claims else None, chapters[-1].end
    return Log(chapters[-1].file.name, tuple(best.values()), claim, short_runs=short_runs, ends_at=end or None)
