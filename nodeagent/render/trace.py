"""A trace, for people and for programs."""

from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from nodeagent.model.facts import Trace
from nodeagent.render.json import render_json
from nodeagent.trace.branches import outcome

TRACE_SCHEMA = 1


def render_trace(trace: Trace) -> str:
    lines = [f"{trace.verdict.upper()}: {trace.summary}"]
    lines += [f"{number:>4}. {step}" for number, step in enumerate(trace.steps, start=1)]
    if trace.branches:
        lines.append("Each way:")
        lines += [f"  {each.verdict.upper()}: {_way(each)}" for each in trace.branches]
    elif trace.has_more_branches:
        lines.append("Only this way was followed. There may be other backends.")
    lines += trace.notes
    for step in trace.next_steps:
        lines += [f"{step.text} [on the node{', DISRUPTIVE' * step.disruptive}]", f"    {step.command}"]
    if trace.unseen:
        lines.append(trace.unseen)
    if trace.far_command:
        lines.append(f"Go on there with: {trace.far_command}")
    return "".join(f"{line}\n" for line in lines)


def _way(branch: Trace) -> str:
    words = outcome(branch)
    return words if branch.backend in words else f"for the backend {branch.backend}, it {words}"


def render_trace_json(trace: Trace) -> bytes:
    return render_json({"schema": TRACE_SCHEMA, **_with_every_key(trace)})


def _with_every_key(value: Any) -> Any:
    """A snapshot leaves out those that have their default."""
    if isinstance(value, Struct):
        return {name: _with_every_key(part) for name, part in asdict(value).items()}
    return list(map(_with_every_key, value)) if isinstance(value, tuple) else value
