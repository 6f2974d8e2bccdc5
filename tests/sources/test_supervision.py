"""A source that fails or hangs costs only its own facts."""

import asyncio
from itertools import pairwise

from nodeagent.agent.sources import keep_running
from nodeagent.model.facts import Sysctls
from nodeagent.settings import Settings
from nodeagent.sources.base import PollingSource, until
from nodeagent.sources.beat import next_beat

QUICK = Settings(node_name="n7", interval=0.02)


class Scripted(PollingSource):
    def __init__(self, board, *looks):
        super().__init__(QUICK, board, board.sysctls)
        self.deadline = 0.05
        self._looks = iter(looks)

    async def look(self):
        await next(self._looks, self.work)()

    async def work(self):
        self.board.sysctls.set(Sysctls(), valid_for=self.valid_for)


async def hang():
    await asyncio.Event().wait()


async def crash():
    raise KeyError("nonsense")


async def test_a_crash_and_a_hang_are_named_and_survived(board, caplog):
    problems = []
    board.sysctls.on_change(lambda: problems.append(board.sysctls.problem))
    task = asyncio.create_task(keep_running(Scripted(board, crash, crash, hang)))
    assert await until(lambda: board.sysctls.value, 30)
    task.cancel()
    assert problems == ["internal error: KeyError('nonsense')", "no answer within 50 ms", None]
    assert len(caplog.records) == 1


async def test_a_fact_that_is_not_confirmed_goes_stale(board):
    board.sysctls.set(Sysctls(), valid_for=0.01)
    await asyncio.sleep(0.02)
    assert board.sysctls.fact().problem.startswith("no update for")


async def test_a_storm_of_changes_cannot_keep_every_look_from_ending(board, start):
    class Slow(Scripted):
        restartable = True

        async def work(self):
            await asyncio.sleep(0.1)
            await super().work()

    source = Slow(board)
    source.deadline = 30
    start(source)
    assert await until(lambda: source.wake(afresh=True) or board.sysctls.value, 30)


def test_looks_share_a_beat_that_keeps_within_the_jitter():
    beats = [next_beat(1000.0, 5, 5)]
    for _ in range(200):
        beats.append(next_beat(beats[-1] + 0.002, 5, 5))
    gaps = [later - earlier for earlier, later in pairwise(beats)]
    assert 4.5 <= min(gaps) < max(gaps) <= 5.5
    assert next_beat(beats[0] + 2, 5, 5) == beats[1]
    assert next_beat(beats[0], 30, 5) == beats[6]
