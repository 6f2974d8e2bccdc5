"""Chooses the address and the credentials to use."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

import aiohttp

from nodeagent.kube.client import Client
from nodeagent.kube.discovery import Loader, find_credentials
from nodeagent.kube.errors import ApiError, BadCredentials, Forbidden, Refusal, Unauthorized, Unreachable, Untrusted
from nodeagent.kube.queries import node_query
from nodeagent.kube.server import Server
from nodeagent.model.facts import ApiSession
from nodeagent.model.text import duration
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.kubernetes.addresses import ADDRESS_HINT, Addresses

REQUEST_TIMEOUT = 15.0
_NEW_ADDRESS_POLL = 0.01


class NoCredentials(ApiError):
    def __init__(self) -> None:
        super().__init__(
            "no credentials for the API were found",
            "Give --kubeconfig, run as root to use the kubelet's, or in a container give --host-root.",
        )


@dataclass(frozen=True)
class Connection:
    session: ApiSession
    client: Client = field(compare=False)
    best: bool = field(compare=False)  # there is no better address or credentials to go back to


@dataclass(frozen=True)
class _Greeting:
    client: Client
    error: ApiError | None


class Connector:
    def __init__(self, settings: Settings, board: Board, addresses: Addresses, http: aiohttp.ClientSession) -> None:
        self._settings = settings
        self._board = board
        self._addresses = addresses
        self._http = http

    async def connect(self, patience: float) -> Connection:
        """Take the first credentials that may list the Node; failing that, the first that the API knows."""
        self._addresses.read_configuration()
        problems: list[ApiError] = []
        dark: set[str] = set()
        restricted = None
        for load in find_credentials(self._settings.host_root, self._settings.kubeconfig):
            try:
                greeting = await self._first_to_answer(load, dark, patience)
                client, session = greeting.client, ApiSession(greeting.client.server.address, load().origin)
            except ApiError as error:
                problems.append(error)
                continue
            if isinstance(greeting.error, Unauthorized):
                problems.append(greeting.error)
            elif isinstance(greeting.error, Forbidden):
                restricted = restricted or Connection(session, client, best=False)
            else:  # a slow or sick server says nothing against the credentials
                configured = self._board.api_address.value
                best = not problems and not restricted and configured and configured.host == client.server.host
                return Connection(session, client, bool(best))
        if restricted:
            return restricted
        # A broken file matters less than what happened to credentials that could be tried.
        raise min(problems, key=lambda error: isinstance(error, BadCredentials), default=NoCredentials())

    async def _first_to_answer(self, load: Loader, dark: set[str], patience: float) -> _Greeting:
        """Each address gets a head start on the next. Those that stay silent or refuse are added to `dark`."""
        credentials = load()
        credentials.tls()
        attempts: dict[str, asyncio.Task[_Greeting]] = {}
        untried: list[Server] = []
        with suppress(TimeoutError):
            try:
                async with asyncio.timeout(patience):
                    while True:
                        servers = self._addresses.candidates(credentials)
                        untried = [server for server in servers if server.address not in dark | attempts.keys()]
                        if untried:
                            server = untried.pop(0)
                            attempts[server.address] = asyncio.create_task(self._greet(server, load))
                        if running := [attempt for attempt in attempts.values() if not attempt.done()]:
                            head_start = self._settings.probe_timeout / 4
                            await asyncio.wait(running, timeout=head_start, return_when=asyncio.FIRST_COMPLETED)
                        elif dark or self._addresses.complete:
                            break
                        else:
                            await asyncio.sleep(_NEW_ADDRESS_POLL)
                        for greeting in (attempt.result() for attempt in attempts.values() if attempt.done()):
                            if isinstance(greeting.error, Refusal | None):  # any status proves the address
                                return greeting
            finally:
                for attempt in attempts.values():
                    attempt.cancel()
        dark.update(server.address for server in untried)  # or the next credentials would take as long again
        raise _why_none_answered(attempts, dark, patience)

    async def _greet(self, server: Server, load: Loader) -> _Greeting:
        """Asking for the Node tries the address and the credentials in one round trip."""
        timeout = 2 * self._settings.probe_timeout
        if not self._settings.one_shot:
            timeout = max(timeout, REQUEST_TIMEOUT)
        client = Client(self._http, server, load, timeout, on_server_time=self._board.set_cluster_time)
        requests: list[asyncio.Task[object]] = []
        try:
            requests.append(asyncio.create_task(client.page(node_query(self._settings.node_name), lambda _: None)))
            done, _ = await asyncio.wait(requests, timeout=self._settings.probe_timeout)
            if not done:  # a server that waits for etcd still answers this
                requests.append(asyncio.create_task(client.read("/version")))
                done, _ = await asyncio.wait(requests, return_when=asyncio.FIRST_COMPLETED)
            next(request for request in requests if request in done).result()
        except ApiError as error:
            return _Greeting(client, error)
        finally:
            for request in requests:
                request.cancel()
            await asyncio.gather(*requests, return_exceptions=True)
        return _Greeting(client, None)


def _why_none_answered(attempts: dict[str, asyncio.Task[_Greeting]], dark: set[str], patience: float) -> ApiError:
    problems = []
    for address, attempt in attempts.items():
        problem = attempt.result().error if attempt.done() else None
        problems.append(problem or Unreachable(f"no answer from {address} within {duration(patience)}"))
        if not isinstance(problem, Untrusted):  # other credentials may trust it
            dark.add(address)
    return problems[0] if problems else Unreachable("no address of the API is known", ADDRESS_HINT)
