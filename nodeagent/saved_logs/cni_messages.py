"""What ovnkube, Multus and the kubelet log of the CNI's requests."""

import re

from nodeagent.logs import cni
from nodeagent.logs.cni import CniFault
from nodeagent.logs.entries import Found, Harm, Persists, Recovery
from nodeagent.logs.ovnkube_errors import NAME
from nodeagent.logs.writers import KUBELET, MULTUS, OVNKUBE
from nodeagent.model.reasons import Reason as R
from nodeagent.model.tenants import lacks_own_network

WRITERS = (OVNKUBE, MULTUS, KUBELET)
_SANDBOX_RETRY = 300.0  # the kubelet tries a pod's sandbox again within three minutes


# fmt: off
def _of_cni(kind: str, reason: R, summary: str, persists: Persists | None = None) -> Harm:
    return Harm(kind, reason, "", "", summary, subject="key" if "{pod}" in summary else None, persists=persists,
                writers=WRITERS, quiet=_SANDBOX_RETRY)


_RESTARTS = Persists(lines=3, seconds=120)
_OF_CNI = {harm.kind: harm for harm in (
    _of_cni(CniFault.POD_UNKNOWN, R.PodUnknownToCNI, "The CNI said that pod {pod} does not exist"),
    _of_cni(CniFault.NO_ANNOTATION, R.PodAnnotationMissing,
            "The CNI timed out waiting for the network annotation of pod {pod}"),
    _of_cni(CniFault.PORT_NOT_BOUND, R.PodPortNotBound,
            "The CNI timed out waiting for ovn-controller to bind the port of pod {pod}"),
    _of_cni(CniFault.SERVER_DOWN, R.CNIServerDown, "ovnkube-node did not answer the CNI", _RESTARTS),
    _of_cni(CniFault.MULTUS_DOWN, R.MultusDown, "Multus did not answer the container runtime", _RESTARTS),
    *(_of_cni(fault, R.CNIRequestFailed, f"Pod {{pod}} got no network: {what}")
      for fault, what in cni.WHAT_FAILED.items()),
)}
# Newer releases ask the API as well before they say so, so the pod is most likely gone.
_POD_GONE = _OF_CNI[CniFault.POD_UNKNOWN]._replace(
    kind="cni-pod-gone", severity="info",
    summary="The CNI did not find pod {pod}, which is harmless if it had been deleted")
_NOT_DEFINED = _OF_CNI[CniFault.MULTUS_ERROR]._replace(
    kind="cni-network-not-defined", severity="info",
    summary="Pod {pod} asks for a network that is not defined, which is no fault of a node")
# fmt: on
_POD_NETWORKED = Recovery("", "", tuple(harm.kind for harm in _OF_CNI.values() if harm.subject), subject="key")

BY_KIND = {harm.kind: harm for harm in (*_OF_CNI.values(), _POD_GONE, _NOT_DEFINED)}

_QUOTED_POD = re.compile(rf'pods?[ =]"(?:(?P<namespace>{NAME})/)?(?P<pod>{NAME})"')


def look_up(line: str) -> Found | None:
    fault = cni.classify_cni_error(line)
    if fault is None:
        return (_POD_NETWORKED, _pod_in(line)) if " ADD finished " in line and line.rstrip().endswith("<nil>") else None
    if lacks_own_network(line):
        return _NOT_DEFINED, _pod_in(line)
    is_gone = fault is CniFault.POD_UNKNOWN and ("waiting for pod after" in line or ("failed to get pod " in line
                                                 and "annotation" not in line))  # fmt: skip
    return _POD_GONE if is_gone else _OF_CNI[fault], _pod_in(line)


def _pod_in(line: str) -> dict[str, str]:
    if key := cni.pod_of_request(line):
        return {"key": key, **dict(zip(("namespace", "pod"), key.split("/"), strict=True))}
    quoted = _QUOTED_POD.search(line)
    fields = {name: value for name, value in quoted.groupdict().items() if value} if quoted else {}
    return fields | {"key": "/".join(fields.values())}
