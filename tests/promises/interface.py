"""Today's public interface, one line for each promise. At a release, its output becomes released.txt."""

import asyncio
import importlib
import inspect
import re
from enum import Enum
from operator import attrgetter
from pathlib import Path

import click
import msgspec.inspect as types
import yaml
from prometheus_client.parser import text_string_to_metric_families

from nodeagent.cli.main import nodeagent
from nodeagent.diagnosis.assess import assess
from nodeagent.fleet.report import FleetReport
from nodeagent.model.reasons import Reason
from nodeagent.model.report import EXIT_STATUS, Report
from nodeagent.model.snapshot import Snapshot
from nodeagent.render.metrics import MetricsPage
from tests.checks.test_reasons import CASES
from tests.made_up import NEW_SUBNET, made, report

ROOT = Path(__file__).parents[2]
PYTHON_PAGE = (ROOT / "docs/python.md").read_text()
_LABELS_WITH_FIXED_VALUES = ("probe", "process", "scope", "status")


def commands():
    for name in nodeagent.list_commands(None):
        parameters = nodeagent.get_command(None, name).params
        yield f"{name} needs [{', '.join(one.human_readable_name for one in parameters if one.required)}]"
        for option in (one for one in parameters if isinstance(one, click.Option)):
            traits = [*option.opts, f"${option.envvar}", *getattr(option.type, "choices", ())]
            if option.multiple:
                traits.append("repeatable")
            if isinstance(option.default, str | int | tuple):
                traits.append(f"default {option.default}")
            yield from (f"{name} {max(option.opts, key=len)}: {trait}" for trait in traits)
    yield from (f"exit status {number} is {status}" for status, number in EXIT_STATUS.items())


def json_fields():
    for name, root in {"report": Report, "fleet": FleetReport, "snapshot": Snapshot}.items():
        yield from _fields(name, types.type_info(root))
    for steps, _ in CASES.values():
        finding = report(*steps).findings[0]
        yield from (f"evidence of {finding.reason}: {key}" for key in finding.evidence)


def _fields(path, kind, within=()):
    match kind:
        case types.StructType(cls=cls) if cls in within:  # a trace holds traces
            pass
        case types.StructType(cls=cls, fields=fields):
            for field in fields:
                yield from _fields(f"{path}.{field.encode_name}", field.type, (*within, cls))
        case types.UnionType(types=members):
            for member in members:
                yield from _fields(path, member, within)
        case types.CollectionType(item_type=inner) | types.DictType(value_type=inner):
            yield from _fields(f"{path}[]", inner, within)
        case types.LiteralType(values=values):
            yield from (f"{path}: {value!r}" for value in values)
        case types.NoneType():
            pass
        case _:
            yield f"{path}: {type(kind).__name__.removesuffix('Type').lower()}"


def reasons():
    return map(str, Reason)


def checks():
    return (check.name for check in report().checks)


def metrics():
    async def scrape():
        return MetricsPage().render(assess(made(NEW_SUBNET)), "")[0].decode()

    for family in text_string_to_metric_families(asyncio.run(scrape())):
        for name, labels, *_ in family.samples:
            yield f"{name}{{{','.join(sorted(labels))}}}: {family.type}"
            yield from (f"{name}: {label}={labels[label]}" for label in _LABELS_WITH_FIXED_VALUES if label in labels)


def alerts():
    for group in yaml.safe_load((ROOT / "monitoring/alerts.yaml").read_text())["groups"]:
        for rule in group["rules"]:
            yield f"{rule['alert']}: {rule['labels']['severity']}" if "alert" in rule else rule["record"]


def python_names(page=PYTHON_PAGE):
    """What the tables of the page list, and nothing else. A row with no module has that of the row above."""
    module = None
    for named, cell in re.findall(r"^\| (?:`(nodeagent[\w.]+)` )?\| (`[^|]+) \|", page, re.MULTILINE):
        module = named or module
        for name, shown in re.findall(r"`([\w.]+)(\(.*?\))?`", cell):
            value = attrgetter(name)(importlib.import_module(module))
            yield f"{module}.{name}"
            if "." not in name:
                yield from _uses(f"{module}.{name}", value, shown)


def _uses(name, value, shown):
    """Where the page has `shown` a function's parameters, it promises only those."""
    if inspect.isclass(value) and issubclass(value, Enum | Exception):
        return
    yield from (f"{name}.{field}" for field in getattr(value, "__struct_fields__", ()))
    if inspect.isclass(value) or inspect.isfunction(value):
        parameters = inspect.signature(value).parameters.values()
        yield f"{name} needs [{', '.join(one.name for one in parameters if one.default is one.empty)}]"
        for place, one in enumerate(parameters, 1):
            if not shown or one.name in re.findall(r"\w+", shown):
                how = "by name" if one.kind is one.KEYWORD_ONLY else f"in place {place}"
                yield f"{name} takes {one.name} {how}"


KINDS = {kind.__name__: kind for kind in (commands, json_fields, reasons, checks, metrics, alerts, python_names)}

if __name__ == "__main__":
    print(*dict.fromkeys(f"{kind} {line}" for kind, lines in KINDS.items() for line in lines()), sep="\n")
