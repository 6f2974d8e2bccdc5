"""Why a pod got no network, from the CNI's error in an Event or a log line, in every release's wording."""

import re
from enum import StrEnum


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


def classify_cni_error(message: str) -> CniFault | None:
    if _CHURN.search(message):
        return None
    return next((fault for fault, pattern in _FAULTS.items() if pattern.search(message)), None)
