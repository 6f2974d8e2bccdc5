"""Name lookups that can be walked away from.

asyncio's own run in the default executor, whose threads are joined at exit: a dark DNS server would hold a
one-shot for as long as the C library cares to retry, and fill the executor meanwhile.
"""

import asyncio
import socket
import threading
from concurrent.futures import Future

from nodeagent.model.addresses import literal_address

# Callers share a lookup in progress, so there is at most one thread for each name.
_lookups: dict[tuple[str, int], Future[list[str]]] = {}


async def resolve(host: str, port: int) -> list[str]:
    """The host's addresses, in the system's order of preference. Raises OSError."""
    if literal_address(host):
        return [host]
    lookup = _lookups.get((host, port))
    if lookup is None:
        lookup = _lookups[host, port] = Future()
        lookup.set_running_or_notify_cancel()  # so that one caller's timeout does not cancel it for the rest
        threading.Thread(target=_look_up, args=(host, port, lookup), name="resolver", daemon=True).start()
    return await asyncio.wrap_future(lookup)


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def _look_up(host: str, port: int, lookup: Future[list[str]]) -> None:
    try:
        answers = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        del _lookups[host, port]
        lookup.set_exception(error if isinstance(error, OSError) else socket.gaierror(socket.EAI_NONAME, str(error)))
    else:
        del _lookups[host, port]
        lookup.set_result(list(dict.fromkeys(str(answer[4][0]) for answer in answers)))
