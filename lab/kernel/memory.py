"""The memory limits of the shipped pods. Only the guest has a memory controller that is the lab's to use."""

from functools import cache
from pathlib import Path
from typing import Literal

import yaml

from lab.kernel import IN_GUEST

Manifest = Literal["daemonset", "canary"]
_GROUPS = Path("/sys/fs/cgroup")


@cache
def shipped_limit(manifest: Manifest) -> int:
    text = (Path(__file__).parents[2] / f"daemonset/base/{manifest}.yaml").read_text()
    (daemonset,) = (one for one in yaml.safe_load_all(text) if one["kind"] == "DaemonSet")
    (container,) = daemonset["spec"]["template"]["spec"]["containers"]
    return int(container["resources"]["limits"]["memory"].removesuffix("Mi")) << 20


def confine(pid: int, manifest: Manifest) -> None:
    """The kernel kills the process if it passes its pod's limit, and the test that needed it then fails."""
    if IN_GUEST:
        group = _GROUPS / f"{manifest}-{pid}"
        group.mkdir(exist_ok=True)
        (group / "memory.max").write_text(str(shipped_limit(manifest)))
        (group / "cgroup.procs").write_text(str(pid))


def killed_for_memory() -> list[str]:
    return [events.parent.name for events in _GROUPS.glob("*/memory.events") if "oom_kill 0" not in events.read_text()]
