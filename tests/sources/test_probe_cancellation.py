"""A fresh look abandons the probes that are under way, at whatever step they are."""

import asyncio
import ssl
from contextlib import suppress

from lab.control_plane.pki import Authority
from nodeagent.sources.probes import https


async def test_an_abandoned_probe_does_not_spoil_the_next(tmp_path):
    async def route(address):
        return "lo"

    async def answer(reader, writer):
        with suppress(OSError):
            await reader.readline()
            writer.write(b"HTTP/1.0 403 Forbidden\r\n\r\n")
        writer.close()

    pair = Authority(tmp_path).root
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pair.certificate, pair.key)
    async with await asyncio.start_server(answer, "127.0.0.1", ssl=tls) as server:
        target = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        for steps in range(40):
            probe = asyncio.create_task(https.get(target, "/version", 30, route))
            for _ in range(steps):
                await asyncio.sleep(0)
            probe.cancel()
            with suppress(asyncio.CancelledError):
                await probe
            assert (await https.get(target, "/version", 30, route)).status == 403
