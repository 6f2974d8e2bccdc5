"""The API server's own word on whether it can reach etcd."""

import re

from nodeagent.model.facts import Readiness
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.probes import https
from nodeagent.sources.probes.prober import CannotProbe, NotYet, Prober

# An API server that has lost etcd takes seconds to say so.
PATIENCE = 7.0
BEAT_WHILE_READY, BEAT_OTHERWISE = 12, 3  # in intervals
_FAILED_CHECK = re.compile(rb"^\[-\]([\w/.-]{1,80}) failed", re.MULTILINE)


class ReadinessSource(Prober[Readiness]):
    restartable = False
    holds_up_reports = False

    def __init__(self, settings: Settings, board: Board, route: https.RouteLookup) -> None:
        super().__init__(settings, board, board.readiness)
        self._route = route
        self._target: str | None = None
        self._api_served = True
        self.deadline += PATIENCE
        board.api_paths.on_change(self._paths_changed)
        board.node.on_change(self._node_changed)

    def _paths_changed(self) -> None:
        if self._answering() != self._target or not self.board.readiness.settled:
            self.wake()

    def _node_changed(self) -> None:
        """The API failing to serve, or serving again, is the first sign of etcd."""
        before, self._api_served = self._api_served, self.board.node.problem is None
        if self._api_served != before and not self.settings.one_shot:
            self.wake()

    def _answering(self) -> str | None:
        paths = self.board.api_paths.value
        probes = (paths.direct, *paths.vips, *paths.backends) if paths else ()
        return next((probe.target for probe in probes if probe and probe.ok), None)

    async def measure(self) -> Readiness:
        if not self.board.api_paths.settled:
            raise NotYet
        self.period = BEAT_OTHERWISE * self.settings.interval
        target = self._target = self._answering()
        if target is None:
            raise CannotProbe("no address of the API answers")
        answer = await https.get(target, "/readyz", PATIENCE, self._route)
        self.count("api_readiness", 1, int(not answer.probe.ok))
        failed = tuple(name.decode() for name in _FAILED_CHECK.findall(answer.body))
        if answer.status in (200, 401, 403):
            self.period = BEAT_WHILE_READY * self.settings.interval
        if answer.status == 200 or (answer.status == 500 and failed):
            return Readiness(target, failed)
        if answer.status in (401, 403):
            raise CannotProbe(f"{target} does not show /readyz without credentials, and probes send none")
        raise CannotProbe(f"/readyz at {target}: {answer.probe.detail}")
