"""How options are declared and read."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

from nodeagent.model.addresses import split_host_port
from nodeagent.model.report import EXIT_STATUS, Status

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

F = TypeVar("F", bound=Callable[..., Any])

_UNITS = {
    "ms": 0.001,
    "s|secs?|seconds?": 1,
    "m|mins?|minutes?": 60,
    "h|hrs?|hours?": 3600,
    "d|days?": 86400,
    "w|weeks?": 604800,
}
_AMOUNT = rf"([0-9]{{1,9}}(?:\.[0-9]{{1,9}})?) ?({'|'.join(_UNITS)})(?![a-z]),? ?"
_CENTURY = 100 * 365 * 86400
SHORTEST, LONGEST = 0.01, 7 * 24 * 3600


def option(name: str, *aliases: str, **attributes: Any) -> Callable[[F], F]:
    """A click option that is also an environment variable. An empty variable counts as unset."""
    variable = "NODEAGENT_" + re.sub("[-.]", "_", name.removeprefix("--")).upper()
    return click.option(name, *aliases, envvar=variable, show_default=True, **attributes)


def read_duration(text: str) -> tuple[float, float] | None:
    """The seconds in `1h30m` or `2 hours, 5 minutes`, and those in its finest unit."""
    if not re.fullmatch(f"(?:{_AMOUNT}){{1,6}}", text):
        return None
    parts = [
        (float(number), next(seconds for names, seconds in _UNITS.items() if re.fullmatch(names, unit)))
        for number, unit in re.findall(_AMOUNT, text)
    ]
    return min(sum(number * unit for number, unit in parts), _CENTURY), min(unit for _, unit in parts)


class _Duration(click.ParamType[float]):
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = str(value).strip()
        if not (length := read_duration(text)):
            self.fail(f"{text!r} is not a duration such as 500ms, 5s or 10m", param, ctx)
        if not SHORTEST <= length[0] <= LONGEST:
            self.fail(f"{text} is not between 10ms and 168h", param, ctx)
        return length[0]


class _Address(click.ParamType[str]):
    name = "host:port"

    def split_envvar_value(self, rv: str) -> Sequence[str]:
        return rv.replace(",", " ").split()

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return str(value).strip()


class _Target(_Address):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        text = super().convert(value, param, ctx)
        try:
            host, _ = split_host_port(text)
        except ValueError as error:
            self.fail(str(error), param, ctx)
        if not re.fullmatch(r"[\w.:-]{1,253}", host, re.ASCII):
            self.fail(f"{text!r} is not HOST:PORT", param, ctx)
        return text


class _Node(click.ParamType[str]):
    name = "name"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        """`oc get nodes -o name` writes node/NAME."""
        text = re.sub("^nodes?/", "", str(value).strip().lower())
        if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{0,252}", text):
            self.fail(f"{str(value)[:80]!r} is not a node's name", param, ctx)
        return text

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        from nodeagent.cli.cluster_options import node_names

        return [CompletionItem(name) for name in node_names(dict(ctx.params)) if name.startswith(incomplete)]


DURATION = _Duration()
NODE = _Node()
LISTEN_ADDRESS = _Address()
TARGET = _Target()
OUTPUT = option("--output", "-o", type=click.Choice(["text", "json"]), default="text", help="The answer's form.")
SELECTOR = option("--selector", "-l", metavar="LABELS", help="Only the nodes with these labels.")
STRICT = option("--strict", is_flag=True, help="Exit 3 if anything was not tried: the gate before an uncordon.")


def exit_status(status: Status, *, incomplete: bool) -> int:
    """What was not tried could be worse than a warning, but cannot make a critical fault less certain."""
    return EXIT_STATUS["unknown" if incomplete and status != "critical" else status]


def examples(*lines: str) -> str:
    """A command's epilog. click leaves a paragraph that starts so unwrapped."""
    return "\b\nExamples:\n" + "\n".join(f"  nodeagent {line}" for line in lines)
