"""What traces may ask of the daemons, and when. The daemons are scripted, as real ones are not slow on demand."""

import asyncio
import json
import random
from contextlib import AsyncExitStack
from ipaddress import ip_address

import pytest

from nodeagent.model import facts as f
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.ovs.framing import Framer
from nodeagent.sources.trace import daemons, gate
from nodeagent.sources.trace.gate import ALLOWANCES, SLOW, Gate, TooManyTraces
from nodeagent.sources.trace.tracer import Tracer
from nodeagent.trace.request import PodName, Request
from tests.trace.test_reader import RECORDED, WEB, WIRING

TO_THE_VIP = Request(PodName("default", "web"), ip_address("172.30.0.1"), 443)
IDS = {"iface-id": WEB.logical_port, "attached_mac": WEB.mac, "ip_addresses": str(WEB.addresses[0])}
INTERFACE = {"name": "veth", "ofport": 4, "external_ids": ["map", list(IDS.items())], "options": ["map", []]}
INTERFACE["_uuid"] = ["uuid", "0" * 36]


class ScriptedNode:
    def __init__(self, root):
        self.board = Board()
        self.board.kernel.set(WIRING.kernel, valid_for=None)
        self.settings = Settings(node_name="w0", host_root=root, ovs_run_dir=root, ovn_run_dir=root)
        self.tracer = Tracer(self.settings, self.board)
        self.heard = {name: [] for name in ("ovs-vswitchd.ctl", "db.sock", "ovnnb_db.sock", "ovnsb_db.sock")}
        self.answer = RECORDED["ovs-4.0-egress-denied"]
        self.takes = 0
        self.is_free = asyncio.Event()
        self.is_free.set()

    @property
    def traces(self):
        return [request["params"] for request in self.heard["ovs-vswitchd.ctl"] if request["method"] == "ofproto/trace"]

    async def talk(self, reader, writer):
        name, framer = writer.get_extra_info("sockname").rpartition("/")[2], Framer()
        try:
            while chunk := await reader.read(4096):
                for request in map(json.loads, framer.feed(chunk)):
                    self.heard[name].append(request)
                    result = await self._result(request, name)
                    writer.write(json.dumps({"id": request["id"], "result": result, "error": None}).encode())
        except ConnectionError:
            pass
        finally:
            writer.close()

    async def _result(self, request, name):
        if request["method"] == "transact":
            return [{"rows": [INTERFACE] if name == "db.sock" else []}] * len(request["params"][1:])
        if request["method"] != "ofproto/trace":
            return "system@ovs-system:\n  port 1: br-int (internal)\n"
        await asyncio.sleep(self.takes)
        await self.is_free.wait()
        return self.answer


@pytest.fixture
async def scripted(tmp_path_factory):
    root = tmp_path_factory.mktemp("s")
    node = ScriptedNode(root)
    async with AsyncExitStack() as stack:
        for name in node.heard:
            stack.callback((await asyncio.start_unix_server(node.talk, root / name)).close)
        yield node
        await asyncio.sleep(0.01)


@pytest.mark.parametrize(
    ("switch", "is_asked"),
    [
        (f.Switch(southbound_remote="unix:/var/run/ovn/ovnsb_db.sock"), True),
        (f.Switch(southbound_remote="ssl:192.0.2.1:9642"), False),
        (None, False),
    ],
    ids=["its own", "central", "not known yet"],
)
async def test_only_the_nodes_own_databases_are_asked(scripted, switch, is_asked):
    if switch:
        scripted.board.switch.set(switch, valid_for=None)
    assert (await scripted.tracer.trace(TO_THE_VIP)).ending == "policy"
    assert bool(scripted.heard["ovnsb_db.sock"]) == is_asked
    from_afar = asyncio.create_task(scripted.tracer.trace(TO_THE_VIP._replace(source=ip_address("10.129.0.3"))))
    await asyncio.gather(from_afar, return_exceptions=True)
    assert bool(scripted.heard["ovnnb_db.sock"]) == is_asked
    asked = [request for name, heard in scripted.heard.items() if name.endswith(".sock") for request in heard]
    assert all(request["params"][1]["where"] for request in asked)


async def test_a_routine_trace_reads_only_its_pods_ports(scripted):
    ids = [WEB.logical_port, f"default.blue_{WEB.logical_port}"]
    ports = (f.Interface(f"veth{n}", "br-int", "", iface_id=each) for n, each in enumerate([*ids, "default_other"]))
    scripted.board.switch.set(f.Switch(interfaces=tuple(ports)), valid_for=None)
    routine = await scripted.tracer.trace(TO_THE_VIP, "probes", is_routine=True)
    ((_, *selects),) = (request["params"] for request in scripted.heard["db.sock"])
    assert sorted(select["where"][0][2][1][0] for select in selects) == [["iface-id", each] for each in sorted(ids)]
    assert routine == await scripted.tracer.trace(TO_THE_VIP, "probes")


async def test_a_trace_has_no_names_and_a_short_life(scripted):
    await scripted.tracer.trace(TO_THE_VIP, "probes")
    ((_, flow),) = scripted.traces
    assert ",nw_ttl=6," in flow


async def test_nobody_asks_again_until_ovs_has_really_answered(scripted, monkeypatch):
    monkeypatch.setattr(daemons, "LEAST_PATIENCE", 0)
    scripted.is_free.clear()
    assert "did not answer within" in (await scripted.tracer.trace(TO_THE_VIP, "probes")).summary
    assert "has not answered an earlier request" in (await scripted.tracer.trace(TO_THE_VIP, "callers")).summary
    assert len(scripted.traces) == 1
    scripted.is_free.set()
    await scripted.tracer._gate.account(f.VSWITCHD).request
    # The answer was small, so the daemon was stalled by something else, and needs no rest.
    assert (await scripted.tracer.trace(TO_THE_VIP, "probes")).ending == "policy"


async def test_after_a_slow_trace_of_a_caller_the_probes_wait_too(scripted):
    scripted.answer, scripted.takes = "x" * (daemons.MAX_ANSWER + 1), 1.2 * SLOW
    assert "over 2 MiB" in (await scripted.tracer.trace(TO_THE_VIP, "callers")).summary
    with pytest.raises(TooManyTraces) as refusal:
        await scripted.tracer.trace(TO_THE_VIP, "probes")
    assert refusal.value.wait > 50


async def test_callers_cannot_use_up_the_probes_share(scripted):
    scripted.takes = 0.03
    answers = await asyncio.gather(*(scripted.tracer.trace(TO_THE_VIP) for _ in range(40)), return_exceptions=True)
    assert isinstance(answers[-1], TooManyTraces)
    assert (await scripted.tracer.trace(TO_THE_VIP, "probes")).ending == "policy"


@pytest.mark.parametrize("costliest", [0.002, 0.02, 0.1, 0.2])
def test_no_minute_has_over_three_percent_however_often_they_ask(costliest):
    chance, now, spent = random.Random(costliest), 0.0, []
    door = Gate(lambda: now)
    while now < 300:
        party, now = chance.choice(list(gate.ALLOWANCES)), now + 0.01
        try:
            door.admit(party, ["daemon"])
        except TooManyTraces:
            continue
        cost = chance.uniform(costliest / 2, costliest)
        now += cost
        door.account("daemon").charge(party, cost)
        spent.append((now, cost))
    minutes = [sum(cost for at, cost in spent if start <= at < start + 60) for start, _ in spent[:300]]
    assert 60 * sum(each.share for each in ALLOWANCES.values()) < max(minutes) < 60 * 0.03
