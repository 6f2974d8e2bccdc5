"""Runbooks as Markdown, which reads well enough in a terminal too."""

import textwrap
from collections.abc import Iterable

from nodeagent.model.reasons import Reason
from nodeagent.runbooks import RUNBOOKS
from nodeagent.runbooks.runbook import Step
from nodeagent.runbooks.steps import fill_command

WIDTH = 100
_ASK_THE_AGENT = (
    "`nodeagent diagnose --node NODE` gives the evidence, and these steps with the node's values. Without the API, run "
    "`ssh core@NODE curl -s localhost:9068/diagnose`, or use the node's console."
)
_PLATFORM_NAMES = {"openshift": "OpenShift", "upstream": "upstream"}


def render_runbook(reason: Reason) -> str:
    runbook = RUNBOOKS[reason]
    sections = {
        "Meaning": textwrap.fill(runbook.meaning, WIDTH),
        "Impact": textwrap.fill(runbook.impact, WIDTH),
        "Diagnosis": f"{textwrap.fill(_ASK_THE_AGENT, WIDTH)}\n\n{_steps(runbook.confirm)}".rstrip(),
        "Mitigation": _steps(runbook.remedy),
    }
    body = "\n\n".join(f"## {heading}\n\n{text}" for heading, text in sections.items())
    return f"# {reason}\n\nScope: {runbook.scope}\n\n{body}\n"


def _steps(steps: Iterable[Step]) -> str:
    blocks = []
    for step in steps:
        notes = [
            *([_PLATFORM_NAMES[step.only]] if step.only else []),
            *([f"on the {step.where}"] if step.command else []),
            *(["disruptive"] if step.disruptive else []),
        ]
        text = f"{step.text} ({', '.join(notes)})" if notes else step.text
        blocks.append(textwrap.fill(text, WIDTH, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False))
        if command := fill_command(step, step.only or "openshift", {}):
            blocks.append(f"      {command}")
    return "\n\n".join(blocks)


def render_reason_list() -> str:
    width = max(map(len, Reason))
    first_sentences = {reason: RUNBOOKS[reason].meaning.partition(". ")[0].removesuffix(".") for reason in Reason}
    return "".join(f"{reason:{width}}  {sentence}.\n" for reason, sentence in first_sentences.items())
