"""Connections to a peer, and asking its agent."""

import asyncio
import random
import socket
import ssl
import subprocess
from contextlib import asynccontextmanager

import pytest

from nodeagent.diagnosis.assess import assess
from nodeagent.model.facts import PeerWord
from nodeagent.render.metrics import MetricsPage
from nodeagent.settings import Settings
from nodeagent.sources.peers.handshakes import Handshakes
from nodeagent.sources.peers.word import MAX_PAGE, Inquiry, ask_agent, read_word
from tests.checks.test_audits import ROUTE, audited, gone
from tests.checks.test_network import blocked, connected, lossy, no_tcp, peers, saying, sound
from tests.made_up import API_DARK, made

SOUND, BROKEN = PeerWord(True), PeerWord(True, "OVSDown")


def page(*steps):
    return MetricsPage().render(assess(made(*steps)), "")[0]


@pytest.mark.parametrize(
    ("steps", "word"),
    [
        ([peers(connected(8))], PeerWord(True, has_sound_tcp=True)),
        ([peers(connected(8), no_tcp(9))], SOUND),
        ([peers(blocked(8), blocked(9))], PeerWord(True, "TunnelsUnreachable")),
        ([peers(lossy(8), lossy(9))], PeerWord(True, "PacketLoss")),
        ([audited(gone(ROUTE, "cr n8")), peers(blocked(8), sound(9))], PeerWord(True, "PeerRouteStale")),
        ([peers(saying(blocked(8)), sound(9))], SOUND),
        ([API_DARK, peers(sound(8))], SOUND),
    ],
)
async def test_what_a_real_page_says(steps, word):
    metrics = page(*steps)
    assert (read_word("n7", metrics), read_word("n", metrics)) == (word, PeerWord())
    assert len(metrics) < MAX_PAGE / 3


async def test_a_damaged_page_gives_one_word_at_most():
    whole, chance = page(peers(blocked(8), blocked(9))), random.Random(1)
    assert read_word("n7", whole.replace(b"TunnelsUnreachable", b"\x1b[2J $(id)")).cause is None
    for _ in range(100):
        cut = chance.randrange(len(whole))
        cause = read_word("n7", whole[:cut] + chance.randbytes(9) + whole[cut + chance.randrange(300) :]).cause
        assert cause in (None, "TunnelsUnreachable")


@asynccontextmanager
async def serving(body, tls=None):
    async def answer(reader, writer):
        await reader.read(1000)
        if body is None:
            await reader.read()
        writer.write(b"HTTP/1.0 200 OK\r\n\r\n" + (body or b""))
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0, ssl=tls) as server:
        yield server.sockets[0].getsockname()[1]


@pytest.mark.parametrize("is_secure", [False, True])
async def test_an_agent_is_asked_with_tls_or_without(is_secure, tmp_path):
    pem, tls = tmp_path / "tls.pem", None
    if is_secure:
        request = [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-nodes",
            "-subj",
            "/CN=other",
        ]
        await asyncio.to_thread(subprocess.run, [*request, "-keyout", pem, "-out", pem], check=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(pem)
    async with serving(page(peers(blocked(8), blocked(9))), tls) as port:
        assert (await ask_agent("n7", "127.0.0.1", port, 30)).cause == "TunnelsUnreachable"


async def test_too_long_an_answer_or_none_is_no_word():
    for body, timeout in ((page() + bytes(MAX_PAGE), 30), (None, 0.05)):
        async with serving(body) as port:
            assert await ask_agent("n7", "127.0.0.1", port, timeout) == PeerWord(is_hidden=True)
    assert await ask_agent("n7", "127.0.0.1", port, 30) == PeerWord()  # nothing listens there now


@pytest.mark.parametrize(
    ("options", "states", "asked_at"),
    [
        pytest.param({}, [SOUND] * 37, [120, 150, 180], id="two minutes, then seldom"),
        pytest.param({"interval": 1}, [SOUND] * 6, [25], id="a short interval"),
        pytest.param({"interval": 60}, [SOUND] * 25, [120], id="a long interval"),
        pytest.param({"one_shot": True}, [SOUND], [0], id="a one-shot"),
        pytest.param({}, [*[SOUND] * 20, None, *[SOUND] * 20], [], id="two reboots"),
        pytest.param({}, [*[BROKEN] * 25, *[SOUND] * 30], [120, 150, 270], id="it recovers"),
    ],
)
def test_when_it_is_asked(options, states, asked_at):
    inquiry, times = Inquiry(Settings(node_name="n7", **options)), []
    for number, word in enumerate(states):
        if inquiry.is_due(5 * number, is_down=word is not None):
            inquiry.note(5 * number, word)
            times.append(5 * number)
    assert times == asked_at


@pytest.mark.parametrize(("state", "answered"), [("closed", 4), ("listening", 4), ("silent", 0)])
async def test_a_refusal_is_an_answer_and_no_server_sees_a_connection(state, answered):
    with socket.socket() as server, socket.socket() as filler:
        server.bind(("127.0.0.1", 0))
        server.setblocking(False)
        if state != "closed":
            server.listen(0 if state == "silent" else 9)
        if state == "silent":  # a full queue drops every SYN
            filler.connect(server.getsockname())
        with Handshakes(*server.getsockname(), overlay=False) as handshakes:
            await handshakes.send(4)
            assert (await handshakes.result(0.05))[1:] == (4, answered, 4 - answered)
        if state == "listening":
            with pytest.raises(BlockingIOError):
                server.accept()
