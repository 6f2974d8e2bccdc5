"""What the archives among the input tell of their logs: when they were collected, and which node ran each pod."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import IO

from nodeagent.archive.layouts import MUST_GATHER_TIMES, SOSREPORT, SOSREPORT_TIMES, collection_times, locate
from nodeagent.archive.obfuscation import Marks, has_stand_in
from nodeagent.saved_logs.places import Place, pod_described_in

_LARGEST_POD = 2 << 20
# Any folder can hold a var/log or a `timestamp`. These are there only if a collector made it.
_SIGNS = ("cluster-scoped-resources/", "host_service_logs/", "gather.logs", "sos_commands/")
_NODE_OBJECT = re.compile(r"cluster-scoped-resources/core/nodes/([^/]+)\.yaml")
_NODE_NAME = re.compile(r"^ {2,4}nodeName: [\"']?([\w.-]{1,253})", re.MULTILINE)
_RESTARTS = re.compile(r"name: ([\w-]{1,63})\n +ready: \w+\n(?:.*\n){0,12}? +restartCount: (\d{1,9})")
_POD_ADDRESSES = re.compile(r"^ {2,4}(?:hostIP|k8s\.ovn\.org/pod-networks): .*", re.MULTILINE)
_LINKS = "sos_commands/networking/ip_-d_address"
_HOSTNAMES = ("sos_commands/host/hostname", "sos_commands/general/hostname")
_SOS_FOLDER = re.compile(r"sosreport-([^/]+?)(?:-\d{4,12})?-\d{4}-?\d\d-?\d\d[^/]*$")


@dataclass
class Archive:
    kind: str = ""
    is_recognised: bool = False
    is_obfuscated: bool = False
    times: list[float] = field(default_factory=list)  # of its collection, earliest first
    host: str = ""
    nodes: set[str] = field(default_factory=set)
    nodes_of_pods: dict[tuple[str, str], str] = field(default_factory=dict)
    restarts: dict[tuple[str, str, str], int] = field(default_factory=dict)

    def restarts_of(self, place: Place) -> int:
        return self.restarts.get((place.namespace, place.pod, place.container), place.run or 0)


class Archives:
    def __init__(self) -> None:
        self.by_root: dict[str, Archive] = defaultdict(Archive)
        self._marks = Marks()

    def notice(self, path: str) -> None:
        self._marks.notice(f"/{path}")
        if (location := locate(f"/{path}")) is None:
            return
        archive = self.by_root[location.root]
        if location.name.startswith(_SIGNS) or (location.name.startswith("namespaces/") and not archive.kind):
            archive.kind = location.kind
        archive.is_recognised |= location.name.startswith(_SIGNS)
        if node := _NODE_OBJECT.fullmatch(location.name):
            archive.nodes.add(node[1])

    def take(self, path: str, content: IO[bytes]) -> bool:
        """Read the file if it is about the archive, and say whether it was."""
        location = locate(f"/{path}")
        if location is None:
            return False
        archive = self.by_root[location.root]
        if location.name in (MUST_GATHER_TIMES, *SOSREPORT_TIMES):
            archive.times = sorted(archive.times + collection_times(_text(content)))
        elif location.name in _HOSTNAMES:
            archive.host = _text(content).strip()[:253]
        elif location.name == _LINKS:
            archive.is_obfuscated |= has_stand_in(_text(content))
        elif pod := pod_described_in(path):
            # A YAML parser would take longer over these than all the logs take.
            text = _text(content)
            archive.is_obfuscated |= any(map(has_stand_in, _POD_ADDRESSES.findall(text)))
            if node := _NODE_NAME.search(text):
                archive.nodes_of_pods[pod] = node[1]
            archive.restarts |= {(*pod, name): int(count) for name, count in _RESTARTS.findall(text) if count != "0"}
        else:
            return False
        return True

    def settle(self) -> None:
        """Once every file has been seen."""
        for root, archive in self.by_root.items():
            archive.is_recognised |= bool(archive.kind and archive.times)
            archive.is_obfuscated |= self._marks.cover(root)
            if archive.kind == SOSREPORT and not archive.host and (named := _SOS_FOLDER.search(root)):
                archive.host = named[1]
            archive.nodes |= {*archive.nodes_of_pods.values(), archive.host} - {""}

    def around(self, path: str) -> Archive | None:
        """The innermost, where one archive holds another."""
        folder = f"/{path}"
        while "/" in folder:
            folder = folder.rpartition("/")[0]
            if (archive := self.by_root.get(folder)) and archive.kind:
                return archive
        return None


def _text(content: IO[bytes]) -> str:
    return content.read(_LARGEST_POD).decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
