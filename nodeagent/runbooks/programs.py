"""Where a node's programs really are. A runbook names the program, and this adds the way to it."""

import re

from nodeagent.model.facts import Kernel
from nodeagent.runbooks.runbook import Platform


def _inside(container: str) -> str:
    """By crictl, which works while the API is down."""
    return f"crictl exec $(crictl ps -q --name '^{container}$') "


# How a command begins, and what goes before it. The first match counts.
_WAYS: dict[Platform, dict[str, str]] = {
    "openshift": {
        r"ovn-nbctl|ovn-appctl -t \S*ovnnb_db\S*": _inside("nbdb"),
        r"ovn-sbctl|ovn-trace|ovn-appctl -t \S*ovnsb_db\S*": _inside("sbdb"),
        r"ovn-appctl -t ovn-northd": _inside("northd"),
        r"ovn-appctl": _inside("ovn-controller"),
        r"(?:timeout \d+ )?tcpdump": "toolbox ",
    },
    "upstream": {
        r"ovn-nbctl|ovn-appctl -t \S*ovnnb_db\S*": _inside("nb-ovsdb"),
        r"ovn-sbctl|ovn-trace|ovn-appctl -t \S*ovnsb_db\S*": _inside("sb-ovsdb"),
        r"ovn-appctl -t ovn-northd": _inside("ovn-northd"),
        r"ovn-appctl": _inside("ovn-controller"),
        r"ovs-(?:vsctl|appctl|ofctl|dpctl)": "crictl exec $(crictl ps -q --name ovs-daemons) ",
    },
}
_COMMAND_START = re.compile(r"^|(?<=[;&|] )|(?<=\$\()")
_ONLY_UNDER_ADM = re.compile(r"(?<=\{kubectl\} )(?=(?:cordon|uncordon|drain|taint|top|certificate) )")


def platform_by_bridge(kernel: Kernel | None) -> Platform:
    """Upstream names the gateway bridge after its uplink, as in breth0."""
    return "upstream" if kernel and kernel.gateway_bridge and kernel.gateway_bridge.name != "br-ex" else "openshift"


def as_it_runs(command: str, platform: Platform) -> str:
    """`command` still has its placeholders, so no outside text is taken for a program."""

    def way(start: re.Match[str]) -> str:
        rest = command[start.end() :]
        return next((way for program, way in _WAYS[platform].items() if re.match(f"(?:{program}) ", rest)), "")

    placed = _COMMAND_START.sub(way, command)
    return _ONLY_UNDER_ADM.sub("adm ", placed) if platform == "openshift" else placed
