"""The checks for an obfuscated archive, whose addresses no longer fit each other."""

from dataclasses import replace
from functools import wraps

from nodeagent.archive.obfuscation import OBFUSCATED
from nodeagent.checks.declaring import Check
from nodeagent.checks.outcomes import CannotLook, verdict
from nodeagent.checks.registry import CHECKS
from nodeagent.model.reasons import Reason as R
from nodeagent.model.report import Outcome
from nodeagent.model.snapshot import Snapshot

# Any other reason, and so any new one, is not judged.
NEED_NO_ADDRESS = frozenset({
    R.OVSDown, R.OVSStalled, R.OVNControllerDown, R.OVNControllerStalled, R.OVNControllerDisconnected,
    R.OVNDatabaseDown, R.OVNNorthdDown, R.OVNKubeDown, R.NodeCertificateExpired, R.MultusDown,
    R.GatewayBridgeMissing, R.GatewayBridgeDown, R.OVNBridgeMappingMissing, R.UplinkDown,
    R.ManagementPortMissing, R.ManagementPortDown, R.ConntrackFull, R.NeighbourTableFull, R.UplinkDegraded,
    R.TunnelDeviceDown, R.IPsecFailing,
    R.NodeSubnetMissing, R.NodeNetworkNotReady, R.DuplicateChassisID, R.PodCannotReachVIP,
    R.PodAnnotationMissing, R.PodUnknownToCNI, R.PodPortNotBound, R.CNIServerDown, R.CNIRequestFailed,
    R.OVNKubeOutOfSync, R.NodeSubnetExhausted,
    R.OVSCrashed, R.OVSDatapathUnsupported, R.OVSDatabaseWriteFailed, R.OVSOverloaded, R.OVNOpenFlowDisconnected,
    R.OVNVersionMismatch,
})  # fmt: skip


def _without_addresses(check: Check) -> Check:
    @wraps(check.judge)
    def judge(snapshot: Snapshot) -> Outcome:
        observations = () if NEED_NO_ADDRESS.isdisjoint(check.finds) else check(snapshot).observations
        outcome = verdict("", *(each for each in observations if each.reason in NEED_NO_ADDRESS))
        if outcome.status != "failing":
            raise CannotLook(OBFUSCATED)
        return outcome

    return check if NEED_NO_ADDRESS.issuperset(check.finds) else replace(check, judge=judge)


CHECKS_WITHOUT_ADDRESSES = tuple(map(_without_addresses, CHECKS))
