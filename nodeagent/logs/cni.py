"""Why a pod got no network, from the CNI's error in an Event or a log line, in every release's wording."""

import re
from enum import StrEnum

from nodeagent.model.text import MAX_TEXT


class CniFault(StrEnum):
    POD_UNKNOWN = "cni-pod-unknown"
    NO_ANNOTATION = "cni-no-annotation"
    PORT_NOT_BOUND = "cni-port-not-bound"
    SERVER_DOWN = "cni-server-down"


# A request overtaken by a newer one, or by the pod's deletion. Its text can go on to quote any of the faults.
_CHURN = re.compile(r"\bcanceled\b|pod deleted|pod OVN annotations changed|is no longer active")

# In order: "not found" comes wrapped in the words of a missing annotation.
_FAULTS = {
    CniFault.POD_UNKNOWN: re.compile(
        r'(?:annotations?|waiting for pod after \w{1,12}): pods? \\{0,7}"[\w.-]{1,253}\\{0,7}" not found'
    ),
    CniFault.NO_ANNOTATION: re.compile(
        r"failed to get pod annotation: timed out waiting for the condition|timed out waiting for annotations"
    ),
    CniFault.PORT_NOT_BOUND: re.compile(r"timed out (?:while )?waiting for (?:pod flows|OVS flows|OVS port binding)"),
    CniFault.SERVER_DOWN: re.compile(r"failed to send CNI request|still waiting for readinessindicatorfile"),
}
_POD = re.compile(r"\[([a-z0-9-]{1,63}/[a-z0-9.-]{1,253})[ \]:/]")

# Found in every line that has a fault, and much quicker to look for.
MARKS = ("timed out w", "not found", "send CNI request", "readinessindicatorfile")


def classify_cni_error(message: str) -> CniFault | None:
    if _CHURN.search(message):
        return None
    return next((fault for fault, pattern in _FAULTS.items() if pattern.search(message)), None)


def pod_of_request(line: str) -> str | None:
    """The namespace/name that ovnkube puts in brackets before whatever it says of a request."""
    pod = _POD.search(line)
    return pod[1] if pod else None


def error_of_request(line: str) -> str:
    """Its end, where the innermost error is."""
    return line.rpartition(", err ")[2].strip()[-MAX_TEXT:]
