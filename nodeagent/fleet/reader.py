"""Fetches one agent's metrics, through the API server's pod proxy or directly."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Literal
from urllib.parse import quote

import aiohttp

from nodeagent.fleet.inventory import AgentPod, Member
from nodeagent.fleet.verdict import NOT_AN_AGENT, Verdict, no_verdict, read_verdict
from nodeagent.kube.client import Client
from nodeagent.kube.credentials import Credentials
from nodeagent.kube.errors import ApiError, Forbidden, NotFound, Throttled, TimedOut, Unauthorized
from nodeagent.kube.server import Server

Route = Literal["auto", "proxy", "direct"]
MAX_METRICS = 1 << 20
_SILENT = "the agent does not answer"

# An agent's certificate seldom names its address, and nothing secret is sent or received.
_ANONYMOUS = Credentials(origin="an anonymous caller", insecure=True)


class Reader:
    def __init__(self, api: Client, agents: aiohttp.ClientSession, route: Route, port: int, timeout: float) -> None:
        self.proxy_refusal: Forbidden | None = None
        self._api = replace(api, timeout=timeout)
        self._agents = agents
        self._route = route
        self._port = port
        self._schemes = ("http", "https")  # the one that last worked comes first

    async def read(self, member: Member, pod: AgentPod | None) -> Verdict:
        if pod and not pod.running:
            return no_verdict(member.name, "the agent's pod is not running", f"{pod.name} is {pod.phase}")
        if pod and self._route != "direct":
            try:
                return await self._by_either_scheme(member, lambda scheme: self._proxied(pod, scheme))
            except Forbidden as error:
                self.proxy_refusal = error
                if self._route == "proxy":
                    return no_verdict(member.name, "the pod proxy is forbidden")
            except ApiError as error:
                return no_verdict(member.name, _SILENT, str(error))
        if self._route == "proxy":
            return no_verdict(member.name, "there is no agent pod")
        return await self._read_directly(member, pod)

    async def _read_directly(self, member: Member, pod: AgentPod | None) -> Verdict:
        if not (address := member.address):
            return no_verdict(member.name, "the Node has no address")
        port = (pod and pod.port) or self._port
        try:
            return await self._by_either_scheme(member, lambda scheme: self._direct(Server(address, port, scheme)))
        except (Unauthorized, Forbidden, NotFound):  # an agent gives its metrics to anyone
            return no_verdict(member.name, NOT_AN_AGENT)
        except ApiError as error:
            return no_verdict(member.name, _SILENT if pod else "no agent was found", str(error))

    def _proxied(self, pod: AgentPod, scheme: str) -> tuple[Client, str]:
        """The API server takes the credentials off the request before it passes it on."""
        target = f"{scheme}:{quote(pod.name, safe='')}:{pod.port or self._port}"
        return self._api, f"/api/v1/namespaces/{quote(pod.namespace, safe='')}/pods/{target}/proxy/metrics"

    def _direct(self, agent: Server) -> tuple[Client, str]:
        return Client(self._agents, agent, lambda: _ANONYMOUS, self._api.timeout), "/metrics"

    async def _by_either_scheme(self, member: Member, locate: Callable[[str], tuple[Client, str]]) -> Verdict:
        first, second = self._schemes
        try:
            return await _fetch(member, *locate(first))
        except (TimedOut, Unauthorized, Forbidden, NotFound, Throttled):
            raise  # the scheme is not to blame
        except ApiError:
            verdict = await _fetch(member, *locate(second))
        self._schemes = (second, first)
        return verdict


async def _fetch(member: Member, client: Client, path: str) -> Verdict:
    # The age of the last run goes by the agent's own clock, which the proxy passes on.
    clock = [time.time()]
    metrics = await replace(client, on_server_time=clock.append).read(path, MAX_METRICS)
    return read_verdict(member.name, bytes(metrics), clock[-1])
