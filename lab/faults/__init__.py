"""Named faults, shared by the tests, the demo and the benchmarks: `with inject(node, "flow-loop"):`."""

import importlib
import pkgutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from lab.errors import LabError
from lab.faults.fault import Fault
from lab.node import Node
from lab.node.pod import Pod

INCIDENTS = ("node-recreated", "flow-loop", "annotation-lost", "etcd-restore", "etcd-endpoints-recreated")


def _discover() -> dict[str, Fault]:
    """Gather the `FAULTS` of every module in this package."""
    faults: dict[str, Fault] = {}
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        own = getattr(importlib.import_module(module.name), "FAULTS", {})
        if taken := own.keys() & faults.keys():
            raise LabError(f"{module.name} uses a name that another fault has: {', '.join(taken)}.")
        faults |= own
    return faults


FAULTS = _discover()


@contextmanager
def inject(node: Node, name: str) -> Iterator[Pod | None]:
    """Break the node, and heal it on the way out. Healing the last fault waits until the node is healthy.

    Faults nest. Put one that stops a daemon innermost, since the others need that daemon.
    """
    if name not in FAULTS:
        raise LabError(f"No fault is named {name}.")
    fault = FAULTS[name]
    if not fault.fits(node.plan.options):
        needs = ", ".join(f"{option}={value}" for option, value in fault.needs.items())
        raise LabError(f"{name} needs a lab with {needs}.")
    if name in node.active_faults:
        raise LabError(f"{node.name} already has {name}.")
    with ExitStack() as undo:
        node.active_faults.append(name)
        undo.callback(node.active_faults.remove, name)
        yield fault.apply(node, undo)
    if not node.active_faults:
        node.wait_until_healthy()
