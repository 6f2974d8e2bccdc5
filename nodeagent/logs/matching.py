"""Finds a record's entry in the catalogue, and the few lines of a large text that can have one that matters."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from nodeagent.logs.catalogue import HARMFUL, RECOVERIES, ROUTINE
from nodeagent.logs.entries import ANY_MODULE, Entry, Routine
from nodeagent.logs.vlog import Record

SUPPRESSED = r"Dropped (\d{1,10}) log messages"
CLAIM = r"(k8s-\S{1,253}): Claiming ((?:[0-9a-f]{2}:){5}[0-9a-f]{2})((?: [0-9a-f.:/]{2,50}){0,4})"
# The main thread's first words, with and without a log file. Other threads count from 1 too, at any time.
FIRST_MODULES = ("vlog", "reconnect")

_IN_ORDER: tuple[Entry, ...] = (*ROUTINE, *RECOVERIES, *HARMFUL)
_MODULES = {module for entry in _IN_ORDER for module in entry.modules.split()}


def look_up(record: Record) -> tuple[Entry, dict[str, str]] | None:
    """The first entry that matches, with the values of its groups."""
    for pattern, entry in _patterns(record.module if record.module in _MODULES else ANY_MODULE):
        if match := pattern.match(record.text, record.message_start):
            return entry, {name: value for name, value in match.groupdict().items() if value}
    return None


def lines_with(pattern: re.Pattern[str], text: str) -> Iterator[str]:
    """Each line in which the pattern is found. The text ends with a newline."""
    end = 0
    while match := pattern.search(text, end):
        end = text.index("\n", match.start()) + 1
        yield text[text.rfind("\n", 0, match.start()) + 1 : end - 1]


@cache
def sieve() -> re.Pattern[str]:
    """The catalogue as one pattern, so that routine lines never reach Python."""
    messages = {module: [SUPPRESSED] for harm in HARMFUL for module in harm.modules.split() if module != ANY_MODULE}
    messages["binding"].append(CLAIM)
    for module, patterns in messages.items():
        patterns += (entry.pattern for entry in (*RECOVERIES, *HARMFUL) if module in entry.modules.split())
    branches = []
    for module, patterns in messages.items():
        routine = [entry.pattern for entry in ROUTINE if module in entry.modules.split()]
        unless = f"(?!{_either(routine)})" if routine else ""
        branches.append(rf"{module}(?:\([\w-]{{1,40}}\)|)\|[A-Z]{{3,4}}\|{unless}{_either(patterns)}")
    started = rf"00001\|{_either(FIRST_MODULES)}\|"
    # The engine skips ahead to a first character that is a literal, and over branches that begin with another.
    return _compile(rf"\|(?:EMER\||{started}|{'|'.join(branches)})")


@cache
def _patterns(module: str) -> list[tuple[re.Pattern[str], Entry]]:
    own = [entry for entry in _IN_ORDER if module in entry.modules.split()]
    general = [entry for entry in _IN_ORDER if entry.modules == ANY_MODULE and not isinstance(entry, Routine)]
    return [(_compile(entry.pattern), entry) for entry in (*general, *own)]


def _either(patterns: Iterable[str]) -> str:
    return "(?:" + re.sub(r"\(\?P<\w+>", "(?:", "|".join(patterns)) + ")"


def _compile(pattern: str) -> re.Pattern[str]:
    """Every repetition gets a bound, so that no line can make a pattern slow."""
    bounded = re.sub(r"(\\[Sdw]|(?<!\\)\])\+", r"\1{1,1000}", pattern).replace(".*", ".{0,1000}")
    return re.compile(bounded, re.ASCII)
