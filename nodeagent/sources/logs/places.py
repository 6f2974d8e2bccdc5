"""Where each program's log can be, on OpenShift and upstream."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from nodeagent.logs.writers import OVNKUBE
from nodeagent.model.facts import OVN_CONTROLLER, OVSDB_SERVER, VSWITCHD
from nodeagent.model.facts.ovnkube import OVNKUBE_NAMESPACES
from nodeagent.settings import Settings, under_root

POD_LOGS = "/var/log/pods"


class File(NamedTuple):
    root: Path
    path: str

    def __str__(self) -> str:
        return str(under_root(self.root, self.path))

    def current_file(self) -> Path | None:
        path = under_root(self.root, self.path)
        try:
            path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        return path

    def folders(self) -> list[Path]:
        """Those whose changes can make `current_file` give another answer."""
        return [under_root(self.root, PurePosixPath(self.path).parent)]


class Container(NamedTuple):
    root: Path
    pod: str
    names: tuple[str, ...]

    def __str__(self) -> str:
        return f"{under_root(self.root, POD_LOGS)}/*_{self.pod}-*/{self.names[0]}"

    def current_file(self) -> Path | None:
        """Each start of a container has a file of its own, and those of a pod that is gone can linger."""
        latest = []
        for folder in self._container_folders(self._pod_folders()):
            # Rotated files count, or the moment of a rotation would lead back to an earlier start.
            starts = [int(start) for name in _listing(folder) if (start := name.partition(".")[0]).isdecimal()]
            if starts:
                path = under_root(self.root, f"/{folder.relative_to(self.root)}/{max(starts)}.log")
                with suppress(FileNotFoundError):
                    latest.append((path.stat().st_mtime, path))
        return max(latest)[1] if latest else None

    def folders(self) -> list[Path]:
        pods = self._pod_folders()
        return [under_root(self.root, POD_LOGS), *pods, *self._container_folders(pods)]

    def _pod_folders(self) -> list[Path]:
        top = under_root(self.root, POD_LOGS)
        # Anyone may name a pod ovnkube-node in a namespace of their own.
        prefixes = tuple(f"{namespace}_{self.pod}-" for namespace in OVNKUBE_NAMESPACES)
        return [top / name for name in _listing(top) if name.startswith(prefixes)]

    def _container_folders(self, pods: list[Path]) -> list[Path]:
        return [pod / name for pod in pods for name in self.names]


Place = File | Container


def places(writer: str, settings: Settings) -> tuple[Place, ...]:
    """Best first. Only one is read at a time, so a line that is in two counts once."""
    root = settings.host_root
    if writer == OVN_CONTROLLER:
        files = (File(root, f"/var/log/{folder}/{writer}.log") for folder in ("ovn", "openvswitch"))
        return (Container(root, "ovnkube-node", (writer,)), *files)
    if writer == OVNKUBE:
        files = (File(root, f"/var/log/ovn-kubernetes/ovnkube{kind}.log") for kind in ("-controller-with-node", ""))
        microshift = Container(root, "ovnkube-master", ("ovnkube-master",))
        return (Container(root, "ovnkube-node", ("ovnkube-controller", "ovnkube-node")), microshift, *files)
    if writer in ("nb", "sb"):
        own_file = File(root, f"/var/log/ovn/ovsdb-server-{writer}.log")
        return Container(root, "ovnkube-node", (f"{writer}db", f"{writer}-ovsdb")), own_file
    usual = File(root, f"/var/log/openvswitch/{writer}.log"), Container(root, "ovs-node", ("ovs-daemons",))
    if settings.ovs_log is None:
        return usual
    given = settings.ovs_log.absolute()
    if writer == VSWITCHD:
        return (File(Path("/"), str(given)),)
    return (File(Path("/"), str(given.parent / f"{OVSDB_SERVER}.log")), *usual)


def last_start(current: Path) -> Path | None:
    """The log of the container's start before this one, which the kubelet keeps."""
    return current.with_stem(str(int(current.stem) - 1)) if current.stem.isdecimal() and int(current.stem) else None


def earlier_files(current: Path) -> Iterator[Path]:
    """What rotation and a container's earlier starts have left beside a log, newest first."""
    stem = "" if current.stem.isdecimal() else current.name
    found = []
    with suppress(OSError):
        for name in _listing(current.parent):
            if name != current.name and name.startswith(stem) and not name.endswith(".tmp"):
                found.append(((current.parent / name).stat().st_mtime, current.parent / name))
    return (path for _, path in sorted(found, reverse=True))


def _listing(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
