"""Runs each audit on each network: at the start, when something that it read has changed, and to confirm."""

import asyncio
import logging
import math
import time
from dataclasses import dataclass, field
from typing import Any

from nodeagent.model.facts import Facts, OvnNetwork
from nodeagent.model.facts.audits import Difference
from nodeagent.model.text import printable
from nodeagent.ovn.audits import AUDITS
from nodeagent.ovn.audits.frame import THE_DEFAULT_NETWORK, Audit, Compared, Given, Untried, columns
from nodeagent.ovn.audits.tally import Result, result, tally, turns
from nodeagent.settings import Settings
from nodeagent.sources.base import PollingSource
from nodeagent.sources.board import Board, Slot
from nodeagent.sources.ovs.audit_answers import Answers
from nodeagent.sources.ovs.audit_rows import AuditedDatabase
from nodeagent.sources.ovs.database import DatabaseSource
from nodeagent.sources.ovs.rpc import Closed, Nonsense, Refused

# A difference counts once two readings this far apart, and all between them, have shown it: a minute, by default.
# It is first seen up to a beat after the change.
INTERVALS_TO_LAST = 12
# Seconds of each database server's time in one interval: 2% by default. With the other two, 3% of any one minute.
READING_IN_A_BEAT, MOST_SAVED, MOST_OWED = 0.1, 0.4, 0.2
MOST_KEPT = 4 << 20  # bytes of rows: 50 networks with 500 peers. Further networks are read whole each time

log = logging.getLogger(__name__)


@dataclass
class _Turn:
    """One audit on one network."""

    audit: Audit
    network: OvnNetwork
    result: Result = field(default_factory=lambda: Result(untried="its turn has not come yet"))
    due_at: float | None = field(default_factory=time.monotonic)
    facts: object = None  # as they were at the last reading
    answers: Answers = field(default_factory=Answers)
    first_seen: dict[int, float] = field(default_factory=dict)  # of each difference
    confirm_at: float | None = None  # when the next of them will have lasted

    def is_urgent(self, late_before: float) -> bool:
        """It goes first and may borrow time, since reading all networks of a large node takes a minute."""
        is_late = self.due_at is not None and self.due_at < late_before
        return self.network is THE_DEFAULT_NETWORK or bool(self.result.waiting) or is_late

    def hasten(self, now: float) -> None:
        self.due_at = now if self.due_at is None else min(self.due_at, now)


class AuditSource(PollingSource):
    reads = ("ovnkube",)
    holds_up_reports = False
    woken_by_findings = False

    def __init__(self, settings: Settings, board: Board, north: DatabaseSource, south: DatabaseSource) -> None:
        super().__init__(settings, board, board.audits)
        self._databases = {
            each.database: AuditedDatabase(each, columns(AUDITS, each.database)) for each in (north, south)
        }
        self._turns: dict[tuple[Audit, OvnNetwork], _Turn] = {}
        # A one-shot confirms the differences itself.
        self._must_last = 0.0 if settings.one_shot else INTERVALS_TO_LAST * settings.interval
        self._credited_at = -math.inf
        self._alarm: asyncio.TimerHandle | None = None
        self._ovnkube: object = None
        self._crashed: set[Audit] = set()
        self._is_waiting = True
        awaited: set[Slot[Any]] = {board.networks, board.southbound_database, board.pods}
        for slot in awaited.union(board.slots[name] for audit in AUDITS for name in audit.facts):
            slot.on_change(self._wake_if_waiting)

    def _wake_if_waiting(self) -> None:
        if self._is_waiting or self.board.networks.problem:
            self.wake()

    async def run(self) -> None:
        try:
            await super().run()
        finally:
            self._stop()

    async def look(self) -> None:
        board = self.board
        self._is_waiting = True
        if not (board.networks.settled and board.southbound_database.settled):
            return
        networks, south = board.networks.fact(), board.southbound_database.fact()
        if networks.absent:
            board.audits.mark_absent(str(networks.problem), networks.hint)
        elif networks.problem or not (south.value and south.value.state == "answering"):
            problem = networks.problem or south.problem or "the southbound database does not answer"
            board.audits.fail(problem, networks.hint or south.hint)
        else:
            try:
                await self._audit()
                return
            except (Closed, Nonsense, Refused) as error:
                board.audits.fail(f"OVN's databases could not be read: {printable(str(error), 200) or 'closed'}")
            except asyncio.CancelledError:  # an answer is still to come
                self._stop()
                raise
        self._stop()

    def _stop(self) -> None:
        self._wake_at(None)
        for database in self._databases.values():
            database.stop()

    async def _audit(self) -> None:
        are_new = [await database.follow() for database in self._databases.values()]
        facts = self.board.facts()
        self._turns = {key: self._turns.get(key) or _Turn(*key) for key in turns(AUDITS, facts)}
        ovnkube = self._run_of_ovnkube()
        if any(are_new) or ovnkube != self._ovnkube:
            self._ovnkube = ovnkube
            self._start_afresh()
        self._note_changes(facts)
        await self._take_turns(facts)

    def _run_of_ovnkube(self) -> object:
        """It changes when ovnkube stops, starts, or comes up."""
        daemon, pods = self.board.ovnkube.value, self.board.pods.value
        containers = (each for pod in (pods.network if pods else ()) for each in pod.containers)
        starts = [each.running_since for each in containers if each.name.startswith("ovnkube")]
        return None if self.settings.one_shot else (bool(daemon and daemon.state == "dead"), starts)

    def _start_afresh(self) -> None:
        """ovnkube and a restarted database get the whole minute to put things right."""
        for turn in (turn for turn in self._turns.values() if turn.first_seen):
            waiting = turn.result.waiting.union(each.reason for each in turn.result.lasting)
            turn.result, turn.first_seen = Result(turn.result.compared, waiting=waiting), {}
            turn.hasten(time.monotonic())

    def _note_changes(self, facts: Facts) -> None:
        north, south = (database.take_changes() for database in self._databases.values())
        changes, now = None if north is None or south is None else north | south, time.monotonic()
        for turn in self._turns.values():
            is_in_doubt = self.settings.one_shot and turn.result.lasting
            if turn.answers.note(changes) or turn.facts != _facts_of(turn.audit, facts) or is_in_doubt:
                turn.hasten(now)

    async def _take_turns(self, facts: Facts) -> None:
        """Of equals, what has waited longest comes first, so that a network that keeps changing starves no other."""
        now, all_turns = time.monotonic(), self._turns.values()
        due = [turn for turn in all_turns if turn.due_at is not None and turn.due_at <= now]
        ready = [turn for turn in due if all(self.board.slots[name].settled for name in turn.audit.facts)]
        room = MOST_KEPT - sum(turn.answers.size for turn in all_turns) if ready else 0
        late_before = now - self._must_last
        for turn in sorted(ready, key=lambda turn: (not turn.is_urgent(late_before), turn.due_at or 0)):
            if not self.settings.one_shot:
                if self._credit() <= (-MOST_OWED if turn.is_urgent(late_before) else 0):
                    break
                if time.monotonic() - now > self.deadline / 3:  # a slow node must not look like a silent database
                    self.wake()
                    break
            room += turn.answers.size
            await self._take(turn, facts)
            if turn.answers.size > room or self.settings.one_shot:
                turn.answers.forget_rows()
            room -= turn.answers.size
            if self.settings.one_shot:  # it may not get to the end
                self._post()
            await asyncio.sleep(0)  # it may have asked nothing
        self._is_waiting = len(ready) < len(due)
        self._wake_at(min((at for turn in all_turns if (at := turn.confirm_at) and at > now), default=None))
        self._post()

    def _credit(self) -> float:
        """What is left with the server that has done more."""
        now, rows_known = time.monotonic(), sum(len(turn.answers.marks) for turn in self._turns.values())
        earned, self._credited_at = READING_IN_A_BEAT * (now - self._credited_at) / self.settings.interval, now
        for database in self._databases.values():
            database.credit, database.rows_known = min(database.credit + earned, MOST_SAVED), rows_known
        return min(database.credit for database in self._databases.values())

    def _wake_at(self, when: float | None) -> None:
        if self._alarm:
            self._alarm.cancel()
        if when is not None:
            self._alarm = asyncio.get_running_loop().call_at(when, self.wake)

    def _post(self) -> None:
        results = ((turn.audit, turn.network, turn.result) for turn in self._turns.values())
        self.board.audits.set(tally(results), valid_for=self.valid_for)

    async def _take(self, turn: _Turn, facts: Facts) -> None:
        if turn.confirm_at and turn.confirm_at <= time.monotonic():
            turn.answers.forget_rows()  # no finding rests on kept rows alone
        answers, again_at = Answers(), None
        try:
            found = await self._compare(turn, facts, answers)
        except (Refused, Nonsense) as why:  # such as a column that this release of OVN lacks
            if not all(database.is_connected for database in self._databases.values()):
                raise
            found, again_at = f"its rows could not be read: {why}", time.monotonic() + self._must_last
        turn.answers, turn.facts, now = answers, _facts_of(turn.audit, facts), time.monotonic()
        if isinstance(found, str):
            turn.result, turn.first_seen, turn.due_at, turn.confirm_at = Result(untried=found), {}, again_at, None
            return
        keys = [hash(each.identity) for each in found.differences]
        turn.first_seen = {key: turn.first_seen.get(key, now) for key in keys}
        counts_at = [turn.first_seen[key] + self._must_last for key in keys]
        turn.due_at = turn.confirm_at = min((at for at in counts_at if at > now), default=None)
        have_lasted = [
            at <= now and not self._is_young(each) for each, at in zip(found.differences, counts_at, strict=True)
        ]
        turn.result = result(turn.network, found, have_lasted)

    def _is_young(self, difference: Difference) -> bool:
        at = difference.pod_scheduled_at
        return self.settings.one_shot and at is not None and self.board.cluster_time() - at < self.settings.pod_grace

    async def _compare(self, turn: _Turn, facts: Facts, answers: Answers) -> Compared | str:
        """Or why it was not tried."""
        reading = turn.audit.compare(Given(self.settings.node_name, turn.network, facts))
        rows: Any = None
        while True:
            try:
                query = reading.send(rows)
            except StopIteration as end:
                return Compared(*end.value)
            except Untried as why:
                return str(why)
            except Exception as error:  # rows that one audit cannot digest must not cost the rest
                if turn.audit not in self._crashed:
                    self._crashed.add(turn.audit)
                    log.exception("The audit %s crashed, and is reported as not tried", turn.audit.name)
                return printable(f"internal error: {error!r}")
            rows = await answers.add(query, self._databases[turn.audit.rows[query.row]], turn.answers)


def _facts_of(audit: Audit, facts: Facts) -> object:
    return [(fact.value, fact.problem is None) for fact in (getattr(facts, name) for name in audit.facts)]
