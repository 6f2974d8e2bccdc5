"""One round: disturb, wait until the agents name the trouble, heal, and wait until they are all clear."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from lab.errors import LabError
from lab.soak.disturbances import DISTURBANCES, NUISANCES, Load, Trouble
from lab.soak.invariants import Watchdog, is_all_clear, is_saved
from lab.soak.scene import Scene
from lab.soak.subject import Subject

_LEAST_HOLD_UNDER_LOAD = 2.0  # two intervals


class Timing(NamedTuple):
    """Seconds, for the slower agent."""

    to_name: float
    to_recover: float  # from the end of the repair, until a watch that broke has proved itself too


class Rounds:
    def __init__(self, scene: Scene, watchdog: Watchdog) -> None:
        self._scene = scene
        self._watchdog = watchdog

    def play(self, name: str, nuisance: str | None, hold: float) -> Timing:
        disturbance = DISTURBANCES[name]
        with ExitStack() as undo, ExitStack() as undo_nuisance:
            if disturbance.first:
                disturbance.first(self._scene, undo)
            if nuisance:
                NUISANCES[nuisance](self._scene, undo_nuisance)
            to_name = self._cause(disturbance.trouble, undo)
            if disturbance.load:
                self._bear(disturbance.load, disturbance.trouble, hold)
            else:
                self._hold(disturbance.trouble, hold)
        healed = time.monotonic()
        self._wait(is_all_clear, "be all clear")
        if disturbance.afterwards:
            with ExitStack() as undo:
                self._cause(disturbance.afterwards, undo)
            self._wait(is_all_clear, "be all clear again")
        to_recover = time.monotonic() - healed
        self._wait(is_saved, "save its history")
        return Timing(to_name, to_recover)

    def _cause(self, trouble: Trouble, undo: ExitStack) -> float:
        trouble.begin(self._scene, undo)
        began = time.monotonic()
        self._wait_until_named(trouble)
        return time.monotonic() - began

    def _wait_until_named(self, trouble: Trouble) -> None:
        self._wait(lambda subject: trouble.reason in subject.verdict().reasons, f"name {trouble.reason}")

    def _bear(self, load: Load, trouble: Trouble, hold: float) -> None:
        """The history is the witness of what the agents said while they could not be asked."""
        scene = self._scene
        before = {subject: subject.changes() for subject in scene.subjects}
        with ExitStack() as undo:
            load.begin(scene, undo)
            self._hold(trouble, max(hold, _LEAST_HOLD_UNDER_LOAD))
            self._wait_until_named(trouble)
            for subject in scene.subjects:
                if news := [change for change in subject.changes() - before[subject] if change[0] not in load.raises]:
                    raise LabError(f"The load changed what the {subject.name} agent reports: {news}.")

    def _hold(self, trouble: Trouble, seconds: float) -> None:
        """What the agents knew before the trouble must not come back as `ok`, from memory or in a fresh report."""
        ends = time.monotonic() + seconds

        def check(status: Callable[[Subject], str]) -> bool:
            for subject in self._scene.subjects:
                if status(subject) == "ok":
                    raise LabError(f"The {subject.name} agent said ok while {trouble.reason} stood.")
            return time.monotonic() > ends

        self._watchdog.wait_until(lambda: check(lambda subject: subject.verdict().status), "the end of the hold")
        check(lambda subject: str(subject.agent.report()["status"]))

    def _wait(self, condition: Callable[[Subject], bool], what: str) -> None:
        for subject in self._scene.subjects:
            self._watchdog.wait_until(partial(condition, subject), f"the {subject.name} agent to {what}")
