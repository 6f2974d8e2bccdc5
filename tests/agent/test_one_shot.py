"""Which of an audit's differences a one-shot counts, from one reading to the next."""

from types import SimpleNamespace

import pytest

from nodeagent.agent import one_shot
from nodeagent.model.facts.audits import Audited, Difference
from nodeagent.sources.board import Board


@pytest.mark.parametrize(
    ("readings", "counted", "is_untried"),
    [
        ([""], "", False),
        (["a", ""], "", False),
        (["ab", "ab"], "ab", False),
        (["ab", "a", "a"], "a", False),
        (["a", "ab", "ab"], "ab", False),
        (["a", "ab", "abc"], "ab", False),
        (["abc", "bc", "c"], "", True),  # as when several networks are deleted
    ],
)
async def test_a_difference_counts_once_two_readings_agree(monkeypatch, readings, counted, is_untried):
    board, left = Board(), list(readings)

    async def read_again(facts):
        if facts == {"audits"}:
            found = tuple(Difference("PodPortBroken", name, "is wrong", network="blue") for name in left.pop(0))
            board.audits.set({"pods": Audited(3, found)}, valid_for=None)

    monkeypatch.setattr(one_shot, "READ_AGAIN_AFTER", 0)
    await read_again({"audits"})
    await one_shot._confirm_audits(SimpleNamespace(board=board, read_again=read_again))
    audited = board.audits.value["pods"]
    assert ("".join(each.subject for each in audited.differences), left) == (counted, [])
    assert (bool(audited.untried), bool(audited.waiting)) == (is_untried, counted != readings[-1])
