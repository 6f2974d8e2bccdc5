"""Faults of the agent itself, which the real one will not produce on demand."""

from types import SimpleNamespace

from aiohttp import ClientSession

from nodeagent.settings import WebSettings
from nodeagent.web.server import serve

ADDRESS = "127.0.0.1:19068"


async def get(agent, *paths):
    async with serve(agent, WebSettings(listen_addresses=(ADDRESS,))), ClientSession() as session:
        return [(await session.get(f"http://{ADDRESS}{path}")).status for path in paths]


async def test_healthz_fails_once_the_checks_have_stopped():
    assert await get(SimpleNamespace(is_working=lambda: False), "/healthz") == [503]


async def test_an_internal_error_is_logged_once(caplog):
    async def fresh():
        raise KeyError("lost")

    agent = SimpleNamespace(fresh=fresh, is_working=lambda: True)
    assert await get(agent, "/diagnose", "/diagnose", "/healthz") == [500, 500, 200]
    assert [record.message for record in caplog.records if record.exc_info] == ["Could not answer /diagnose"]
