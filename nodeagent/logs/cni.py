"""Why a pod got no network, from the CNI's error in an Event or a log line, in every release's wording."""

import re
from enum import StrEnum

from nodeagent.model.text import CLIPPED, MAX_TEXT


class CniFault(StrEnum):
    POD_UNKNOWN = "cni-pod-unknown"
    NO_ANNOTATION = "cni-no-annotation"
    PORT_NOT_BOUND = "cni-port-not-bound"
    SERVER_DOWN = "cni-server-down"
    OTHER = "cni-other"
    MULTUS_DOWN = "cni-multus-down"
    MULTUS_ERROR = "cni-multus-error"
    OTHER_PLUGIN = "cni-other-plugin"


KINDS = frozenset(fault.value for fault in CniFault)
# The faults that have no reason of their own.
WHAT_FAILED = {
    CniFault.OTHER: "the OVN-Kubernetes CNI reports an error",
    CniFault.MULTUS_ERROR: "Multus reports an error of its own",
    CniFault.OTHER_PLUGIN: "the plugin of an additional network reports an error",
}

# A request overtaken by a newer one, or by the pod's deletion. Its text can go on to quote any of the faults.
# A pod can have `canceled` in its name, and a request to the API that times out is "request canceled".
_CHURN = re.compile(
    r"(?:^|[:\]] |err |context )canceled(?![\w.-])|pod deleted|pod OVN annotations changed|is no longer active"
    r'|pod was already deleted|expected pod UID|error (?:getting|waiting for) pod: pods? \\{0,7}"\S{1,260}" not found'
)

# In order: "not found" comes wrapped in the words of a missing annotation, and ovnkube's errors in those of Multus.
_FAULTS = (
    (
        CniFault.POD_UNKNOWN,
        r"(?:annotations?|waiting for pod after \w{1,12}|failed to get pod \S{1,320}): "
        r'pods? \\{0,7}"[\w.-]{1,253}\\{0,7}" not found',
    ),
    (
        CniFault.NO_ANNOTATION,
        r"failed to get pod annotation: timed out waiting for the condition|timed out waiting for annotations",
    ),
    (CniFault.PORT_NOT_BOUND, r"timed out (?:while )?waiting for (?:pod flows|OVS flows|OVS port binding)"),
    # Multus's shim has the same words as ovnkube's, and posts to another path.
    (
        CniFault.MULTUS_DOWN,
        r"Cmd\w{3,6} \(shim\): (?:failed to send CNI request|timed out waiting for the condition)"
        r'|failed to send CNI request: Post \\{0,7}"?http://dummy/cni',
    ),
    (CniFault.SERVER_DOWN, r"failed to send CNI request|still waiting for readinessindicatorfile"),
    (
        CniFault.OTHER,
        r"failed to configure pod interface: |CNI request failed with status \d{3}: \\{0,7}'\[[a-z0-9-]{1,63}/"
        r'|(?:container to network |type=)\\{0,7}"(?:ovn-kubernetes|ovn-k8s-cni-overlay)\\{0,7}"(?! [^ ]{0,300} '
        r"failed \(del)|ADD finished CNI request.{0,4000}, err (?!<nil>)",
    ),
    (CniFault.OTHER_PLUGIN, r"error adding container to network "),
    (CniFault.MULTUS_ERROR, r"Multus: \[[a-z0-9-]{1,63}/|CmdAdd \(shim\): "),
)
_PATTERNS = [(fault, re.compile(pattern)) for fault, pattern in _FAULTS]
_POD = re.compile(r"\[([a-z0-9-]{1,63}/[a-z0-9.-]{1,253})[ \]:/]")
_SANDBOX = re.compile(r"error adding pod ([a-z0-9-]{1,63})_([a-z0-9.-]{1,253}) ")
# Multus ends with its whole configuration, which is long and names every plugin.
_APPENDIX = "StdinData:"
_LEAD_IN = 120

# Found in every line that has a fault, and much quicker to look for.
MARKS = (
    "timed out w",
    "not found",
    "CNI request",
    "readinessindicatorfile",
    "pod interface: ",
    "container to network ",
    "ovn-k8s-cni-overlay",
    "Multus: [",
    "(shim): ",
)


def classify_cni_error(message: str) -> CniFault | None:
    found = _search(message)
    return found[0] if found else None


def is_churn(message: str) -> bool:
    return _CHURN.search(message) is not None


def excerpt(message: str) -> str:
    """As much as a report shows, from the cause on. The words that wrap it can alone be longer than that."""
    error = message.partition(_APPENDIX)[0].strip()
    if len(error) <= MAX_TEXT:
        return error
    room = MAX_TEXT - 2 * len(CLIPPED)
    found = _search(error)
    cause = _CHURN.search(error) or (found[1] if found else None)
    if cause is None:
        return CLIPPED + error[-room:]
    start = min(max(cause.start() - _LEAD_IN, 0), len(error) - room)
    if found and found[0] in WHAT_FAILED and start + room < len(error):
        # The match only says who failed. Why is in the innermost error, at the end.
        who = error[cause.start() : cause.start() + room // 3]
        return f"{CLIPPED}{who}{CLIPPED}{error[len(who) - room :]}"
    return f"{CLIPPED if start else ''}{error[start : start + room]}{CLIPPED if start + room < len(error) else ''}"


def pod_of_request(line: str) -> str | None:
    """The namespace/name that ovnkube and Multus put in brackets, or that the container runtime gives."""
    if pod := _POD.search(line):
        return pod[1]
    sandbox = _SANDBOX.search(line)
    return f"{sandbox[1]}/{sandbox[2]}" if sandbox else None


def error_of_request(line: str) -> str:
    """From ovnkube's own line about a request."""
    return excerpt(line.rpartition(", err ")[2])


def _search(message: str) -> tuple[CniFault, re.Match[str]] | None:
    error = message.partition(_APPENDIX)[0]
    if error.rstrip().endswith(", err <nil>") or is_churn(error):
        return None
    return next(((fault, match) for fault, pattern in _PATTERNS if (match := pattern.search(error))), None)
