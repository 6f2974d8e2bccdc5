"""The output of `oc get pods` and `oc describe`, as people paste it."""

import re
from collections.abc import Iterator
from math import inf

from nodeagent.logs import writers
from nodeagent.logs.entries import Found, Harm, Recovery
from nodeagent.logs.ovnkube_errors import NAME
from nodeagent.model.facts import OVN_CONTROLLER, VSWITCHD
from nodeagent.model.reasons import Reason as R

_REASONS = {
    writers.OVNKUBE: R.OVNKubeDown,
    writers.NORTHD: R.OVNNorthdDown,
    writers.OVN_DATABASE: R.OVNDatabaseDown,
    writers.MULTUS: R.MultusDown,
    writers.IPSEC: R.IPsecFailing,
    OVN_CONTROLLER: R.OVNControllerDown,
    VSWITCHD: R.OVSDown,
}
_FAILING = {
    writer: Harm(f"{writer}-pod-failing", reason, "", "", "Pod {pod} {state}", "critical", "pod", quiet=inf)
    for writer, reason in _REASONS.items()
}
_UNREADY = {
    writer: harm._replace(kind=f"{writer}-pod-unready", severity="warning") for writer, harm in _FAILING.items()
}
# The kubelet says so every few seconds, for as long as it waits to start the container again.
_BACKING_OFF = {
    writer: harm._replace(kind=f"{writer}-backing-off", quiet=300.0, writers=(writers.KUBELET,))
    for writer, harm in _FAILING.items()
}
BY_KIND = {harm.kind: harm for table in (_FAILING, _UNREADY, _BACKING_OFF) for harm in table.values()}
_RUNS = Recovery("", "", tuple(harm.kind for table in (_FAILING, _UNREADY) for harm in table.values()), subject="pod")

_PODS = {"ovnkube-": writers.OVNKUBE, "multus-": writers.MULTUS, "ovs-node-": VSWITCHD, "ovn-ipsec-": writers.IPSEC}
_ROW = re.compile(
    rf"^[ \t>]{{0,64}}(?:(?P<namespace>{NAME})[ \t]+)?(?:pod/)?"
    r"(?P<pod>(?:ovnkube-(?:node|master|db|control-plane)[a-z0-9-]{0,60}"
    r"|(?:multus|ovs-node|ovn-ipsec(?:-host|-containerized)?)-[a-z0-9]{5}))[ \t]+"
    r"(?P<ready>\d{1,2})/(?P<all>\d{1,2})[ \t]+(?P<status>[\w:/]{1,60})[ \t]+(?P<restarts>\d{1,9})(?: \(\w{1,9} ago\))?"
    rf"[ \t]+(?P<age>\w{{1,9}})(?:[ \t]+(?:[\da-f.:]{{3,45}}|<none>)[ \t]+(?P<node>{NAME}))?",
    re.MULTILINE,
)
_FAILED = re.compile(r"BackOff|Err|OOMKilled|ContainerCannotRun|Evicted")
_YOUNG = re.compile(r"\d{1,3}s|\dm(?:\d\d?s)?")
_BACK_OFF = re.compile(
    rf"back-off (?P<delay>\w{{1,9}}) restarting failed container=(?P<container>{NAME}) "
    rf"pod=(?P<pod>{NAME})_(?P<namespace>{NAME})"
)
# A container that fails once or twice as the node boots is started again after 10 s, then 20 s.
_FIRST_DELAYS = ("10s", "20s")
_FIELD = re.compile(
    r"^[ \t>]{0,64}(?:(?P<key>Name|Namespace|Node|Status|State|Last State|Reason|Message|Exit Code|Ready|Events"
    rf"|Restart Count):[ \t]*(?P<value>.*)|(?P<container>{NAME}):[ \t]*$"
    r"|Ready {2,40}(?P<node_ready>True|False|Unknown) |(?P<prompt>\S{0,100}[$#] (?:oc|kubectl|journalctl|crictl) ))",
    re.MULTILINE,
)
_EVENT = re.compile(r"[ \t>]{0,64}(?:Warning|Normal) ")
_DESCRIPTION = re.compile(r"(?:Name|State): {2,40}\S")
BACK_OFF_MARK = "restarting failed container="


def sought_in(lines: str, description: "Description") -> Iterator[re.Pattern[str]]:
    """Patterns that start at every line are slow, so they are tried only where there is a sign of them."""
    if any(mark in lines for mark in _PODS):
        yield _ROW
    if description.has_begun or _DESCRIPTION.search(lines):
        yield _FIELD


def row(line: str) -> Found | None:
    """Of one of the network's pods. Why another pod does not run, a list cannot tell."""
    pod = _ROW.match(line)
    if pod is None or (writer := _writer_of(pod["pod"])) is None:
        return None
    fields = {name: pod[name] for name in ("namespace", "pod", "node", "restarts") if pod[name]}
    ready = f"with {pod['ready']} of {pod['all']} containers ready"
    if _FAILED.search(pod["status"]):
        return _FAILING[writer], fields | {"state": f"is in {pod['status']}, {ready}"}
    is_starting = _YOUNG.fullmatch(pod["age"]) and int(pod["restarts"]) < 3
    if pod["ready"] == pod["all"] or is_starting or pod["status"] in ("Terminating", "Completed"):
        return _RUNS, fields
    return _UNREADY[writer], fields | {"state": f"is {pod['status']} after {pod['age']}, {ready}"}


def _writer_of(pod: str) -> str | None:
    return next((writer for start, writer in _PODS.items() if pod.startswith(start)), None)


def back_off(line: str) -> Found | None:
    waiting = _BACK_OFF.search(line)
    harm = _BACKING_OFF.get(writers.of_container(waiting["container"]) or VSWITCHD) if waiting else None
    if waiting is None or harm is None or waiting["delay"] in _FIRST_DELAYS:
        return None
    fields = {name: waiting[name] for name in ("namespace", "pod", "container")}
    return harm, fields | {"state": f"has a container that keeps failing, {waiting['container']}"}


class Description:
    """Follows `oc describe` for pods or nodes, line by line."""

    def __init__(self) -> None:
        self._begin("")
        self.has_begun = False
        self.shows_network = False  # it has given the state of a network container, or of a Node

    def _begin(self, name: str) -> None:
        self.has_begun = True
        self.node = ""
        self._about = {"pod": name} if name else {}
        self._section = self._state = ""
        self._is_up = self._is_unready = False
        self._failure: Found | None = None

    @property
    def writer(self) -> str | None:
        """Of the last words of a container, while they are being quoted."""
        container = self._about.get("container")
        return writers.of_container(container) if container and self._section == "Message" else None

    def fields_of(self, line: str) -> dict[str, str]:
        """What a quoted error is about, and `past` if that container, pod or node runs now."""
        if self._section == "Message":
            return self._about | ({"past": "yes"} if self._state == "Running" else {})
        # Nothing marks the end of the Events, and a log can follow them.
        return {"past": "yes"} if self._section == "Events" and self._is_up and _EVENT.match(line) else {}

    def take(self, line: str) -> Found | None:
        field = _FIELD.match(line)
        if field is None:
            return None
        key, value = field["key"], (field["value"] or "").strip()
        if field["prompt"]:
            self._begin("")
        elif field["node_ready"]:
            self.node, self._is_up = self._about.pop("pod", self.node), field["node_ready"] == "True"
            self.shows_network = True
        elif field["container"]:
            if self._section != "Message":
                self._about["container"], self._state, self._failure = field["container"], "", None
        elif key == "Name":
            if self._section in ("", "Events") or len(line) - len(line.lstrip(" \t>")) < 2:
                self._begin(value)
        elif key == "Namespace":
            self._about["namespace"] = value
        elif key == "Node":
            self.node = "" if value == "<none>" else value.partition("/")[0]
        elif key == "Status":
            self._is_up = value in ("Running", "Succeeded")
        elif key == "Reason":
            return self._reason(value) if self._section == "State" else None
        else:
            self.has_begun, self._section = True, key
            if key == "State":
                self._state = value
                self.shows_network |= self._network_writer() is not None
            elif key == "Ready":
                self._is_unready = value == "False"
            elif key == "Restart Count":
                return self._between_crashes(value)
            elif key == "Message" and self._failure:
                # Its own fatal line, if one follows, says more.
                return self._failure[0], self._failure[1] | {"error": value}
        return None

    def _reason(self, reason: str) -> Found | None:
        writer = self._network_writer()
        if writer is None or not _FAILED.search(reason):
            return None
        state = f"has its container {self._about.get('container', '')} in {reason}".replace("  ", " ")
        self._failure = _FAILING[writer], self._about | {"state": state}
        return self._failure

    def _between_crashes(self, restarts: str) -> Found | None:
        writer = self._network_writer()
        if writer is None or self._failure or not (self._is_unready and re.fullmatch(r"[3-9]|[0-9]{2,9}", restarts)):
            return None
        return _UNREADY[writer], self._about | {"state": f"has a container that is not ready after {restarts} restarts"}

    def _network_writer(self) -> str | None:
        if container := self._about.get("container"):
            writer = writers.of_container(container) or VSWITCHD
            return writer if writer in _REASONS else None
        return _writer_of(self._about.get("pod", ""))
