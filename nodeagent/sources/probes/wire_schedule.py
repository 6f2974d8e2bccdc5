"""When the closer test of the way to the API goes on, and when it rests."""

from collections.abc import Mapping

from nodeagent.model.facts import Loss
from nodeagent.sources.probes.loss import LossMeter

# In intervals:
REST_AFTER_NOTHING_FOUND = 60  # a control plane that is down gets no further load
REST_WHILE_CUT_OFF = 2  # with the peers silent too, this node's link may be throttled


class WireSchedule:
    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._meters: dict[str, LossMeter] = {}  # kept only while every server that answers loses connections
        self._rest_began: float | None = None
        self._found_silence = False  # in the run before that rest

    def is_due(self, now: float, *, has_trouble: bool, is_cut_off: bool) -> bool:
        """`has_trouble`: a probe of the API may have lost a packet. `is_cut_off`: no peer answers well."""
        if not has_trouble:
            self._rest_began = None
        rest = REST_WHILE_CUT_OFF if self._found_silence and is_cut_off else REST_AFTER_NOTHING_FOUND
        is_resting = self._rest_began is not None and now < self._rest_began + rest * self._interval
        return self._follows_loss or (has_trouble and not is_resting)

    def note(self, now: float, runs: Mapping[str, Loss], *, size_matters: bool) -> dict[str, Loss]:
        """Takes each server's run, and returns the loss that has lasted."""
        followed_loss = self._follows_loss
        meters = {server: self._meters.get(server) or LossMeter() for server in runs}
        for server, run in runs.items():
            meters[server].note(run.sent, run.lost)
        answering = [meters[server] for server, run in runs.items() if run.lost < run.sent or meters[server].loss]
        self._meters = meters if answering and all(meter.is_followed for meter in answering) else {}
        # A throttled link passes nothing for a while, so one silent run after a lossy one proves no outage.
        may_be_throttled = followed_loss and not answering
        if not (self._meters or may_be_throttled or size_matters):
            self._rest_began, self._found_silence = now, bool(runs) and not answering
        return {server: meter.loss for server, meter in meters.items() if meter.loss}

    @property
    def is_undecided(self) -> bool:
        """The next run should follow at once."""
        return any(meter.is_undecided for meter in self._meters.values())

    @property
    def _follows_loss(self) -> bool:
        return any(meter.is_followed for meter in self._meters.values())
