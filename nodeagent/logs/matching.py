"""Finds a record's entry in the catalogue, and the few lines of a large text that can have one that matters."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

from nodeagent.logs.catalogue import BY_KIND, RECOVERIES, ROUTINE
from nodeagent.logs.entries import ANY_MODULE, Entry, Harm
from nodeagent.logs.vlog import Record
from nodeagent.model.facts import OVS_PROCESSES
from nodeagent.model.redaction import redacted

CLAIM = r"(k8s-\S{1,253}): Claiming ((?:[0-9a-f]{2}:){5}[0-9a-f]{2})((?: [0-9a-f.:/]{2,50}){0,4})"
# The main thread's first words, with and without a log file. Other threads count from 1 too, at any time.
FIRST_MODULES = ("vlog", "reconnect")

# Looser than the format, since "anything but a bar" is the quickest to scan. What slips through is parsed in full.
_SEQUENCE_OR_EMER = r"\|[0-9E][^|]{0,19}+\|"
_THREAD_AND_LEVEL = r"\b[^|]{0,42}+\|[^|]{3,4}+\|"
# These log for each pod that comes or goes. Such lines are passed over before any branch is tried.
_CHATTY_MODULES = ("bridge", "connmgr")

_IN_ORDER: tuple[Entry, ...] = (*ROUTINE, *RECOVERIES, *BY_KIND.values())
_MODULES = {module for entry in _IN_ORDER for module in entry.modules.split()}


def look_up(record: Record, writers: tuple[str, ...] = OVS_PROCESSES) -> tuple[Entry, dict[str, str]] | None:
    """The first entry that matches and that one of these can have written, with the values of its groups."""
    for pattern, entry in _patterns(record.module if record.module in _MODULES else ANY_MODULE, writers):
        if match := pattern.match(record.text, record.message_start):
            return entry, {name: value for name, value in match.groupdict().items() if value}
    return None


def is_start(record: Record) -> bool:
    return record.sequence == 1 and not record.thread and record.module in FIRST_MODULES


def lines_with(text: str, *sought: re.Pattern[str] | str) -> Iterator[tuple[int, str]]:
    """Each line that has any of these, with its start. A search of many lines at once is far quicker than of each.

    All that is quoted from a log comes this way, so here a line loses its secrets, while it is still whole.
    """
    for start in sorted({start for each in sought for start in _line_starts(each, text)}):
        yield start, redacted(text[start : text.index("\n", start)])


@cache
def sieve(*writers: str) -> re.Pattern[str]:
    """The catalogue as one pattern, so that routine lines never reach Python."""
    harms = [harm for harm in BY_KIND.values() if set(writers) & set(harm.writers) and harm.modules != ANY_MODULE]
    recoveries = [recovery for recovery in RECOVERIES if any(harm.kind in recovery.kinds for harm in harms)]
    wanted: dict[str, list[str]] = defaultdict(list, {"binding": [CLAIM]})
    entries: list[Entry] = [*recoveries, *harms]
    for entry in entries:
        for module in entry.modules.split():
            wanted[module].append(entry.pattern)
    branches = []
    for module, patterns in wanted.items():
        unless = f"(?!{_either(routine)})" if (routine := _routine(module)) else ""
        branches.append(f"{module}{_THREAD_AND_LEVEL}{unless}{_either(patterns)}")
    branches += (rf"{module}(?<=\|00001\|{module})\|" for module in FIRST_MODULES)
    branches.append(r"(?<=\|EMER\|)")
    chatter = _either(rf"{module}\|INFO\|{_either(_routine(module))}" for module in _CHATTY_MODULES)
    # The engine skips ahead to a first character that is a literal, and over branches that begin with another.
    return _compile(f"{_SEQUENCE_OR_EMER}(?!{chatter}){_either(branches)}")


def _routine(module: str) -> list[str]:
    return [entry.pattern for entry in ROUTINE if module in entry.modules.split()]


@cache
def _patterns(module: str, writers: tuple[str, ...]) -> list[tuple[re.Pattern[str], Entry]]:
    entries = [entry for entry in _IN_ORDER if not isinstance(entry, Harm) or set(entry.writers) & set(writers)]
    general = [entry for entry in entries if entry.modules == ANY_MODULE]
    own = [entry for entry in entries if module in entry.modules.split() and entry not in general]
    return [(_compile(entry.pattern), entry) for entry in (*general, *own)]


def _line_starts(sought: re.Pattern[str] | str, text: str) -> Iterator[int]:
    """Of each line in which it is found. The text ends with a newline."""
    end = 0
    while True:
        if isinstance(sought, str):
            found = text.find(sought, end)
        else:
            found = match.start() if (match := sought.search(text, end)) else -1
        if found < 0:
            return
        yield text.rfind("\n", 0, found) + 1
        end = text.index("\n", found)


def _either(patterns: Iterable[str]) -> str:
    return "(?:" + re.sub(r"\(\?P<\w+>", "(?:", "|".join(patterns)) + ")"


def _compile(pattern: str) -> re.Pattern[str]:
    """Every repetition gets a bound, so that no line can make a pattern slow."""
    # Within a line these mean the same, and are quicker: no stepping back, and no table of characters.
    pattern = pattern.replace(r"\S+: ", r"\S{2,1000}+(?<=:) ")
    bounded = re.sub(r"(\\[Sdw]|(?<!\\)\])\+", r"\1{1,1000}", pattern).replace(".*", ".{0,1000}")
    return re.compile(bounded.replace(r"\S", "[^ ]"), re.ASCII)
