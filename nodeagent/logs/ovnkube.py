"""The errors that stop ovnkube or leave a pod without an address. Their usual causes are inferred from its source."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from nodeagent.model.reasons import Reason as R
from nodeagent.model.text import CLIPPED, MAX_TEXT


class Trouble(NamedTuple):
    kind: str  # kept in snapshots, so it never changes
    pattern: str
    usually: str = ""  # completes "That usually means that ..."
    caused_by: tuple[R, ...] = ()  # findings that explain an exit with this error
    reason: R = R.OVNKubeDown  # what the line shows by itself


class Message(NamedTuple):
    trouble: Trouble
    text: str  # without its header
    fatal: bool  # ovnkube exits on it

    @property
    def switch(self) -> str:
        """Which tells one network's errors from another's. The default network's has the node's name."""
        named = re.search(r" on (?:switch|node): ([\w.-]+)", self.text)
        return named[1] if named else ""


_NO_API = (R.APIServerUnreachable, R.APIServerRouteMissing, R.APIServerNameUnresolved, R.EtcdUnavailable)
_NO_BRIDGE = (R.GatewayBridgeMissing, R.GatewayBridgeDown)
_NO_CONTROLLER = (R.OVNControllerDown, R.OVNControllerStalled, R.OVNControllerDisconnected, R.OVNBridgeMappingMissing)

# fmt: off
OLD_ADDRESS = Trouble("old-address", r"failed to allocate IP (?P<address>[\w.:]+) for \S+ not contained in any known",
                      "a pod holds an address of the node's earlier subnet", reason=R.PodOutsideSubnet)
EXHAUSTED = Trouble("addresses-exhausted", r"failed to assign pod addresses.{0,800}(?:range is full|pool exhausted)",
                    "the subnet has no free address", reason=R.NodeSubnetExhausted)
OTHER = Trouble("other", "")

# Logged as plain errors, just before an exit.
_FATAL_ERRORS = (
    Trouble("certificate-invalid", r"^The current certificate is invalid",
            "its client certificate has expired, or the node's clock is wrong", _NO_API, R.NodeCertificateExpired),
    Trouble("port-renumbered", r"^Fatal error: (?:phys|patch) port \S+ ofport changed",
            "a port of the gateway bridge was removed or added again", (*_NO_BRIDGE, R.UplinkDetached)),
)
# Found in a line of level F.
_FATAL_LINES = (
    Trouble("certificate-not-signed", r"certificate was not signed",
            "its request for a certificate was not approved, or never reached the API",
            _NO_API, R.NodeCertificateExpired),
    Trouble("cache-not-synced", r"error in syncing cache", "the API is unreachable, slow or refuses it", _NO_API),
    Trouble("pods-not-synced", r"\*v1\.Pod\. Failed addHandlerFunc",
            "pods still hold addresses of the node's earlier subnet", (R.PodOutsideSubnet,)),
    Trouble("no-ovn-database", r"initialize libovsdb [NS]B client", "an OVN database is down", (R.OVNDatabaseDown,)),
    Trouble("no-ovs-database", r"initialize libovsdb vswitchd client", "ovsdb-server is down", (R.OVSDown,)),
    Trouble("no-subnet", r"waiting for node's: \S+ logical switch", "the Node got no subnet in 5 minutes",
            (R.NodeNotFound, R.NodeSubnetMissing, R.NodeSubnetInvalid)),
    Trouble("gateway-not-ready", r"error waiting for node readiness",
            "ovn-controller is not connected, or made no patch port", (*_NO_CONTROLLER, R.OVNNorthdDown)),
    Trouble("no-default-route", r"unable to find default gateway", "the node has no default route",
            (*_NO_BRIDGE, R.DefaultRouteMissing)),
    Trouble("no-gateway-bridge", r"error looking up gw interface", "the gateway bridge is missing", _NO_BRIDGE),
    Trouble("no-gateway-address", r"failed to find IPv[46] address on interface",
            "the gateway bridge has no address of that family", (*_NO_BRIDGE, R.UplinkHoldsAddress)),
    Trouble("no-uplink", r"failed to find intfName", "the gateway bridge has no uplink", (R.UplinkDetached,)),
    Trouble("mtu", r"too small for specified overlay MTU", "the uplink's MTU is too small for the cluster's",
            (R.MTUTooLarge,)),
)
# fmt: on
TROUBLES = {trouble.kind: trouble for trouble in (OLD_ADDRESS, EXHAUSTED, *_FATAL_ERRORS, *_FATAL_LINES, OTHER)}

# The kind of event that counts the exits, whatever their errors.
FATAL = "ovnkube-fatal"
STOPPING = "Received signal "
READY = "network controller initialized and ready"

# Found in every line that `recognise` knows, and much quicker to look for.
MARKS: tuple[re.Pattern[str] | str, ...] = (
    re.compile(r"F[01]\d{3} "),
    "ovnkube.go:",
    "to run ovnkube: ",
    "level=fatal ",
    "panic: ",
    "atal error: ",
    "certificate is invalid",
    "any known subnet",
    "assign pod addresses",
)

# Only the first header counts: the rest of a line can quote whatever a user wrote in a pod.
_HEADER = re.compile(r"(?<![^\s\"'])([IWEF])[01]\d{3} \d\d:\d\d:\d\d\.\d{6} +\d+ (\S{1,200}):\d+\] ")
# The last words of its main function. Older releases log them at level E, and a paste can have lost the header.
_GAVE_UP = re.compile(r"failed to (?:run ovnkube|start )|error when trying to initialize")
_WITHOUT_LEVEL = re.compile(
    r'(?:^|\s)ovnkube\.go:\d+\] ((?:[Ff]ail|[Ee]rror|[Uu]nable|[Cc]annot).*)|level=fatal msg="(.*)"'
    r"|^(?:\S{1,40} )?(failed to run ovnkube: .*)"
)
_CRASH = re.compile(r"(?:\S{1,40} (?:std(?:err|out) [PF] )?)?((?:panic|fatal error): .*)")


def recognise(line: str) -> Message | None:
    header = _HEADER.search(line, 0, 400)
    if header:
        level, text = header[1], line[header.end() :].strip()
        level = "F" if (level, header[2]) == ("E", "ovnkube.go") and _GAVE_UP.match(text) else level
    elif crash := _CRASH.match(line):
        return Message(OTHER, _shortened(crash[1]), fatal=True)
    elif bare := _WITHOUT_LEVEL.search(line):
        level, text = "F", "".join(bare.groups("")).strip()
    else:
        return None
    if level == "F":
        # It was told to stop before it had started. In a list of errors, it is the first that canceled the rest.
        if all(map(_is_canceled, text.split(", failed "))):
            return None
        return Message(_first(_FATAL_LINES, text) or OTHER, _shortened(text), fatal=True)
    if level == "E" and (trouble := _first(_FATAL_ERRORS, text)):
        return Message(trouble, _shortened(text), fatal=True)
    trouble = _first((OLD_ADDRESS, EXHAUSTED), text)
    return Message(trouble, _shortened(text), fatal=False) if trouble else None


def last_fatal(output: str) -> Message | None:
    """In the last lines of one start, as a container's status keeps them. None after an orderly stop."""
    fatal = None
    for line in output.partition(STOPPING)[0].splitlines():
        if (message := recognise(line)) and message.fatal:
            fatal = message
    return fatal


def _is_canceled(error: str) -> bool:
    return error.rstrip("]").endswith("context canceled")


def _first(troubles: Iterable[Trouble], text: str) -> Trouble | None:
    return next((trouble for trouble in troubles if re.search(trouble.pattern, text)), None)


def _shortened(text: str) -> str:
    """Each layer puts its own words before the error, so the end matters most."""
    return text if len(text) <= MAX_TEXT else CLIPPED + text[len(CLIPPED) - MAX_TEXT :]
