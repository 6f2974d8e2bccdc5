"""A made-up node for every fault that the tests of the checks and of the logs know.

A new reason needs nothing here, if a test in tests/checks/ has its steps (those of tests/made_up.py) in a table
named `CASES`, or among the values of its `parametrize`.
"""

from collections import defaultdict
from contextlib import suppress
from functools import cache
from importlib import import_module
from inspect import isfunction, signature
from pathlib import Path

from msgspec.structs import replace

from nodeagent.diagnosis.assess import assess
from tests.diagnosis import test_memory
from tests.logs.messages import HARMFUL
from tests.logs.test_verdicts import ONLY_LOGS, said
from tests.made_up import made


def _is_step(member):
    return isfunction(member) and list(signature(member).parameters) == ["snapshot"]


def _lists_of_steps(entry, name):
    if _is_step(entry):
        yield name, [entry]
    elif isinstance(entry, list | tuple) and all(map(callable, entry)) and any(map(_is_step, entry)):
        yield name, entry
    elif isinstance(entry, list | tuple | dict):
        for key, member in entry.items() if isinstance(entry, dict) else enumerate(entry):
            yield from _lists_of_steps(member, f"{name}[{key}]")


def _assessments():
    for path in sorted(Path(__file__).parents[1].glob("checks/test_*.py")):
        for name, member in vars(import_module(f"tests.checks.{path.stem}")).items():
            table = member if name == "CASES" else [mark.args for mark in getattr(member, "pytestmark", ())]
            for case, steps in _lists_of_steps(table, f"{path.stem}.{name}"):
                # A step that stands alone in a table may need others, which only its test knows.
                with suppress(AttributeError, TypeError):
                    yield case, assess(made(*steps))
    for name, (looks, _) in test_memory.CASES.items():
        yield name, test_memory.after(*looks)
    for kind in HARMFUL:
        yield kind, assess(made(ONLY_LOGS, said(kind)))


@cache
def standing_faults():
    """By name, each snapshot with the memory of what was found in it. Of those that stand alike, the first two."""
    alike = defaultdict(list)
    for name, assessment in _assessments():
        if standing := assessment.memory.standing:
            kind = frozenset((reason, one.severity, one.checks, one.rests_on) for reason, one in standing.items())
            alike[kind].append((name, replace(assessment.snapshot, memory=assessment.memory)))
    return dict(fault for faults in alike.values() for fault in faults[:2])
