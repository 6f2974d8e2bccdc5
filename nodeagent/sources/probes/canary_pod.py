"""Which pod is this node's canary, by the API or, without it, by memory and Open vSwitch."""

from nodeagent.model.facts import INTEGRATION_BRIDGE, CanaryPod, Interface, Pods
from nodeagent.model.facts.fact import current
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.probes.prober import CannotProbe, NoTarget, NotYet


def find_canary(settings: Settings, board: Board) -> CanaryPod:
    """Keeps `board.canary_pod` current, for the state file. Raises NotYet, NoTarget or CannotProbe."""
    pods, slot = board.pods.fact(), board.canary_pod
    if pods.value is not None and pods.problem is None:
        try:
            found = _among(pods.value, settings.canary_namespace)
        except NoTarget as why:
            slot.mark_absent(str(why))
            raise
        slot.set(found, valid_for=None)
        return found
    remembered = slot.value if slot.value and slot.value.namespace == settings.canary_namespace else None
    if remembered is None and pods.value is not None:
        raise NoTarget("no canary ran on this node when its pods were last seen")
    slot.fail(f"the node's pods are not known: {pods.problem}")
    try:
        if remembered is None:
            raise CannotProbe(f"the canary cannot be found, as {slot.problem}")
        return _still_plugged_in(remembered, board)
    except (CannotProbe, NoTarget):
        if board.pods.settled:
            raise
        raise NotYet from None


def _among(pods: Pods, namespace: str) -> CanaryPod:
    """Only in one namespace: anyone can put the label on a pod of their own."""
    canaries = [pod for pod in (*pods.networked, *pods.waiting) if pod.canary and pod.namespace == namespace]
    if not canaries:
        raise NoTarget(f"this node has no canary pod in the namespace {namespace}")
    running = [pod for pod in canaries if pod.canary == "running" and pod.addresses]
    if not running:
        raise NoTarget(f"the canary {canaries[0].key} is not running")
    pod = max(running, key=lambda pod: (pod.scheduled_at, pod.name))
    return CanaryPod(pod.namespace, pod.name, pod.uid, pod.addresses[:2])


def _still_plugged_in(canary: CanaryPod, board: Board) -> CanaryPod:
    """Addresses are reused, so by now a remembered one may be any pod's."""
    switch = current(board.switch.fact())
    if not board.switch.settled:
        raise NotYet
    if switch is None:
        raise CannotProbe(f"neither the API nor Open vSwitch can confirm that {canary.key} still has its address")
    if not any(_is_port_of(canary, interface) for interface in switch.interfaces):
        raise NoTarget(f"the canary {canary.key} has left Open vSwitch, and the API cannot name a new one")
    return canary


def _is_port_of(canary: CanaryPod, interface: Interface) -> bool:
    if (interface.iface_id, interface.bridge, interface.error) != (canary.iface_id, INTEGRATION_BRIDGE, None):
        return False
    held = {entry.partition("/")[0] for entry in (interface.ip_addresses or "").split(",")}
    return interface.pod_uid in (None, canary.uid) and held.issuperset(canary.addresses)
