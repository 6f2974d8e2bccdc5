"""What a caller's tokens can cost the API. tests/fleet/test_workstation.py has the real API's answers."""

import asyncio
import base64
import json
import random

import msgspec
import pytest

from nodeagent.kube.errors import Forbidden, Unreachable
from nodeagent.web.readers import FAILURES_OF_ALL, FAILURES_OF_ONE, MOST_REMEMBERED, Denied, Readers

READER = "system:serviceaccount:nodeagent:nodeagent-reader"
PASSED = {"authenticated": True, "audiences": ["nodeagent"], "user": {"username": READER}}


def token(signature="good", **claims):
    payload = json.dumps({"sub": READER, "aud": ["nodeagent"], "exp": 1600, **claims}).encode()
    return f"e30.{base64.urlsafe_b64encode(payload).decode().rstrip('=')}.{signature}"


class Scene:
    """An API that accepts the signatures that start with `good`."""

    def __init__(self):
        self.now, self.reviews, self.error, self.passed = 1000.0, 0, None, PASSED
        self.readers = Readers("nodeagent", self.client, lambda: self.now, lambda: self.now)

    async def client(self):
        return self

    async def create(self, path, body, kind, action):
        self.reviews += 1
        await asyncio.sleep(0)
        if self.error:
            raise self.error
        return msgspec.convert({"status": self.passed if ".good" in body["spec"]["token"] else {}}, kind)

    async def ask(self, token, caller="api"):
        try:
            await self.readers.admit(token, caller)
        except Denied as denial:
            return f"{denial.status} {denial}"
        return "200"


@pytest.fixture
def scene():
    return Scene()


@pytest.mark.parametrize(
    ("offered", "words"),
    [
        (token(exp=1000), "has expired"),
        (token(aud=["https://kubernetes.default.svc"]), "another audience"),
        (token(aud=["nodeagent", "vault"]), "another audience"),
        (token(sub=READER.replace(":nodeagent:", ":shop:")), "only the tokens of"),
        (token("x" * 9000), "not a ServiceAccount's"),
        ("sha256~abc", "not a ServiceAccount's"),
        ("", "not a ServiceAccount's"),
    ],
    ids=range(7),
)
async def test_a_token_that_could_not_pass_costs_no_review(scene, offered, words):
    answer = await scene.ask(offered)
    assert (answer[:3], words in answer, scene.reviews) == ("401", True, 0)


async def test_no_damaged_token_is_a_crash(scene):
    chance = random.Random(1)
    for _ in range(2000):
        text = list(token("bad"))
        text[chance.randrange(len(text))] = chance.choice(["", ".", "=", "\udcff", "é", "A", "_", " "])
        assert (await scene.ask("".join(text)))[:3] in ("401", "429")


async def test_a_token_is_reviewed_once_and_serves_without_the_api_until_it_expires(scene):
    assert set(await asyncio.gather(*(scene.ask(token()) for _ in range(30)))) == {"200"}
    scene.error, scene.now = Unreachable("down"), 1599
    assert (await scene.ask(token()), scene.reviews) == ("200", 1)
    assert (await scene.ask(token("good too"))).startswith("503 The agent gets no answer from the API")
    scene.now = 1600
    assert await scene.ask(token()) == "401 The token has expired."


async def test_a_token_of_a_long_life_is_reviewed_again(scene):
    assert await scene.ask(token(exp=9999)) == "200"
    scene.now, scene.passed = 1601, {}
    assert await scene.ask(token(exp=9999)) == "401 The API does not accept the token."


@pytest.mark.parametrize("change", [{"authenticated": False}, {"audiences": []}, {"user": {"username": "other"}}])
async def test_the_apis_word_counts_and_not_the_tokens(scene, change):
    scene.passed = PASSED | change
    assert (await scene.ask(token())).startswith("401")


async def test_an_agent_without_the_right_to_review_says_so(scene):
    scene.error = Forbidden("no")
    assert "may not create TokenReviews" in await scene.ask(token())


async def test_one_callers_flood_is_cut_short_and_locks_no_reader_out(scene):
    answers = await asyncio.gather(*(scene.ask(token(f"bad{n}"), "flood") for n in range(500)))
    assert (scene.reviews, answers[-1][:3]) == (FAILURES_OF_ONE[0], "429")
    assert {await scene.ask(token(f"good{n}")) for n in range(2 * MOST_REMEMBERED)} == {"200"}
    assert len(scene.readers._passed) == MOST_REMEMBERED


async def test_a_flood_from_many_addresses_is_bounded_too(scene):
    burst, period = FAILURES_OF_ALL
    for n in range(5000):
        scene.now = 1000 + n / 50
        await scene.ask(token(f"bad{n}"), f"caller{n}")
    assert burst < scene.reviews <= burst + 100 / period
