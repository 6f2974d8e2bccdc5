"""A JSON-RPC client for the databases (RFC 7047, ovsdb-server(7)) and for the daemons' control sockets."""

import asyncio
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from nodeagent.model.text import printable
from nodeagent.ovn.rows import R, Text, one_copy_each, reader
from nodeagent.ovn.views import MAX_ROWS, Condition, Query, has_uuid
from nodeagent.sources.ovs.framing import Framer
from nodeagent.trace.packet import Packet

CHUNK = 64 << 10
MAX_UNSENT = 1 << 20
ROWS_AT_ONCE = 200  # so that no request holds the server for more than a few milliseconds
_NULL = Raw(b"null")


class Command(StrEnum):
    """All that the agent asks, besides `Connection.select`, `trace`, `dump_flows` and `dump_connections`.

    The sockets grant full control, so nothing that can write belongs here.
    """

    VERSION = "version"
    DATAPATHS = "dpctl/show"
    CONNECTION_COUNT = "dpctl/ct-get-nconns"
    CONNECTION_STATUS = "connection-status"
    DEBUG_STATUS = "debug/status"
    STATUS = "status"
    ECHO = "echo"
    SCHEMA = "get_schema"
    MONITOR = "monitor_cond"
    CHANGE_MONITOR = "monitor_cond_change"
    CANCEL_MONITOR = "monitor_cancel"


class Closed(Exception):
    """The peer ended the connection."""


class Nonsense(Exception):
    """The peer broke the protocol, or a limit."""


class Refused(Exception):
    """The peer answered with an error. The connection is still good."""


class _Message(Struct):
    """Bodies stay undecoded, so that a large one can be taken a row at a time."""

    id: int | str | None
    method: str | None = None
    params: Raw = _NULL
    result: Raw = _NULL
    error: Raw = _NULL


class _Selected(Struct):
    rows: tuple[Raw, ...] = ()  # decoded all at once, they would take many times their size
    error: str | None = None


# Takes a body, and raises ValueError if it makes no sense.
Reader = Callable[[Raw], None]

_decode_message = msgspec.json.Decoder(_Message).decode
_decode_selected = msgspec.json.Decoder(list[_Selected | None]).decode  # null follows an error
_decode_row = msgspec.json.Decoder(dict[str, Any]).decode
_decode_update = msgspec.json.Decoder(tuple[str, Raw]).decode


class Connection:
    """Several callers may share it. One that gives up its request costs the others nothing."""

    def __init__(self, path: Path, on_end: Callable[[], None] = lambda: None, limit: int | None = None) -> None:
        """Raises OSError. A Unix socket connects at once or not at all: BlockingIOError means a full backlog."""
        self.path = path
        self.ended: Closed | Nonsense | None = None
        self._on_end = on_end
        self._framer = Framer(limit)
        self._unsent = bytearray()
        self._last_id = 0
        self._waiting: dict[int | str | None, tuple[asyncio.Future[Exception | None], Reader]] = {}
        self._monitors: dict[str, Reader] = {}
        self._loop = asyncio.get_running_loop()
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        try:
            self._socket.connect(str(path))
        except OSError:
            self._socket.close()
            raise
        self._loop.add_reader(self._socket.fileno(), self._read)

    def close(self) -> None:
        """Those who still wait for an answer get Closed."""
        self.ended = self.ended or Closed()
        for number in list(self._waiting):
            self._finish_request(number, self.ended)
        if self._socket.fileno() >= 0:
            self._loop.remove_reader(self._socket.fileno())
            self._loop.remove_writer(self._socket.fileno())
            self._socket.close()
        self._framer = Framer()
        self._monitors.clear()

    async def ask(self, command: Command, *params: object, read: Reader = lambda _: None) -> None:
        """`read` gets the result as it arrives, and so before any update that follows it."""
        await self._request(Command(command), params, read)

    async def select(self, database: str, row: type[R], *conditions: Condition, blank: bool = False) -> dict[str, R]:
        """The rows that meet all conditions, by UUID. If they may be `blank`, no column is asked for."""
        return await self.select_any(database, row, [conditions], blank=blank)

    async def select_any(
        self,
        database: str,
        row: type[R],
        wheres: Sequence[Sequence[Condition]],
        *,
        blank: bool = False,
        text: Text = printable,
    ) -> dict[str, R]:
        """The rows that meet all conditions of any of `wheres`. The server finds a row by its UUID with no search.

        `transact` can write too, so it is no `Command`, and this is the one operation that is ever put in it.
        """
        columns = ("_uuid", *(() if blank else reader(row).columns))
        asked = {} if row.newer_columns else {"columns": columns}  # with none named, the server sends those it has
        operations = [{"op": "select", "table": row.table, "where": where, **asked} for where in wheres]
        results: list[_Selected | None] = []
        await self._request("transact", (database, *operations), lambda body: results.extend(_decode_selected(body)))
        if error := next((each.error for each in results if each and each.error), None):
            raise Refused(printable(error, 200))
        if len(results) != len(operations):
            raise Nonsense("an answer to another number of questions")
        try:
            found = (_decode_row(each) for result in results if result for each in result.rows)
            return {text(str(each["_uuid"][1])): reader(row).read(each, None, text) for each in found}
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise Nonsense(printable(str(error), 200)) from None

    async def read(self, database: str, query: Query, *, blank: bool = False) -> dict[str, Any]:
        """The rows of a query, a few at a time."""
        conditions = query.any_of if query.uuids is None else [has_uuid(uuid) for uuid in query.uuids]
        wheres = [[each] for each in conditions] if conditions or query.uuids is not None else [[]]
        rows: dict[str, Any] = {}
        text = one_copy_each(query.uuids or ())
        for first in range(0, len(wheres), ROWS_AT_ONCE):
            some = wheres[first : first + ROWS_AT_ONCE]
            rows |= await self.select_any(database, query.row, some, blank=blank, text=text)
        if len(rows) > MAX_ROWS:
            raise Nonsense(f"over {MAX_ROWS} rows")
        return rows

    async def trace(self, packet: Packet) -> str:
        """With `--generate` or a packet's bytes, `ofproto/trace` would have side effects. So it is no `Command`.

        With `--names`, OVS would list all its ports anew for each line of the answer.
        """
        return await self._request_text("ofproto/trace", (packet.bridge, packet.flow()))

    async def dump_flows(self, bridge: str) -> str:
        """OVS prints them all in one go, so the caller must know that they are few. So it is no `Command`."""
        return await self._request_text("bridge/dump-flows", (bridge,))

    async def dump_connections(self, datapath: str, zone: int) -> str:
        """OVS walks the whole table in one go, so the caller must know that it is small. So it is no `Command`."""
        return await self._request_text("dpctl/dump-conntrack", (datapath, f"zone={zone}"))

    async def _request(self, method: str, params: Sequence[object], read: Reader) -> None:
        if self.ended:
            raise self.ended
        if error := await self._begin(method, params, read):
            raise error

    def _begin(self, method: str, params: Sequence[object], read: Reader) -> asyncio.Future[Exception | None]:
        outcome: asyncio.Future[Exception | None] = self._loop.create_future()
        self._last_id += 1
        self._waiting[self._last_id] = outcome, read
        self._send({"id": self._last_id, "method": method, "params": params})
        return outcome

    async def ask_text(self, command: Command, *params: str) -> str:
        """A control socket's answer, as ovs-appctl would print it."""
        return await self._request_text(Command(command), params)

    async def _request_text(self, method: str, params: Sequence[str]) -> str:
        texts: list[str] = []
        await self._request(method, params, lambda result: texts.append(msgspec.json.decode(result, type=str)))
        return texts[0]

    async def monitor(self, name: str, database: str, tables: object, read: Reader) -> None:
        """`read` gets the present rows, and later each change."""

        def begin(rows: Raw) -> None:
            self._monitors[name] = read
            read(rows)

        await self.ask(Command.MONITOR, database, name, tables, read=begin)

    def cancel_monitor(self, name: str) -> None:
        """The server takes requests in their order, so there is no need to wait."""
        if self._monitors.pop(name, None):
            self._begin(Command.CANCEL_MONITOR, (name,), lambda _: None)

    def is_monitoring(self, name: str) -> bool:
        return name in self._monitors

    def _send(self, message: object) -> None:
        if len(self._unsent) > MAX_UNSENT:
            self._end(Nonsense("requests, but reads no answers"))
        elif not self.ended:
            self._unsent += msgspec.json.encode(message)
            self._write()

    def _write(self) -> None:
        """A query for thousands of rows does not fit in the socket at once."""
        try:
            with suppress(BlockingIOError):
                del self._unsent[: self._socket.send(self._unsent)]
        except OSError:
            self._end(Closed())
            return
        if self._unsent:
            self._loop.add_writer(self._socket.fileno(), self._write_more)

    def _write_more(self) -> None:
        self._loop.remove_writer(self._socket.fileno())
        self._write()

    def _read(self) -> None:
        try:
            chunk = self._socket.recv(CHUNK)
        except BlockingIOError:
            return
        except OSError:
            chunk = b""
        if not chunk:
            self._end(Closed())
            return
        try:
            for message in self._framer.feed(chunk):
                self._take(_decode_message(message))
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            self._end(Nonsense(printable(str(error), 200)))

    def _take(self, message: _Message) -> None:
        if message.method == "update2":
            name, changes = _decode_update(message.params)
            if read := self._monitors.get(name):
                read(changes)
        elif message.method == "echo":  # a server with an inactivity probe drops a client that ignores it
            self._send({"id": message.id, "result": message.params, "error": None})
        elif message.method or message.id not in self._waiting:
            raise ValueError("a message that was not asked for")
        elif message.error == _NULL:
            self._waiting[message.id][1](message.result)
            self._finish_request(message.id, None)
        else:
            self._finish_request(message.id, Refused(printable(bytes(message.error).decode(errors="replace"), 200)))

    def _finish_request(self, number: int | str | None, error: Exception | None) -> None:
        outcome, _ = self._waiting.pop(number)
        if not outcome.done():
            outcome.set_result(error)

    def _end(self, why: Closed | Nonsense) -> None:
        if self.ended:
            return
        self.ended = why
        self.close()
        self._on_end()
