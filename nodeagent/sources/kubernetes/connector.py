"""Chooses the address and the credentials to use."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field, replace

import aiohttp

from nodeagent.kube.client import Client
from nodeagent.kube.discovery import Loader, find_credentials
from nodeagent.kube.errors import ApiError, BadCredentials, Forbidden, Refusal, Unauthorized, Unreachable, Untrusted
from nodeagent.kube.server import Server
from nodeagent.model.facts import ApiSession
from nodeagent.model.text import duration
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.kubernetes.addresses import ADDRESS_HINT, Addresses
from nodeagent.sources.kubernetes.queries import node_query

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


class Connector:
    def __init__(self, settings: Settings, board: Board, addresses: Addresses, http: aiohttp.ClientSession) -> None:
        self._settings = settings
        self._board = board
        self._addresses = addresses
        self._http = http

    async def connect(self, patience: float) -> Connection:
        """Take the first credentials that may read the Node; failing that, the first that the API knows."""
        self._addresses.read_configuration()
        problems: list[ApiError] = []
        dark: set[str] = set()
        restricted = None
        for load in find_credentials(self._settings.host_root, self._settings.kubeconfig):
            try:
                client = await self._first_to_answer(load, dark, patience)
                session = ApiSession(client.server.address, load().origin)
                if await self._may_read_node(client):
                    configured = self._board.api_address.value
                    best = not problems and not restricted and configured and configured.host == client.server.host
                    return Connection(session, client, bool(best))
                restricted = restricted or Connection(session, client, best=False)
            except ApiError as error:
                problems.append(error)
        if restricted:
            return restricted
        # A broken file matters less than what happened to credentials that could be tried.
        raise min(problems, key=lambda error: isinstance(error, BadCredentials), default=NoCredentials())

    async def _may_read_node(self, client: Client) -> bool:
        try:
            await replace(client, timeout=self._settings.probe_timeout).page(node_query(self._settings.node_name))
        except Forbidden:
            return False
        except Unauthorized:
            raise
        except ApiError:
            pass  # a slow or sick server says nothing against the credentials
        return True

    async def _first_to_answer(self, load: Loader, dark: set[str], patience: float) -> Client:
        """Each address gets a head start on the next. Those that stay silent or refuse are added to `dark`."""
        credentials = load()
        credentials.tls()
        attempts: dict[str, asyncio.Task[Client | ApiError]] = {}
        with suppress(TimeoutError):
            try:
                async with asyncio.timeout(patience):
                    while True:
                        servers = self._addresses.candidates(credentials)
                        untried = [server for server in servers if server.address not in dark | attempts.keys()]
                        if untried:
                            attempts[untried[0].address] = asyncio.create_task(self._greet(untried[0], load))
                        if running := [attempt for attempt in attempts.values() if not attempt.done()]:
                            head_start = self._settings.probe_timeout / 4
                            await asyncio.wait(running, timeout=head_start, return_when=asyncio.FIRST_COMPLETED)
                        elif dark or self._addresses.complete:
                            break
                        else:
                            await asyncio.sleep(_NEW_ADDRESS_POLL)
                        for attempt in attempts.values():
                            if attempt.done() and isinstance(client := attempt.result(), Client):
                                return client
            finally:
                for attempt in attempts.values():
                    attempt.cancel()
        raise _why_none_answered(attempts, dark, patience)

    async def _greet(self, server: Server, load: Loader) -> Client | ApiError:
        timeout = 2 * self._settings.probe_timeout
        if not self._settings.one_shot:
            timeout = max(timeout, REQUEST_TIMEOUT)
        client = Client(self._http, server, load, timeout, on_server_time=self._board.set_cluster_time)
        try:
            await client.read("/version")
        except Refusal:
            pass  # any status proves the address
        except ApiError as error:
            return error
        return client


def _why_none_answered(
    attempts: dict[str, asyncio.Task[Client | ApiError]], dark: set[str], patience: float
) -> ApiError:
    problems = []
    for address, attempt in attempts.items():
        problem = attempt.result() if attempt.done() else None
        if not isinstance(problem, Unreachable):
            problem = Unreachable(f"no answer from {address} within {duration(patience)}")
        if not isinstance(problem, Untrusted):  # other credentials may trust it
            dark.add(address)
        problems.append(problem)
    if not problems:
        return Unreachable("no address of the API is known", ADDRESS_HINT)
    return problems[0]
