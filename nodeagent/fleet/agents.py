"""Asks agents from a workstation, through the API server's pod proxy or directly."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TypeVar
from urllib.parse import quote

import aiohttp
import msgspec

from nodeagent.errors import InputError
from nodeagent.fleet.failures import NO_SUCH_NODE, NOT_AN_AGENT, SILENT, AgentError, refusal_of
from nodeagent.fleet.inventory import AgentPod, Member, list_agent_pods, list_members, note_on_windows, runs_windows
from nodeagent.fleet.login import log_in
from nodeagent.fleet.scope import Scope
from nodeagent.kube.client import Client
from nodeagent.kube.credentials import Credentials
from nodeagent.kube.errors import ApiError, Forbidden, NotFound, Throttled, TimedOut, TooLarge, Unauthorized
from nodeagent.kube.reply import Reply
from nodeagent.kube.server import Server
from nodeagent.kube.transport import new_session
from nodeagent.model.readers import ACCOUNT, AUDIENCE, TOKEN_HEADER, TOKEN_SECONDS, VERSION_HEADER

LIST_TIMEOUT = 30.0
MAX_ANSWER = 16 << 20
LOOK_SECONDS = 10.0  # beyond --timeout, for an agent to check the token and take a fresh look

# An agent's certificate seldom names its address. The user's own credentials never go this way.
_ANONYMOUS = Credentials(origin="an anonymous caller", insecure=True)

T = TypeVar("T")


class _Token(msgspec.Struct):
    token: str


class _Issued(msgspec.Struct):
    status: _Token


@asynccontextmanager
async def connect(scope: Scope) -> AsyncIterator["Agents"]:
    """Raises InputError for the kubeconfig, and for any ApiError that the caller lets out."""
    server, credentials = log_in(scope.kubeconfig, scope.context, scope.api_server)
    # A connection kept for each agent would use up the descriptors, of which macOS allows 256.
    async with new_session(compress=True) as http, new_session(reuse_connections=False, compress=True) as direct:
        api = Client(http, server, lambda: credentials, max(LIST_TIMEOUT, scope.timeout), credentials.proxy)
        try:
            yield Agents(api, direct, scope)
        except ApiError as error:
            raise InputError(f"{error}. {error.hint}" if error.hint else str(error)) from None


class Agents:
    """AgentError is one node's trouble. ApiError is the user's or the API's, and so every node's."""

    def __init__(self, api: Client, direct: aiohttp.ClientSession, scope: Scope) -> None:
        self.api = api  # with the user's own credentials
        self.notes: list[str] = []  # what has limited the work so far, for the user
        self._direct = direct
        self._scope = scope
        self._members: dict[str, Member] = {}
        self._pods: dict[str, AgentPod] = {}
        self._schemes: dict[str, str] = {}  # what has worked, by node
        self._likely_scheme = "http"
        self._token, self._renew_at = "", 0.0
        self._token_lock = asyncio.Lock()

    async def members(self, selector: str | None = None) -> list[Member]:
        """The nodes that could have an agent. After this, asking one of them needs no more lists."""
        found = await list_members(self.api, selector)
        await self._locate(found, None)
        self.notes += note_on_windows([member.name for member in found if runs_windows(member.node)])
        if not found:
            self.notes.append("No node matches the selector." if selector else "The cluster has no nodes.")
        return [member for member in found if not runs_windows(member.node)]

    async def ask(
        self,
        node: str,
        path: str,
        parameters: Mapping[str, str] | None = None,
        *,
        public: bool = False,
        limit: int = MAX_ANSWER,
    ) -> Reply:
        """GET one route. A public one takes no token, and only --timeout. The body is outside text."""
        if node not in self._members:
            await self._locate(await list_members(self.api, name=node), node)
        if node not in self._members:
            raise AgentError(node, NO_SUCH_NODE, "`oc get nodes` lists the names")
        headers = {} if public else {TOKEN_HEADER: await self._reader_token()}
        timeout = self._scope.timeout + (0 if public else LOOK_SECONDS)

        async def by_either_scheme(locate: Callable[[str], tuple[Client, str]]) -> Reply:
            async def get(scheme: str) -> Reply:
                client, prefix = locate(scheme)
                client = replace(client, timeout=timeout)
                reply = await client.relay(prefix + path, parameters or {}, headers, limit, _is_from_an_agent)
                self._schemes[node] = self._likely_scheme = scheme
                return reply

            # A token does not cross the network in clear text to an agent that has TLS.
            first = self._schemes.get(node, self._likely_scheme if public else "https")
            try:
                return await get(first)
            except (TimedOut, Unauthorized, Forbidden, NotFound, Throttled, TooLarge):
                raise  # the scheme is not to blame
            except ApiError:
                if node in self._schemes:
                    raise
                return await get("http" if first == "https" else "https")

        reply = await self._by_either_way(node, by_either_scheme)
        if reply.status != 200:
            raise refusal_of(node, path, reply)
        return reply

    async def each(
        self, nodes: Iterable[str], job: Callable[[str], Awaitable[T]], advance: Callable[[], None] = lambda: None
    ) -> dict[str, T | AgentError]:
        """Runs the job for --concurrency nodes at a time. It should return a digest, as all results are kept."""
        names = list(nodes)
        queue, results = iter(names), dict[str, T | AgentError]()

        async def work() -> None:
            for node in queue:
                try:
                    results[node] = await job(node)
                except AgentError as error:
                    results[node] = error.with_traceback(None)
                advance()

        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(self._scope.concurrency):
                    workers.create_task(work())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return {node: results[node] for node in names}

    async def _locate(self, members: list[Member], node: str | None) -> None:
        try:
            self._pods |= await list_agent_pods(self.api, self._scope.namespace, node) if members else {}
        except Forbidden as error:
            self._note(f"No agent pod could be found: {error}.")
        self._members |= {member.name: member for member in members}

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    async def _reader_token(self) -> str:
        async with self._token_lock:
            if time.monotonic() >= self._renew_at:
                self._token = await self._new_token()
                self._renew_at = time.monotonic() + TOKEN_SECONDS / 2
        return self._token

    async def _new_token(self) -> str:
        namespace = self._scope.namespace
        path = f"/api/v1/namespaces/{quote(namespace, safe='')}/serviceaccounts/{ACCOUNT}/token"
        request = {"spec": {"audiences": [AUDIENCE], "expirationSeconds": TOKEN_SECONDS}}
        try:
            return (await self.api.create(path, request, _Issued, f"create a token for {ACCOUNT}")).status.token
        except Forbidden as error:
            raise Forbidden(str(error), f"Reading reports takes the role {ACCOUNT} in {namespace}.") from None
        except NotFound:
            hint = "The installation is too old, or elsewhere: apply this release's manifests, or give --namespace."
            raise NotFound(f"there is no ServiceAccount {ACCOUNT} in {namespace}", hint) from None

    async def _by_either_way(
        self, node: str, get: Callable[[Callable[[str], tuple[Client, str]]], Awaitable[Reply]]
    ) -> Reply:
        pod, address, via = self._pods.get(node), self._members[node].address, self._scope.via
        port = (pod and pod.port) or self._scope.agent_port
        if pod and not pod.running:
            raise AgentError(node, "the agent's pod is not running", f"{pod.name} is {pod.phase}")
        if pod and via != "direct":
            # The API server takes the user's credentials off the request before it passes it on.
            pods, name = f"/api/v1/namespaces/{quote(pod.namespace, safe='')}/pods", quote(pod.name, safe="")
            try:
                return await get(lambda scheme: (self.api, f"{pods}/{scheme}:{name}:{port}/proxy"))
            except Forbidden:
                self._note(f"The pod proxy could not be used: it needs `get` on pods/proxy in {pod.namespace}.")
                if via == "proxy":
                    raise AgentError(node, "the pod proxy is forbidden") from None
            except TimedOut:
                raise AgentError(node, SILENT, "no whole answer came through the API server's proxy in time") from None
            except ApiError as error:
                raise AgentError(node, SILENT, str(error)) from None
        if via == "proxy":
            raise AgentError(node, "there is no agent pod")
        if not address:
            raise AgentError(node, "the Node has no address")
        try:
            return await get(lambda s: (Client(self._direct, Server(address, port, s), lambda: _ANONYMOUS, 0), ""))
        except (Unauthorized, Forbidden, NotFound):  # an agent's own refusals are replies
            raise AgentError(node, NOT_AN_AGENT) from None
        except ApiError as error:
            raise AgentError(node, SILENT if pod else "no agent was found", str(error)) from None


def _is_from_an_agent(headers: Mapping[str, str]) -> bool:
    return VERSION_HEADER in headers or headers.get("Server") == "nodeagent"
