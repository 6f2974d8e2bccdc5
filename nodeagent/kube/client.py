"""Get, list and watch, against one server with one set of credentials."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Literal, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec

from nodeagent.kube import errors
from nodeagent.kube.discovery import Loader
from nodeagent.kube.errors import ApiError
from nodeagent.kube.objects import Object, ObjectT, Query, Wire
from nodeagent.kube.reply import Reply
from nodeagent.kube.server import Server
from nodeagent.kube.transport import connection_error, read_body, read_lines, read_list
from nodeagent.model.facts.kubernetes import CREDENTIALS_REFUSED
from nodeagent.model.text import duration, printable

MAX_BODY = 4 << 20
# The API server stores up to 2 MiB, and JSON writes a character such as < as six.
MAX_OBJECT = 16 << 20
PAGE_SIZE = 500
MAX_PAGES = 100
MAX_RETRY_AFTER = 300

T = TypeVar("T")


class Page(Wire, frozen=True):
    resource_version: str
    next_page: str = msgspec.field(default="", name="continue")


class _List(Wire, frozen=True):
    metadata: Page
    items: msgspec.Raw


class _Event(Wire, frozen=True):
    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"]
    object: msgspec.Raw


class _StatusDetails(Wire, frozen=True):
    retry_after_seconds: int = 0


class _Status(Wire, frozen=True):
    code: int = 0
    message: str = ""
    details: _StatusDetails = _StatusDetails()


@dataclass(frozen=True)
class Client:
    """Every method raises `ApiError`, and nothing else, for whatever the network or the server does."""

    http: aiohttp.ClientSession
    server: Server
    load_credentials: Loader
    timeout: float
    proxy: str | None = None
    on_server_time: Callable[[float], None] | None = None

    async def read(self, path: str, limit: int = MAX_BODY) -> bytearray:
        async with self._request(path, {}, "*/*", f"get {path}") as response:
            return await read_body(response, limit)

    async def relay(
        self,
        path: str,
        parameters: Mapping[str, str],
        headers: Mapping[str, str],
        limit: int,
        is_relayed: Callable[[Mapping[str, str]], bool],
    ) -> Reply:
        """An error status is a reply too, if its headers show that it came from behind the server's proxy."""
        action = f"get {path.rpartition('/proxy')[2]}"
        request = self._request(path, parameters, "*/*", action, extra_headers=headers, is_relayed=is_relayed)
        async with request as response:
            return Reply(response.status, response.headers, bytes(await read_body(response, limit)), _time(response))

    async def create(self, path: str, body: object, kind: type[T], action: str) -> T:
        """Only for tokens and their reviews, which the API does not store."""
        async with self._request(path, {}, "application/json", action, body=body) as response:
            return _decode(await read_body(response, MAX_BODY), kind)

    async def get(self, query: Query[ObjectT]) -> ObjectT | None:
        path = f"{query.path}/{quote(query.name or '', safe='')}"
        try:
            async with self._request(path, {}, query.accept("PartialObjectMetadata"), f"get {query}") as response:
                return _decode(await read_body(response, MAX_OBJECT), query.decode_as)
        except errors.NotFound:
            return None

    async def page(self, query: Query[ObjectT], take: Callable[[ObjectT], None], after: Page | None = None) -> Page:
        """Hand over each object as it arrives: the API server's cache ignores the page size, and sends them all."""

        def take_array(array: bytes | bytearray | msgspec.Raw) -> None:
            for item in _decode(array, list[query.decode_as] | None) or ():  # type: ignore[name-defined, arg-type]
                take(item)

        parameters = query.selectors | {"limit": str(query.page_size or PAGE_SIZE)}
        if after:
            parameters["continue"] = after.next_page
        elif query.from_cache:
            parameters["resourceVersion"] = "0"
        accept = query.accept("PartialObjectMetadataList")
        async with self._request(query.path, parameters, accept, f"list {query}") as response:
            rest = _decode(await read_list(response, MAX_OBJECT, take_array), _List)
        take_array(rest.items)
        return rest.metadata

    async def list(self, query: Query[ObjectT], take: Callable[[ObjectT], None]) -> str:
        """Hand over each object of every page. Returns the list's revision."""
        page = None
        for _ in range(MAX_PAGES):
            page = await self.page(query, take, page)
            if not page.next_page:
                return page.resource_version
        raise ApiError(f"the list of {query} has more than {MAX_PAGES} pages")

    async def watch(
        self, query: Query[ObjectT], revision: str, seconds: int, take: Callable[[str, ObjectT | None, str], None]
    ) -> None:
        """Hand over each event's type, object (None in a bookmark) and revision, until the server ends the watch."""

        def take_line(line: bytes | bytearray) -> None:
            event = _decode(line, _Event)
            if event.type == "ERROR":
                status = _decode(event.object, _Status)
                raise self._refusal(status.code, status, f"watch {query}")
            if event.type == "BOOKMARK":
                take(event.type, None, _decode(event.object, Object).metadata.resource_version)
            else:
                item = _decode(event.object, query.decode_as)
                take(event.type, item, item.metadata.resource_version)

        parameters = query.selectors | {"watch": "true", "allowWatchBookmarks": "true"}
        parameters |= {"resourceVersion": revision, "timeoutSeconds": str(seconds)}
        accept = query.accept("PartialObjectMetadata")
        async with self._request(query.path, parameters, accept, f"watch {query}", seconds) as response:
            await read_lines(response, MAX_OBJECT, take_line)

    @asynccontextmanager
    async def _request(
        self,
        path: str,
        parameters: Mapping[str, str],
        accept: str,
        action: str,
        lasts: float = 0,
        *,
        body: object = None,
        extra_headers: Mapping[str, str] | None = None,
        is_relayed: Callable[[Mapping[str, str]], bool] = lambda _: False,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        credentials = self.load_credentials()
        secure = self.server.scheme == "https"
        headers = {"Accept": accept, **(extra_headers or {})}
        if credentials.token and secure:
            headers["Authorization"] = f"Bearer {credentials.token}"
        try:
            async with (
                asyncio.timeout(self.timeout) as deadline,
                self.http.request(
                    "GET" if body is None else "POST",
                    self.server.url + path,
                    json=body,
                    params=parameters,
                    headers=headers,
                    ssl=credentials.tls(),
                    server_hostname=self.server.tls_name if secure else None,
                    proxy=self.proxy,
                    allow_redirects=False,
                ) as response,
            ):
                if self.on_server_time and (time := _time(response)):
                    self.on_server_time(time)
                if response.status not in (200, 201) and not is_relayed(response.headers):
                    raise self._refusal(response.status, await _read_status(response), action)
                if lasts:
                    deadline.reschedule(asyncio.get_running_loop().time() + lasts + self.timeout)
                yield response
        except TimeoutError:
            late = "went silent on" if lasts else f"took over {duration(self.timeout)} to answer"
            raise errors.TimedOut(f"{self.server.address} {late} a request to {action}") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise connection_error(self.server.address, error) from None

    def _refusal(self, code: int, status: _Status, action: str) -> errors.Refusal:
        credentials = self.load_credentials()
        if code == 401:
            message = f"the API does not accept the credentials from {credentials.origin} {CREDENTIALS_REFUSED}"
            return errors.Unauthorized(message, "Renew them, or give others with --kubeconfig.")
        if code == 403:
            message = f"the credentials from {credentials.origin} may not {action} (403)"
            return errors.Forbidden(message, f"Bind their user to a role that may {action}.")
        said = status.message.replace(credentials.token, "***") if credentials.token else status.message
        message = f"{self.server.address} answered {code} to a request to {action}"
        kind = {404: errors.NotFound, 410: errors.Gone, 429: errors.Throttled}.get(code, errors.Refusal)
        wait = min(max(status.details.retry_after_seconds, 0), MAX_RETRY_AFTER)
        return kind(f"{message}: {printable(said, 200)}" if said else message, retry_after=wait)


def _time(response: aiohttp.ClientResponse) -> float | None:
    with suppress(ValueError, OverflowError):
        # The header is rounded down to a second.
        return parsedate_to_datetime(response.headers.get("Date", "")).timestamp() + 0.5
    return None


async def _read_status(response: aiohttp.ClientResponse) -> _Status:
    status = _Status()
    with suppress(ApiError):  # a load balancer's error page says nothing that its status does not
        status = _decode(await read_body(response, MAX_BODY), _Status)
    with suppress(KeyError, ValueError):
        status = msgspec.structs.replace(status, details=_StatusDetails(int(response.headers["Retry-After"])))
    return status


def _decode(text: bytes | bytearray | msgspec.Raw, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(text, type=kind)
    except (ValueError, RecursionError) as error:
        raise ApiError(f"the API's answer makes no sense: {printable(str(error), 200)}") from None
