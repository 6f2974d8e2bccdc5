"""One trace out of several: the parts of a way that follow each other, and the ways that a packet can take."""

from collections.abc import Sequence

from msgspec.structs import replace

from nodeagent.model.facts import Ending, Trace, Verdict
from nodeagent.model.facts.traces import Advice

_WORST_FIRST: tuple[Verdict, ...] = ("dropped", "unknown", "delivered")


def subject(source: str, destination: str, protocol: str) -> str:
    """How each summary begins."""
    kind = "A ping" if protocol == "icmp" else protocol.upper()
    return f"{kind} from {'the host' if source == 'host' else source} to {destination}"


def outcome(trace: Trace) -> str:
    """The rest of its summary."""
    return trace.summary.removeprefix(subject(trace.source, trace.destination, trace.protocol)).lstrip()


def reworded(trace: Trace, words: str) -> Trace:
    return replace(trace, summary=f"{subject(trace.source, trace.destination, trace.protocol)} {words}")


def ended(trace: Trace, verdict: Verdict, ending: Ending, words: str) -> Trace:
    """With another end than its node gave it."""
    return replace(reworded(trace, f"{words}."), verdict=verdict, ending=ending, unseen="")


def noted(trace: Trace, *notes: str, advice: Sequence[Advice] = ()) -> Trace:
    return replace(trace, notes=(*trace.notes, *notes), next_steps=(*trace.next_steps, *advice))


def ways(trace: Trace) -> Sequence[Trace]:
    return trace.branches or (trace,)


def joined(first: Trace, then: Trace, *between: str) -> list[Trace]:
    """Each way of `then`, as the rest of `first`."""
    return [
        replace(
            reworded(replace(way, source=first.source, destination=first.destination), outcome(way)),
            steps=(*first.steps, *between, *way.steps),
            network=first.network or way.network,
            backend=first.backend or way.backend,
            has_more_branches=first.has_more_branches or then.has_more_branches,
            notes=(*first.notes, *way.notes),
            next_steps=(*first.next_steps, *way.next_steps),
        )
        for way in ways(then)
    ]


def gathered(branches: Sequence[Trace], *, has_more: bool = False) -> Trace:
    """A connection can take any of them, so the worst gives the verdict. Of equals, the longest shows the most."""
    has_more = has_more or any(each.has_more_branches for each in branches)
    worst = min(branches, key=lambda each: (_WORST_FIRST.index(each.verdict), -len(each.steps)))
    notes = tuple(dict.fromkeys(note for each in branches for note in each.notes))
    advice = tuple(dict.fromkeys(step for each in branches for step in each.next_steps))
    worst = replace(worst, has_more_branches=has_more, notes=notes, next_steps=advice)
    if len(branches) == 1:
        return worst
    new = [each for each in branches if each.ending != "stale_flow"]
    through = sum(each.verdict == "delivered" for each in new)
    backends = {each.backend for each in new if each.backend}
    noun = "backends" if len(backends) == len(new) else "ways"
    count = f"{through} of {'the first ' * has_more}{len(new)} {noun} get{'s' * (through == 1)} through."
    if len(new) < len(branches):
        count = f"For a new flow, {count}"
    return replace(worst, summary=f"{worst.summary} {count}", branches=tuple(branches))
