"""Starts and stops the HTTP server."""

import logging
import os
import socket
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

from nodeagent.agent.agent import Agent
from nodeagent.errors import InputError
from nodeagent.model.addresses import join_host_port, split_host_port
from nodeagent.settings import WebSettings
from nodeagent.web.access import Access
from nodeagent.web.connections import Connections
from nodeagent.web.readers import Readers
from nodeagent.web.routes import Routes
from nodeagent.web.tls import TLSFiles

BACKLOG = 1024

log = logging.getLogger(__name__)


@asynccontextmanager
async def serve(agent: Agent, settings: WebSettings) -> AsyncIterator[None]:
    """Listens from entry to exit. Raises InputError for a bad address or file."""
    tls = TLSFiles(settings.config_file)
    namespace = settings.reader_namespace
    readers = Readers(namespace, agent.api_client, agent.cluster_time) if namespace else None
    access = Access(settings, tls.current(), readers)
    with ExitStack() as stack:
        listeners = [stack.enter_context(_listen(address)) for address in settings.listen_addresses]
        addresses = ", ".join(join_host_port(*listener.getsockname()[:2]) for listener in listeners)
        log.info("Listening on %s%s", addresses, ", with TLS except on loopback" if tls.current() else "")
        async with Connections(Routes(agent, access).answer, tls).accepting(listeners):
            yield


def _listen(address: str) -> socket.socket:
    try:
        host, port = split_host_port(address)
        if ":" not in address:
            raise ValueError("a bare port")
        if host in ("", "::") and socket.has_dualstack_ipv6():
            return socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True, backlog=BACKLOG)
        # Of a name's addresses IPv4 comes first, as in other exporters.
        family, *_, local = min(socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM))
        return socket.create_server(local, family=family, backlog=BACKLOG)
    except ValueError as error:
        raise InputError(
            f"--web.listen-address {address!r} should be such as :9068, 127.0.0.1:9068 or [::1]:9068"
        ) from error
    except OSError as error:
        cause = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        raise InputError(f"cannot listen on {address}: {cause}; choose another with --web.listen-address") from error
