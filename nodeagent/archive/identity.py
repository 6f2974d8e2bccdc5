"""What a must-gather or a sosreport says of itself: when it was collected, and whose logs it has."""

import re
from collections.abc import Collection

from nodeagent.archive.layouts import MUST_GATHER_TIMES, SOSREPORT_TIMES, collection_times
from nodeagent.archive.obfuscation import has_stand_in

LINKS = "sos_commands/networking/ip_-d_address"
HOSTNAME = "sos_commands/(?:host|general)/hostname"
_POD = r"namespaces/([^/]+)/pods/([^/]+)/\2\.yaml"
ABOUT_ITSELF = re.compile("|".join((_POD, MUST_GATHER_TIMES, *SOSREPORT_TIMES, HOSTNAME, LINKS)))

_NODE_NAME = re.compile(r"^ {2,4}nodeName: [\"']?([\w.-]{1,253})", re.MULTILINE)
_RESTARTS = re.compile(r"name: ([\w-]{1,63})\n +ready: \w+\n(?:.*\n){0,12}? +restartCount: (\d{1,9})")
_POD_ADDRESSES = re.compile(r"^ {2,4}(?:hostIP|k8s\.ovn\.org/pod-networks): .*", re.MULTILINE)


class Archive:
    def __init__(self) -> None:
        self.times: list[float] = []  # of its collection, earliest first
        self.is_obfuscated = False
        self.host = ""  # of a sosreport
        self.nodes_of_pods: dict[tuple[str, str], str] = {}
        self.restarts: dict[tuple[str, str, str], int] = {}  # by namespace, pod and container

    def read(self, name: str, text: str) -> None:
        """One of the files in ABOUT_ITSELF."""
        if pod := re.fullmatch(_POD, name):
            # A YAML parser would take longer over every pod than all the logs take.
            self.is_obfuscated |= any(map(has_stand_in, _POD_ADDRESSES.findall(text)))
            if node := _NODE_NAME.search(text):
                self.nodes_of_pods[pod[1], pod[2]] = node[1]
            self.restarts |= {(pod[1], pod[2], each): int(n) for each, n in _RESTARTS.findall(text) if n != "0"}
        elif name == LINKS:
            self.is_obfuscated |= has_stand_in(text)
        elif re.fullmatch(HOSTNAME, name):
            self.host = text.strip().lower()[:253]
        else:
            self.times = sorted(self.times + collection_times(text))

    def node_of(self, namespace: str, pod: str, host: str) -> str:
        """Of a pod's log, or of a host's lines in a journal."""
        return self.host or self.nodes_of_pods.get((namespace, pod), host)


def as_text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def matching_name(host: str, names: Collection[str]) -> str | None:
    """A host and its Node often differ in case, or in whether they have the domain."""
    if host in names:
        return host
    dotted = f"{host.lower()}."
    alike = [name for name in names if dotted.startswith(own := f"{name.lower()}.") or own.startswith(dotted)]
    return host.lower() if host.lower() in alike else alike[0] if len(alike) == 1 else None
