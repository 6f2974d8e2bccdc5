"""Checks a reader's token with the API, at a rate that no caller can raise."""

import asyncio
import base64
import hashlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import TypeVar

import msgspec

from nodeagent.kube.client import Client
from nodeagent.kube.errors import ApiError, Forbidden
from nodeagent.model.readers import ACCOUNT, AUDIENCE, TOKEN_SECONDS

MAX_TOKEN = 8192
MOST_REMEMBERED = 256  # tokens, and callers
REVIEW_TIMEOUT = 4.0
# Reviews that do not pass: so many at once, then one in so many seconds. One caller cannot use up the agent's share.
FAILURES_OF_ALL = 20, 5.0
FAILURES_OF_ONE = 5, 30.0
_REVIEWS = "/apis/authentication.k8s.io/v1/tokenreviews"

K = TypeVar("K")
V = TypeVar("V")


class Denied(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class _Claims(msgspec.Struct):
    sub: str
    aud: str | list[str]
    exp: float


class _User(msgspec.Struct):
    username: str = ""


class _Outcome(msgspec.Struct):
    authenticated: bool = False
    audiences: list[str] = []
    user: _User = msgspec.field(default_factory=_User)


class _Review(msgspec.Struct):
    status: _Outcome


@dataclass
class _Allowance:
    burst: int
    period: float
    _full_at: float = 0.0

    def is_left(self, now: float) -> bool:
        return self._full_at - now <= (self.burst - 1) * self.period

    def take(self, now: float) -> None:
        self._full_at = max(self._full_at, now) + self.period

    def give_back(self) -> None:
        self._full_at -= self.period


class Readers:
    def __init__(
        self,
        namespace: str,
        api: Callable[[], Awaitable[Client]],
        cluster_time: Callable[[], float],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._user = f"system:serviceaccount:{namespace}:{ACCOUNT}"
        self._api = api
        self._cluster_time = cluster_time
        self._clock = clock
        self._passed: dict[bytes, float] = {}  # until when
        self._under_review: dict[bytes, asyncio.Task[Denied | None]] = {}
        self._of_all = _Allowance(*FAILURES_OF_ALL)
        self._of_caller: dict[str, _Allowance] = {}

    async def admit(self, token: str, caller: str) -> None:
        """Raises Denied."""
        claims = self._claims(token)
        key = hashlib.sha256(token.encode()).digest()
        if self._passed.get(key, 0) > self._clock():
            return
        if key not in self._under_review:
            self._under_review[key] = asyncio.create_task(self._review(key, token, claims, self._charge(caller)))
        if denial := await asyncio.shield(self._under_review[key]):
            raise denial

    def _claims(self, token: str) -> _Claims:
        """They are only the caller's word: enough to refuse on, at no cost to the API, and never to admit."""
        try:
            if len(token) > MAX_TOKEN or not token.isascii():
                raise ValueError
            _, payload, _ = token.split(".")
            claims = msgspec.json.decode(base64.urlsafe_b64decode(payload + "=="), type=_Claims)
        except (ValueError, RecursionError):
            raise Denied(HTTPStatus.UNAUTHORIZED, "The token is not a ServiceAccount's.") from None
        if claims.aud not in (AUDIENCE, [AUDIENCE]):
            raise Denied(HTTPStatus.UNAUTHORIZED, f"The token was made for another audience than {AUDIENCE}.")
        if claims.sub != self._user:
            raise Denied(HTTPStatus.UNAUTHORIZED, f"This agent accepts only the tokens of {self._user}.")
        if claims.exp <= self._cluster_time():
            raise Denied(HTTPStatus.UNAUTHORIZED, "The token has expired.")
        return claims

    def _charge(self, caller: str) -> list[_Allowance]:
        now = self._clock()
        allowances = [self._of_all, self._of_caller.get(caller) or _Allowance(*FAILURES_OF_ONE)]
        if not all(allowance.is_left(now) for allowance in allowances):
            raise Denied(HTTPStatus.TOO_MANY_REQUESTS, "Too many tokens have failed their check. Ask again in 30 s.")
        for allowance in allowances:
            allowance.take(now)
        _remember(self._of_caller, caller, allowances[1])
        return allowances

    async def _review(self, key: bytes, token: str, claims: _Claims, charged: list[_Allowance]) -> Denied | None:
        request = {"spec": {"token": token, "audiences": [AUDIENCE]}}
        try:
            async with asyncio.timeout(REVIEW_TIMEOUT):
                outcome = (await (await self._api()).create(_REVIEWS, request, _Review, "create tokenreviews")).status
        except Forbidden:
            words = "The agent may not create TokenReviews, so it cannot check the token. Apply this release's RBAC."
            return Denied(HTTPStatus.SERVICE_UNAVAILABLE, words)
        except (ApiError, TimeoutError):  # the details name the node's files and addresses, and the caller is unknown
            words = "The agent gets no answer from the API, so it cannot check the token."
            return Denied(HTTPStatus.SERVICE_UNAVAILABLE, words)
        finally:
            del self._under_review[key]
        # An authenticator that knows no audiences passes a token, and returns none.
        if not (outcome.authenticated and AUDIENCE in outcome.audiences and outcome.user.username == self._user):
            return Denied(HTTPStatus.UNAUTHORIZED, "The API does not accept the token.")
        for allowance in charged:
            allowance.give_back()
        _remember(self._passed, key, self._clock() + min(claims.exp - self._cluster_time(), TOKEN_SECONDS))
        return None


def _remember(table: dict[K, V], key: K, value: V) -> None:
    table.pop(key, None)
    table[key] = value
    if len(table) > MOST_REMEMBERED:
        del table[next(iter(table))]
