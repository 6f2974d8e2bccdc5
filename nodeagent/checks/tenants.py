"""Whether a pod with no annotation waits for its own namespace's network, once ovnkube's Event of that is gone."""

import re

from nodeagent.checks.outcomes import current
from nodeagent.logs.ovnkube_errors import NO_TENANT_NETWORK
from nodeagent.model.facts import Pod, Pods
from nodeagent.model.snapshot import Snapshot

# An Event is kept for at least an hour after the last of ovnkube's tries, which take over five minutes.
EVENTS_LAST = 3900.0
_PLATFORMS_OWN = re.compile(r"default$|openshift-|kube-")


class Tenants:
    def __init__(self, snapshot: Snapshot, pods: Pods) -> None:
        self._snapshot = snapshot
        self._log = current(snapshot.facts.ovnkube_log)
        events = self._log.events if self._log else ()
        self._refusals = {event.subject: event for event in events if event.kind == NO_TENANT_NETWORK.kind}
        self._annotated = [pod for pod in (*pods.networked, *pods.waiting) if pod.annotated]

    def refusal_in_log(self, pod: Pod) -> str:
        line = self._refusals.get(pod.namespace)
        if line is None:
            return ""
        said_at = self._snapshot.cluster_time - self._snapshot.age(line.last_seen)
        return line.message if said_at >= pod.scheduled_at and not self._has_network(pod.namespace, said_at) else ""

    def may_be_refused_unheard(self, pod: Pod) -> bool:
        """ovnkube says so only for the first minutes of the wait, so its silence counts only if those are in view."""
        snapshot = self._snapshot
        has_had_one = bool(pod.addresses or pod.sandbox_lost_at)
        if has_had_one or _PLATFORMS_OWN.match(pod.namespace) or self._has_network(pod.namespace, pod.scheduled_at):
            return False
        unwatched = snapshot.cluster_time - pod.scheduled_at - (snapshot.watched_for or 0)
        if snapshot.facts.pod_events.problem is None and unwatched <= EVENTS_LAST:
            return False
        return self._log is None or self._log.read_since is not None or unwatched > snapshot.thresholds.log_window

    def is_overtaken(self, pod: Pod) -> bool:
        """By a later pod, which shows that this node's pods get their annotations."""
        return any(other.scheduled_at > pod.scheduled_at for other in self._annotated)

    def _has_network(self, namespace: str, since: float) -> bool:
        """Or needs none: the label that asks for one is set for good when the namespace is made."""
        own = (pod for pod in self._annotated if pod.namespace == namespace)
        return any(pod.scheduled_at > since or not pod.attachments for pod in own)
