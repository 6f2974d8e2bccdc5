"""Errors that the catalogue lacks. A log that ends in them is not known to be healthy."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from nodeagent.logs import catalogue, cni
from nodeagent.logs.entries import Persists
from nodeagent.logs.writers import IPSEC, MULTUS, OVNKUBE
from nodeagent.model.facts import LogEvent
from nodeagent.model.text import counted, printable
from nodeagent.saved_logs.histories import QUIET_ENOUGH, History, Sighting
from nodeagent.saved_logs.saved_file import ERROR, ONE_RUN

# Healthy daemons warn of many things once, most of them as they start.
_LASTING = Persists(lines=3, seconds=60)
NETWORKS_OWN = (*catalogue.DAEMONS, OVNKUBE, MULTUS, IPSEC)
_SHOWN, _LONGEST_SHOWN = 3, 300
_LONGEST_PREFIX = 400

# Every line that has an error's level has one of these. OVS's format is read elsewhere.
_OF_KERNEL = ("NETDEV WATCHDOG", "Link is Down", "hw csum failure", "Unit Hang", "BUG: ", "table overflow")
MARKS: tuple[re.Pattern[str] | str, ...] = (
    *(re.compile(r"E[01]\d{3} "), re.compile(r"F[01]\d{3} "), "ERR", "FATAL", "panic: ", "Failed with result"),
    *("rror: ", "=error", '"error"', "error]", "error>", "=fatal", '"fatal"', *_OF_KERNEL),
)
# The first level counts: the rest of a line can quote anything.
_LEVEL = re.compile(
    r"(?<![^\s\"'])(?P<klog>[IWEF])[01]\d{3} \d\d:\d\d:\d\d\.\d{6} +\d+ \S{1,200}:\d+\] "
    r"|(?:\blevel=|\"(?:level|severity)\": ?\")(?P<named>\w{1,7})\"?(?: msg=)?"
    r"|(?:^|[\s\[<])(?P<word>INFO|WARN(?:ING)?|DEBUG|ERR(?:OR)?|EMER|FATAL|(?<=[\[<])(?:info|warn(?:ing)?|debug|error))"
    r"(?:[\]>:]\s*|\s+(?:\| )?)"
    r"|(?:^\s{0,64}|\]: )(?P<bare>)(?=(?:[Ee]rror|[Ff]atal error|panic): |\S{1,80}: Failed with result)"
    rf"|(?P<kernel>)(?={'|'.join(_OF_KERNEL)})"
)
_BAD_LEVELS = ("E", "F", "ERR", "ERROR", "EMER", "FATAL", "PANIC", "")
# Healthy nodes write these.
_ROUTINE = re.compile(
    r"Failed to get the logfile size|RemoveStaleState|ContainerStatus from runtime service failed.{0,60}NotFound"
    r"|Partial failure issuing cadvisor|context canceled\W{0,9}$|restarting failed container=kube-rbac-proxy"
    r"|back-off [12]0s restarting|the object has been modified"
    r"|(?:annotations? on|to update) pod .{0,800}(?:not found|an error in our request|already completed)"
)
_PARTICULAR = re.compile(r"\S{0,200}\d\S*")


def error_in(line: str) -> str | None:
    """The words of a line that has an error's level."""
    level = _LEVEL.search(line, 0, _LONGEST_PREFIX)
    if level is None or level[level.lastgroup or 0].upper() not in _BAD_LEVELS:
        return None
    text = line[level.end() :].strip()
    if _ROUTINE.search(text) or cni.is_churn(text):
        return None
    return line.strip() if level.lastgroup == "kernel" or not text else text


def shape(text: str) -> str:
    """What the lines of one message have in common."""
    return " ".join(_PARTICULAR.sub("", word) for word in text[:400].split()[:12])


def at_the_end(history: History, *, only_the_networks: bool) -> Iterator[Sighting]:
    """In a whole archive some program or other always ends in an error, the kubelet above all."""
    for chapter in history.chapters:
        for sighting in chapter.sightings(chapter.part.unjudged):
            event = sighting.event
            if only_the_networks and event.fields.get("daemon") not in NETWORKS_OWN:
                continue
            if (event.kind == ERROR or _weighs(event, chapter.file.lines)) and history.ends_in(sighting, ONE_RUN):
                yield sighting
    # Nor is it known whether these would have gone on.
    for sighting in history.sightings():
        rule = sighting.harm.persists if sighting.is_short_run else None
        is_open = rule and rule.at_end_of_log == "info" and "past" not in sighting.event.fields
        if is_open and not history.is_healed(sighting) and history.ends_in(sighting, QUIET_ENOUGH):
            yield sighting


def _weighs(warning: LogEvent, lines_in_file: int) -> bool:
    has_lasted = warning.count >= _LASTING.lines and warning.last_seen - warning.first_seen >= _LASTING.seconds
    return has_lasted or 2 * warning.count >= lines_in_file or lines_in_file <= _LASTING.lines


def commonest(sightings: Iterable[Sighting]) -> list[str]:
    counts: Counter[str] = Counter()
    examples = {}
    for sighting in sightings:
        key = shape(sighting.event.message)
        counts[key] += sighting.event.count
        examples[key] = sighting
    return [
        f"{counted(count, 'line')} such as {printable(each.chapter.file.name)}:{each.event.fields['line']}: "
        f"{printable(each.event.message, _LONGEST_SHOWN)}"
        for key, count in counts.most_common(_SHOWN)
        for each in [examples[key]]
    ]
