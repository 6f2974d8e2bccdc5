"""One call to the canary, through mp0. Whatever has that address may answer, so the answer is outside text."""

import asyncio
import socket
from contextlib import ExitStack
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from nodeagent.canary import protocol
from nodeagent.model.addresses import address, join_host_port, split_host_port
from nodeagent.model.facts import Phase, Probe
from nodeagent.model.text import duration, printable
from nodeagent.sources.probes.attempt import CONNECTED, Attempt, connect, open_socket

MAX_ANSWER = 8 << 10
_OTHER_VERSION = "is of another version, or is no canary"
_Count = Annotated[int, Meta(ge=0, le=64)]


class Sample(Struct):
    sent: Annotated[int, Meta(ge=1, le=64)]
    lost: _Count
    errors: _Count
    code: Annotated[int, Meta(ge=0, le=15)]

    def __post_init__(self) -> None:
        if self.lost + self.errors > self.sent:
            raise ValueError("more failures than queries")


class Result(Struct):
    target: str
    failed_phase: protocol.FailedPhase | None
    detail: str
    seconds: Annotated[float, Meta(ge=0, le=3600)]
    tries: Annotated[int, Meta(ge=1, le=64)]
    refused: bool
    sample: Sample | None = None

    def __post_init__(self) -> None:
        """The target goes into labels, traces and commands, so only an address and a port will do."""
        host, port = split_host_port(self.target)
        if "%" in host:
            raise ValueError("an address with a zone")
        self.target = join_host_port(address(host), port)

    @property
    def failures(self) -> int:
        return self.tries if self.failed_phase else self.tries - 1

    def probe(self, usual_phase: Phase) -> Probe:
        seconds = {self.failed_phase or usual_phase: self.seconds}
        return Probe(self.target, self.failed_phase, printable(self.detail, 120), seconds=seconds, vantage="pod")


class Answer(Struct):
    protocol: int
    round: int
    vip: Result
    dns: Annotated[tuple[Result, ...], Meta(max_length=protocol.MAX_NAME_SERVERS)]
    outside: Annotated[tuple[Result, ...], Meta(max_length=protocol.MAX_OUTSIDE_TARGETS)] = ()
    outside_targets: _Count = 0


class NoAnswer(NamedTuple):
    why: str  # completes "the canary ..."
    silent: bool = False


class Call(NamedTuple):
    reach: Probe
    reply: Answer | NoAnswer


def answer_patience(timeout: float) -> float:
    """The canary's connect, handshake and request each get the timeout."""
    return 3 * timeout + 0.5


async def call(host: str, question: protocol.Question) -> Call:
    connected: list[socket.socket] = []
    with ExitStack() as closing:

        async def steps(attempt: Attempt) -> str:
            connection = closing.enter_context(open_socket(host))
            detail = await connect(connection, (host, protocol.PORT), attempt, by_mp0=True)
            if detail == CONNECTED:
                connected.append(connection)
            return detail

        reach = await Attempt(join_host_port(host, protocol.PORT), "route").run(steps, question.timeout)
        if connected:
            return Call(reach, await _ask(connected[0], question))
    return Call(reach, NoAnswer("is starting or stopping") if reach.ok else NoAnswer("cannot be reached", silent=True))


async def _ask(connection: socket.socket, question: protocol.Question) -> Answer | NoAnswer:
    loop, response = asyncio.get_running_loop(), b""
    patience = answer_patience(question.timeout)
    try:
        async with asyncio.timeout(patience):
            await loop.sock_sendall(connection, f"GET {question.path} HTTP/1.0\r\n\r\n".encode())
            while len(response) <= MAX_ANSWER and (chunk := await loop.sock_recv(connection, MAX_ANSWER)):
                response += chunk
    except TimeoutError:
        return NoAnswer(f"took the connection, but did not answer within {duration(patience)}", silent=True)
    except OSError:
        response = b""
    return read_answer(response)


def read_answer(response: bytes) -> Answer | NoAnswer:
    if not response:
        return NoAnswer("closed the connection, as it does when it stops")
    head, _, body = response.partition(b"\r\n\r\n")
    if head.split()[1:2] == [b"503"]:
        return NoAnswer("cannot probe: see its log", silent=True)
    if len(response) > MAX_ANSWER:
        return NoAnswer(_OTHER_VERSION)
    try:
        answer = msgspec.json.decode(body, type=Answer)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return NoAnswer(_OTHER_VERSION)
    return answer if answer.protocol == protocol.VERSION else NoAnswer(_OTHER_VERSION)
