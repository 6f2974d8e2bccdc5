"""What a peer's own agent says, and when to ask it. Its answer is outside text."""

import asyncio
import re
from contextlib import suppress
from functools import partial

from nodeagent.model.addresses import join_host_port
from nodeagent.model.facts import PeerWord
from nodeagent.model.reasons import Reason
from nodeagent.settings import Settings
from nodeagent.sources.probes.https import request_for, unverified_tls

MAX_PAGE = 256 << 10  # an agent's is about 40 KiB
LONGEST_WAIT = 120.0  # which rides out a reboot
INTERVALS_TO_WAIT = 24
INTERVALS_BETWEEN_QUESTIONS = 6
_WARNINGS_THAT_BREAK_TUNNELS = (Reason.PacketLoss.encode(), Reason.PeerRouteStale.encode())


class Inquiry:
    """Of one peer. It reads no clock."""

    def __init__(self, settings: Settings) -> None:
        self.word: PeerWord | None = None
        self._wait = 0 if settings.one_shot else min(LONGEST_WAIT, INTERVALS_TO_WAIT * settings.interval)
        self._pause = INTERVALS_BETWEEN_QUESTIONS * settings.interval
        self._due: float | None = None

    def is_due(self, now: float, *, is_down: bool) -> bool:
        if not is_down:
            self.word = self._due = None
        elif self._due is None:
            self._due = now + self._wait
        return self._due is not None and now >= self._due

    def note(self, now: float, word: PeerWord) -> None:
        """A peer that has just recovered, or whose agent is restarting, gets the whole wait again."""
        if self.word and self.word.is_excuse and not word.is_excuse:
            self.word, self._due = None, now + self._wait
        else:
            self.word, self._due = word, now + self._pause


async def ask_agent(name: str, address: str, port: int, timeout: float) -> PeerWord:
    try:
        page = await read_metrics(name, address, port, timeout)
    except ConnectionRefusedError:
        return PeerWord()
    return read_word(name, page) if page else PeerWord(is_hidden=True)


async def read_metrics(name: str, address: str, port: int, timeout: float) -> bytes:
    """In plain HTTP, and then in TLS. Nothing secret is sent, and a forged answer can only move the blame.

    Empty unless that node's agent answers. Raises ConnectionRefusedError where none runs.
    """
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            for is_secure in (False, True):
                try:
                    if _is_of(name, page := await _metrics(address, port, is_secure)):
                        return page
                except ConnectionRefusedError:
                    raise
                except OSError:
                    pass
    return b""


async def _metrics(address: str, port: int, is_secure: bool) -> bytes:
    tls = unverified_tls(frugal=False) if is_secure else None
    reader, writer = await asyncio.open_connection(address, port, ssl=tls)
    try:
        writer.write(request_for(join_host_port(address, port), "/metrics"))
        await reader.readexactly(MAX_PAGE)
    except asyncio.IncompleteReadError as ended:
        return ended.partial
    finally:
        writer.transport.abort()
    return b""


def _series(page: bytes, metric: bytes, labels: bytes, value: int = 1) -> list[bytes]:
    return re.findall(rb"\nnodeagent_%b\{%b\} %d(?:\.0)?(?=\n)" % (metric, labels, value), page)


def _is_of(name: str, page: bytes) -> bool:
    return bool(_series(page, b"node_info", b'node="%b"' % re.escape(name.encode())))


def passing_pod_probes(page: bytes) -> set[str]:
    labels = rb'probe="(pod_service_vip|pod_dns|pod_outside)",target="[^"\n]{1,64}"'
    return {name.decode() for name in _series(page, b"probe_success", labels)}


def read_word(name: str, page: bytes) -> PeerWord:
    """Only a reason's name is kept, and only if it is one word."""
    if not _is_of(name, page):
        return PeerWord()
    series = partial(_series, page)
    reason = rb'reason="([A-Za-z0-9]{1,64})"'
    own = set(series(b"finding", reason + b',scope="node"')).intersection(series(b"finding_is_cause", reason))
    # A split can itself cut a node off from cluster DNS.
    grave = {*series(b"finding_severity", reason, 2), *_WARNINGS_THAT_BREAK_TUNNELS}
    causes = (own & grave) - {Reason.ClusterDNSUnreachable.encode()}
    passes_tcp = series(b"probe_success", rb'probe="tunnel_tcp",target="ipv[46]"')
    misses_tcp = series(b"peer_unreachable", rb'path="tcp",peer="[^"\n]{1,253}"')
    return PeerWord(True, min(causes).decode() if causes else None, bool(passes_tcp and not misses_tcp))
