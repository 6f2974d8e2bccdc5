"""Fills a runbook's commands with one node's values."""

import re
import shlex
from collections.abc import Mapping

from nodeagent.model.report import NextStep
from nodeagent.model.text import CLIPPED, printable
from nodeagent.runbooks.runbook import Platform, Runbook, Step

_PLATFORM_VALUES: dict[Platform, dict[str, str]] = {
    "openshift": {"kubectl": "oc", "ovn_namespace": "openshift-ovn-kubernetes"},
    "upstream": {"kubectl": "kubectl", "ovn_namespace": "ovn-kubernetes"},
}
_PLACEHOLDER = re.compile(r"(?<!%)\{([a-z_]+)\}")  # %{...} is curl's own


def next_steps(runbook: Runbook, platform: Platform, values: Mapping[str, object]) -> tuple[NextStep, ...]:
    return tuple(
        NextStep(step.text, fill_command(step, platform, values), step.where, step.disruptive)
        for step in (*runbook.confirm, *runbook.remedy)
        if step.only in (None, platform)
    )


def fill_command(step: Step, platform: Platform, values: Mapping[str, object]) -> str | None:
    """A value that is not known, or not whole, shows as its name in capitals, for the reader to replace."""
    known = {**values, **_PLATFORM_VALUES[platform]}

    def fill(placeholder: re.Match[str]) -> str:
        value = printable(str(known.get(placeholder[1], "")))
        # Quoting keeps a value from the shell, but not from being read as an option.
        is_usable = value and not value.startswith("-") and not value.endswith(CLIPPED)
        return shlex.quote(value) if is_usable else placeholder[1].upper()

    return _PLACEHOLDER.sub(fill, step.command) if step.command else None
