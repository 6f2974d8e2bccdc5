"""Fills a runbook's commands with one node's values."""

import re
import shlex
from collections.abc import Mapping

from nodeagent.model.report import NextStep
from nodeagent.model.text import CLIPPED, printable
from nodeagent.model.topology import TRACE_TTL
from nodeagent.runbooks.old_addresses import (
    AWAIT_CURRENT_NODE,
    DELETE_OLD_PODS,
    HARDER_WITH_NETWORKS,
    LIST_OLD_PODS,
    OLD_PODS_STEPS,
)
from nodeagent.runbooks.programs import as_it_runs
from nodeagent.runbooks.runbook import RESTART_CONTROLLER, RESTART_OVNKUBE, Platform, Runbook, Step

_PLATFORM_VALUES: dict[Platform, dict[str, str]] = {
    "openshift": {"kubectl": "oc", "ovn_namespace": "openshift-ovn-kubernetes", "multus_namespace": "openshift-multus"},
    "upstream": {"kubectl": "kubectl", "ovn_namespace": "ovn-kubernetes", "multus_namespace": "kube-system"},
}
_PLACEHOLDER = re.compile(r"(?<!%)\{([a-z_]+)\}")  # %{...} is curl's own
_LONG_TTL = re.compile(r"(?<=\bnw_ttl=)\d{2,3}")  # a logged packet is quoted only to be traced
_OWN_COMMAND = re.compile(r"^nodeagent (?:audit|diagnose|fleet|gather|history|trace)\b")
_USUAL_VALUES = {"ovnkube_app": "ovnkube-node", "controller_app": "ovnkube-node"}


def next_steps(runbook: Runbook, platform: Platform, values: Mapping[str, object]) -> tuple[NextStep, ...]:
    steps = [step for step in (*runbook.confirm, *runbook.remedy) if step.only in (None, platform)]
    steps = [step for step in steps if step.needs is None or step.needs in values]
    if values.get("has_lost_api"):
        steps = [step._replace(command=step.without_api, where="node") if step.without_api else step for step in steps]
    if values.get("subnet_in_doubt"):
        steps = [AWAIT_CURRENT_NODE if step == DELETE_OLD_PODS else step for step in _old_pods_first(steps)]
        steps = _without_old_pods(steps)
    elif "old_router" in values:
        steps = _old_pods_first(steps) if values["old_router"] else _without_old_pods(steps)
    if values.get("has_user_defined_networks") and DELETE_OLD_PODS in steps:
        steps.insert(steps.index(DELETE_OLD_PODS), HARDER_WITH_NETWORKS)
    return tuple(
        NextStep(step.text, fill_command(step, platform, values), step.where, step.disruptive) for step in steps
    )


def _old_pods_first(steps: list[Step]) -> list[Step]:
    """Whatever the finding, a restart of ovnkube starts a crash loop while pods hold old addresses."""
    restarts = [index for index, step in enumerate(steps) if step.command in (RESTART_OVNKUBE, RESTART_CONTROLLER)]
    if not restarts or DELETE_OLD_PODS in steps:
        return steps
    return [*steps[: restarts[0]], *OLD_PODS_STEPS, *steps[restarts[0] :]]


def _without_old_pods(steps: list[Step]) -> list[Step]:
    return [step for step in steps if step.command not in (LIST_OLD_PODS.command, DELETE_OLD_PODS.command)]


def fill_command(step: Step, platform: Platform, values: Mapping[str, object]) -> str | None:
    """A value that is not known, or not whole, shows as its name in capitals, for the reader to replace."""
    known = {**_USUAL_VALUES, **values, **_PLATFORM_VALUES[platform]}
    known["flow"] = _LONG_TTL.sub(str(TRACE_TTL), str(known.get("flow", "")))

    def fill(placeholder: re.Match[str]) -> str:
        value = printable(str(known.get(placeholder[1], "")))
        # Quoting keeps a value from the shell, but not from being read as an option.
        is_usable = value and not value.startswith("-") and not value.endswith(CLIPPED)
        return shlex.quote(value) if is_usable else placeholder[1].upper()

    if step.command is None:
        return None
    command = as_it_runs(step.command, platform)
    if step.where == "cluster" and "agents_namespace" in known:
        command = _OWN_COMMAND.sub(r"\g<0> -n {agents_namespace}", command)
    return _PLACEHOLDER.sub(fill, command)
