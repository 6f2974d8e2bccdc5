"""Writing an archive's files."""

import re
from pathlib import Path

import yaml

from lab.container_log import ContainerLog
from lab.control_plane.api import Object
from lab.host import Host
from lab.waiting import wait_until


def write(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def write_object(path: Path, item: Object) -> None:
    write(path, "---\n" + yaml.safe_dump(item, width=10_000))


def write_list(path: Path, kind: str, items: list[Object]) -> None:
    typed = [{"apiVersion": "v1", "kind": kind, **item} for item in items]
    write_object(path, {"apiVersion": "v1", "items": typed, "kind": f"{kind}List", "metadata": {}})


def database(host: Host, name: str) -> bytes:
    return host.path(f"/var/lib/openvswitch/{name}.db").read_bytes()


def ovs_log(host: Host, path: str) -> str:
    """A real log is never empty, as the lab's is between tests: each rotation makes the daemon write a line."""
    if not host.path(path).stat().st_size:
        host.path(path).unlink()
        host.run("ovs-appctl", "--timeout=60", "-t", Path(path).stem, "vlog/reopen")
        wait_until(lambda: "opened log file" in host.path(path).read_text(), f"a line in {path}")
    return host.path(path).read_text()


def with_timestamps(log: ContainerLog) -> str:
    """As `oc logs --timestamps` and `crictl logs -t` print it."""
    return re.sub(r"(?m)^(\S+)\+00:00 stderr F ", r"\1Z ", log.path.read_text())
