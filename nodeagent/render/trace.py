"""A trace, for people and for programs."""

from msgspec.structs import asdict

from nodeagent.model.facts import Trace
from nodeagent.render.json import render_json

TRACE_SCHEMA = 1


def render_trace(trace: Trace) -> str:
    lines = [f"{trace.verdict.upper()}: {trace.summary}"]
    lines += [f"{number:>4}. {step}" for number, step in enumerate(trace.steps, start=1)]
    if trace.unseen:
        lines.append(trace.unseen)
    if trace.far_command:
        lines.append(f"Go on there with: {trace.far_command}")
    return "".join(f"{line}\n" for line in lines)


def render_trace_json(trace: Trace) -> bytes:
    """With every key, which a snapshot leaves out where it has its default."""
    parts = {"flow": trace.flow and asdict(trace.flow), "policy": trace.policy and asdict(trace.policy)}
    return render_json({"schema": TRACE_SCHEMA, **asdict(trace), **parts})
