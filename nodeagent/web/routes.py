"""What each route answers."""

import logging
import math
import re
import zlib
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import NamedTuple

from aiohttp.web_request import BaseRequest
from aiohttp.web_response import Response

from nodeagent import __version__
from nodeagent.agent.agent import Agent
from nodeagent.errors import InputError
from nodeagent.model.readers import NO_SUCH_PAGE, VERSION_HEADER
from nodeagent.model.snapshot import Assessment
from nodeagent.model.text import printable
from nodeagent.ovn.audits.frame import Untried
from nodeagent.render.incidents import render_timeline, timeline
from nodeagent.render.json import render_json
from nodeagent.render.metrics import MetricsPage
from nodeagent.render.page import CONTENT_SECURITY_POLICY, render_landing_page, render_page
from nodeagent.render.text import render_history, render_text
from nodeagent.render.trace import render_trace, render_trace_json
from nodeagent.snapshot_file import encode_snapshot
from nodeagent.sources.ovs.scanner import TooManyScans
from nodeagent.sources.trace.gate import TooManyTraces
from nodeagent.trace.request import parse_request
from nodeagent.web.access import Access
from nodeagent.web.readers import Denied
from nodeagent.web.scans import answer_audit
from nodeagent.web.tls import TLS

HISTORY_SCHEMA = 1
_ONE_PACKET = 1000
_GZIP_LEVEL, _AS_GZIP = 4, 16 + zlib.MAX_WBITS
_PACKED = "application/gzip"
_MEDIA_TYPES = {"text": "text/plain", "json": "application/json", "html": "text/html"}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": CONTENT_SECURITY_POLICY,
    "Server": "nodeagent",
    "X-Content-Type-Options": "nosniff",
    VERSION_HEADER: __version__,
}

log = logging.getLogger(__name__)


class _Route(NamedTuple):
    handler: Callable[[BaseRequest], Awaitable[Response]]
    is_public: bool


class Routes:
    def __init__(self, agent: Agent, access: Access) -> None:
        self._agent = agent
        self._access = access
        self._metrics_page = MetricsPage()
        self._last_failure = ""
        self._routes = {
            "/": _Route(self._landing_page, is_public=True),
            "/metrics": _Route(self._metrics, is_public=True),
            "/healthz": _Route(self._healthz, is_public=True),
            "/diagnose": _Route(self._diagnose, is_public=False),
            "/history": _Route(self._history, is_public=False),
            "/incidents": _Route(self._incidents, is_public=False),
            "/incident": _Route(self._incident, is_public=False),
            "/snapshot": _Route(self._snapshot, is_public=False),
            "/trace": _Route(self._trace, is_public=False),
            "/audit": _Route(self._audit, is_public=False),
        }

    async def answer(self, request: BaseRequest, tls: TLS | None) -> Response:
        try:
            response = await self._dispatch(request, tls)
        except Denied as denial:
            challenge = {"WWW-Authenticate": 'Bearer realm="nodeagent"'}
            response = _line(denial.status, str(denial), challenge if denial.status == 401 else None)
        except InputError as error:
            response = _line(HTTPStatus.BAD_REQUEST, printable(str(error)))
        except Exception as error:
            if repr(error) != self._last_failure:  # once, however often it is asked
                log.exception("Could not answer %s", printable(request.path))
            self._last_failure = repr(error)
            response = _line(HTTPStatus.INTERNAL_SERVER_ERROR, "Internal error. The agent's log has the details.")
        response.headers.update(_HEADERS)
        _compress_if_asked(request, response)
        return response

    async def _dispatch(self, request: BaseRequest, tls: TLS | None) -> Response:
        if not self._access.may_connect(request, tls):
            return _line(HTTPStatus.FORBIDDEN, "The client certificate has no name in client_allowed_sans.")
        route = self._routes.get(request.path)
        if route is None:
            return _line(HTTPStatus.NOT_FOUND, f"{NO_SUCH_PAGE} There are: {' '.join(self._routes)}")
        if request.method not in ("GET", "HEAD"):
            return _line(HTTPStatus.METHOD_NOT_ALLOWED, "The agent only reads: use GET.", {"Allow": "GET, HEAD"})
        if not route.is_public:
            await self._access.admit(request, tls)
        return await route.handler(request)

    async def _latest(self) -> Assessment:
        """Only just after start is there none, and an empty answer then could pass for a healthy one."""
        return self._agent.latest or await self._agent.fresh()

    async def _landing_page(self, request: BaseRequest) -> Response:
        return _document("html", render_landing_page(self._agent.settings.node_name))

    async def _metrics(self, request: BaseRequest) -> Response:
        body, content_type = self._metrics_page.render(await self._latest(), request.headers.get("Accept", ""))
        return Response(body=body, headers={"Content-Type": content_type})

    async def _healthz(self, request: BaseRequest) -> Response:
        if self._agent.is_working():
            return _line(HTTPStatus.OK, "ok")
        return _line(HTTPStatus.SERVICE_UNAVAILABLE, "The agent has stopped running its checks.")

    async def _diagnose(self, request: BaseRequest) -> Response:
        form = _wanted_format(request, ("text", "json", "html"))
        report = (await self._agent.fresh()).report
        if form == "json":
            return _document(form, render_json(report))
        return _document(form, render_page(report) if form == "html" else render_text(report))

    async def _history(self, request: BaseRequest) -> Response:
        form = _wanted_format(request, ("text", "json"))
        latest = await self._latest()
        entries = latest.memory.history
        if form == "json":
            changes = {"schema": HISTORY_SCHEMA, "node": latest.report.node, "history": entries}
            return _document(form, render_json(changes))
        return _document(form, render_history(entries))

    async def _incidents(self, request: BaseRequest) -> Response:
        form = _wanted_format(request, ("text", "json"))
        await self._latest()
        record = self._agent.incidents.listing()
        return _document(form, render_json(record) if form == "json" else render_timeline(timeline([record], None)))

    async def _incident(self, request: BaseRequest) -> Response:
        number = request.query.get("id", "")
        if not re.fullmatch("[0-9]{1,20}", number):
            raise InputError("Ask for /incident?id=ID, with the id of a snapshot in /incidents?format=json.")
        if packed := await self._agent.incidents.packed_snapshot(int(number)):
            return Response(body=packed, content_type=_PACKED)
        return _line(HTTPStatus.GONE, "That snapshot is no longer kept.")

    async def _snapshot(self, request: BaseRequest) -> Response:
        return _document("json", encode_snapshot((await self._agent.fresh()).snapshot))

    async def _audit(self, request: BaseRequest) -> Response:
        try:
            return _document(
                "json", await answer_audit(self._agent.scanner, (await self._latest()).snapshot, request.query)
            )
        except Untried as why:
            return _line(HTTPStatus.SERVICE_UNAVAILABLE, str(why))
        except TooManyScans as refusal:
            return _busy("Audits have had their share of OVN's time.", refusal.wait)

    async def _trace(self, request: BaseRequest) -> Response:
        form = _wanted_format(request, ("text", "json"))
        query = request.query
        protocol = query.get("protocol", "tcp").lower()
        if not {"source", "dest"} <= query.keys() <= {"source", "dest", "protocol", "format", "network", "tunnel"}:
            raise InputError(
                "Ask for /trace?source=SOURCE&dest=ADDRESS:PORT, and optionally protocol, network, format."
            )
        if protocol not in ("tcp", "udp"):
            raise InputError("protocol must be one of: tcp, udp.")
        wanted = parse_request(
            query["source"],
            query["dest"],
            udp=protocol == "udp",
            network=query.get("network", ""),
            tunnel=query.get("tunnel", ""),
        )
        await self._latest()  # just after start, the node's routes are not read yet
        try:
            trace = await self._agent.tracer.trace(wanted)
        except TooManyTraces as refusal:
            return _busy("Traces have had their share of OVS's time.", refusal.wait)
        return _document(form, render_trace_json(trace) if form == "json" else render_trace(trace))


def _wanted_format(request: BaseRequest, offered: Sequence[str]) -> str:
    """`?format=`, else the one that Accept names with the most weight, else the first."""
    if (asked := request.query.get("format")) is not None:
        if asked.lower() not in offered:
            raise InputError(f"format must be one of: {', '.join(offered)}.")
        return asked.lower()
    forms = {_MEDIA_TYPES[form]: form for form in offered}
    best, best_weight = offered[0], 0.0
    for item in request.headers.get("Accept", "").lower().replace(" ", "").split(","):
        with suppress(ValueError):
            weight = float(item.partition(";q=")[2] or 1)
            if (form := forms.get(item.partition(";")[0])) and weight > best_weight:
                best, best_weight = form, weight
    return best


def _compress_if_asked(request: BaseRequest, response: Response) -> None:
    """A node with a narrow or lossy port may get a few packets out, and not twenty."""
    accepted = request.headers.get("Accept-Encoding", "").lower().replace(" ", "").split(",")
    is_asked = any(re.fullmatch(r"gzip(;q=(1|0?\.0*[1-9])[\d.]*)?", item) for item in accepted)
    is_wanted = is_asked and response.content_type != _PACKED
    if is_wanted and isinstance(response.body, bytes) and len(response.body) > _ONE_PACKET:
        response.body = zlib.compress(response.body, _GZIP_LEVEL, _AS_GZIP)
        response.headers["Content-Encoding"] = "gzip"


def _document(form: str, content: str | bytes) -> Response:
    body = content.encode() if isinstance(content, str) else content
    return Response(body=body, content_type=_MEDIA_TYPES[form], charset="utf-8")


def _busy(why: str, seconds: float) -> Response:
    wait = math.ceil(seconds)
    return _line(HTTPStatus.TOO_MANY_REQUESTS, f"{why} Ask again in {wait} s.", {"Retry-After": str(wait)})


def _line(status: HTTPStatus, text: str, headers: dict[str, str] | None = None) -> Response:
    return Response(status=status, text=f"{text}\n", headers=headers)
