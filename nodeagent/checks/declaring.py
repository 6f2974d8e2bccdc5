"""`@check`, which makes a function one of the report's checks."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto

from nodeagent.model.reasons import Reason
from nodeagent.model.report import Outcome
from nodeagent.model.snapshot import Snapshot

Judge = Callable[[Snapshot], Outcome]


class Layer(IntEnum):
    """The order of the checks in a report."""

    OVS = auto()
    GATEWAY = auto()
    OVN = auto()
    OVN_LOGS = auto()
    NODE = auto()
    MANAGEMENT_PORT = auto()
    ROUTES = auto()
    HOST = auto()
    PROBES = auto()
    NEW_PODS = auto()
    RUNNING_PODS = auto()
    CONTROL_PLANE = auto()


@dataclass(frozen=True)
class Check:
    judge: Judge
    layer: Layer
    finds: tuple[Reason, ...]
    essential: bool
    tries: str | None

    def __call__(self, snapshot: Snapshot) -> Outcome:
        return self.judge(snapshot)

    @property
    def name(self) -> str:
        return self.judge.__name__

    @property
    def description(self) -> str:
        """The first paragraph of the function's docstring."""
        return " ".join((self.judge.__doc__ or "").partition("\n\n")[0].split())


def check(layer: Layer, *finds: Reason, essential: bool = False, tries: str | None = None) -> Callable[[Judge], Check]:
    """The function's name is the check's public name, and its docstring says in the manual what it examines.

    `essential`: while it is unknown, so is the node. `tries`: the traffic that it proves, which the verdict line
    lists as not tried when the check could not run.
    """
    return lambda judge: Check(judge, layer, finds, essential, tries)
