"""The Kubernetes sources running in the test's own event loop, and what stands between them and the API."""

import asyncio
import json
import ssl
import time
from collections import defaultdict
from contextlib import suppress

import msgspec
from aiohttp import web

from nodeagent.model.facts import ApiPaths, Probe
from nodeagent.sources.board import Board
from nodeagent.sources.kubernetes import kubernetes_sources

SLOTS = ("api_address", "api_session", "api_revision", "node", "api_service", "tracked_objects", "pods", "pod_events")


async def until(condition, describe=str, seconds=120):  # past two lists of the Node, 55 s apart
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"The wait ran out. {describe()}"
        await asyncio.sleep(0.01)
    return value


class Running(Board):
    """A board that the Kubernetes sources fill."""

    def start(self, settings):
        for slot in (self.api_paths, self.southbound):
            if not slot.settled:
                slot.mark_absent("not in this test")
        self.sources = kubernetes_sources(settings, self)
        self.tasks = [asyncio.create_task(source.run()) for source in self.sources]
        self.problems = set()
        for name in SLOTS:
            self.slots[name].on_change(lambda slot=self.slots[name]: self.problems.add(slot.problem))
        return self

    async def stop(self):
        for task in self.tasks:
            task.cancel()
        for result in await asyncio.gather(*self.tasks, return_exceptions=True):
            if not isinstance(result, asyncio.CancelledError):
                raise result

    async def until(self, condition):
        def holds():
            for task in self.tasks:
                assert not task.done(), task.result()
            return condition()

        return await until(holds, self.describe)

    async def settle(self):
        slots = [self.slots[name] for name in SLOTS]
        await self.until(lambda: all(slot.settled for slot in slots) and not any(s.busy for s in self.sources))
        return self

    async def healthy(self):
        await self.until(lambda: not any(self.slots[name].problem for name in SLOTS[1:]))
        return self

    def refresh(self):
        for source in self.sources:
            source.wake(afresh=True)

    def describe(self):
        return msgspec.json.encode({name: self.slots[name].fact() for name in SLOTS}).decode()

    def probed(self, vips=(), backends=(), dark=()):
        def probes(targets):
            return tuple(Probe(target, "connect" if target in dark else None) for target in targets)

        self.api_paths.set(ApiPaths(probes(vips), "default", backends=probes(backends)), valid_for=None)

    def annotation(self, key):
        lookup = self.node.value
        return lookup and lookup.node and lookup.node.annotations.get(key)

    def pod_names(self):
        return {pod.name for pod in (*self.pods.value.networked, *self.pods.value.waiting)}


class Relay:
    """A TCP load balancer, with the ways in which one fails."""

    def __init__(self, backend):
        self.backend = backend
        self.accepted = 0
        self.refusing = False
        self._open = set()
        self._silenced = set()

    async def start(self, host="127.0.0.1", port=0):
        self._server = await asyncio.start_server(self._serve, host, port)
        self.address = f"{host}:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def stop(self):
        self._server.close()
        self.drop()
        await until(lambda: not self._open)

    def drop(self):
        for writer in self._open:
            writer.transport.abort()

    def silence(self):
        """The connections that are open now stay open, and carry nothing more."""
        self._silenced |= self._open

    async def _serve(self, reader, writer):
        self.accepted += 1
        if not self.refusing:
            with suppress(OSError):
                far_reader, far_writer = await asyncio.open_connection(*self.backend)
                self._open |= {writer, far_writer}
                await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))
                self._open -= {writer, far_writer}
        writer.close()

    async def _copy(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                if writer not in self._silenced:
                    writer.write(data)
        if writer not in self._silenced:
            writer.close()


def listing(*items, revision="100"):
    """Byte for byte as the API server writes it."""
    return json.dumps({"kind": "List", "metadata": {"resourceVersion": revision}, "items": items}, separators=",:")


class ScriptedApi:
    """For answers that a real API server does not give on demand. `script["watch", "pods"]` is a handler."""

    def __init__(self):
        self.script = {}
        self.requests = defaultdict(list)  # by verb and resource

    async def start(self, pair):
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(pair.certificate, pair.key)
        self._runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=tls).start()
        self.url = f"https://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def stop(self):
        await self._runner.cleanup()

    def answer(self, verb, resource, body, status=200, headers=None):
        async def handler(_):
            return web.Response(body=body, status=status, headers=headers)

        self.script[verb, resource] = handler

    async def _handle(self, request):
        key = "watch" if "watch" in request.query else "list", request.path.rpartition("/")[2]
        self.requests[key].append((time.monotonic(), request))
        if key in self.script:
            return await self.script[key](request)
        if key[0] == "watch":
            await web.StreamResponse().prepare(request)
            await asyncio.Event().wait()
        item = {"metadata": {"name": "w0", "uid": "scripted"}, "spec": {"clusterIP": "172.30.0.1"}}
        return web.Response(body=listing() if key[1] in ("pods", "events") else listing(item))
