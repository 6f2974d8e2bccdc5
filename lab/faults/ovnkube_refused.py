"""An ovnkube that runs, and that the API turns away. Its log lines are scripted."""

from contextlib import ExitStack

from lab.faults.fault import Fault
from lab.faults.provoking import keep_provoking
from lab.node import Node

_REFUSED = '"Failed to watch" err="failed to list *v1.Service: Unauthorized"'


def revoke_credentials(node: Node, undo: ExitStack) -> None:
    keep_provoking(undo, lambda: node.ovnkube_log.append_klog("E", "reflector.go:227", _REFUSED))


FAULTS = {"ovnkube-refused": Fault("The API refuses ovnkube's credentials", "OVNKubeOutOfSync", revoke_credentials)}
