"""The Events that tell why a pod has not started."""

from nodeagent.kube.objects import Object, Time, Wire
from nodeagent.logs.cni import classify_cni_error, excerpt
from nodeagent.model.facts import PodEvent
from nodeagent.model.facts.kubernetes import SANDBOX_FAILED
from nodeagent.model.redaction import redacted
from nodeagent.model.tenants import REFUSED_BY_OVNKUBE, lacks_own_network

REASONS = (SANDBOX_FAILED, "FailedMount", "FailedAttachVolume", "FailedMapVolume", REFUSED_BY_OVNKUBE)
MAX_MESSAGE = 2000
MAX_SEARCHED = 64 << 10


class _Subject(Wire, frozen=True):
    uid: str = ""


class _Series(Wire, frozen=True):
    last_observed_time: Time | None = None


class EventObject(Object, frozen=True):
    involved_object: _Subject = _Subject()
    reason: str = ""
    message: str = ""
    last_timestamp: Time | None = None
    series: _Series | None = None

    @property
    def time(self) -> float:
        latest = (self.series and self.series.last_observed_time) or self.last_timestamp
        return latest.timestamp() if latest else self.metadata.created_at

    @property
    def tells_why(self) -> bool:
        is_of_interest = self.reason != REFUSED_BY_OVNKUBE or lacks_own_network(self.message[:MAX_MESSAGE])
        return self.reason in REASONS and is_of_interest

    @property
    def topic(self) -> tuple[str, bool]:
        """Only the latest of a topic counts. The kubelet's Events go on after ovnkube's, and must not replace it."""
        return self.involved_object.uid, self.reason == REFUSED_BY_OVNKUBE

    def digest(self) -> PodEvent:
        message = redacted(self.message)
        if len(message) > MAX_MESSAGE and classify_cni_error(message[:MAX_SEARCHED]):
            message = excerpt(message[:MAX_SEARCHED])
        elif len(message) > MAX_MESSAGE:  # each layer wraps the cause, which ends up at either end
            message = f"{message[: MAX_MESSAGE // 2]} ... {message[-MAX_MESSAGE // 2 :]}"
        return PodEvent(self.involved_object.uid, self.reason, message)
