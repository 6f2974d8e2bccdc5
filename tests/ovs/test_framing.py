"""Seeded fuzzing of what reads the sockets' bytes."""

import json
import random
from contextlib import suppress

import msgspec
import pytest

from nodeagent.ovn.switch import SwitchView
from nodeagent.sources.ovs.framing import MAX_MESSAGE, Framer
from nodeagent.sources.ovs.rpc import CHUNK

AWKWARD = '{}[]"\\\\,: \né€u'


def random_value(chance, depth):
    kind = chance.randrange(4 if depth else 2)
    if kind == 0:
        return chance.choice([None, True, 0, -1.5])
    if kind == 1:
        return "".join(chance.choices(AWKWARD, k=chance.randrange(8)))
    values = [random_value(chance, depth - 1) for _ in range(chance.randrange(4))]
    return values if kind == 2 else {str(random_value(chance, 0)): value for value in values}


def frames(stream, next_size):
    framer, start, found = Framer(), 0, []
    while start < len(stream):
        size = next_size()
        found += framer.feed(stream[start : start + size])
        start += size
    return found


@pytest.mark.parametrize("largest_chunk", [1, 2, 7, 500])
def test_messages_come_out_whole_however_the_stream_is_cut(largest_chunk):
    chance = random.Random(largest_chunk)
    messages = [{"value": random_value(chance, 4)} for _ in range(1000)]
    texts = (json.dumps(message, ensure_ascii=chance.random() < 0.5) for message in messages)
    stream = "".join(text + chance.choice(["", "", " \n"]) for text in texts).encode()
    assert list(map(json.loads, frames(stream, lambda: chance.randint(1, largest_chunk)))) == messages


def test_random_bytes_are_framed_in_order_or_refused():
    chance, refused = random.Random(1), 0
    for _ in range(5000):
        stream = b"{" + bytes(chance.choices(b'{}{}"\\[a\xff', k=chance.randrange(30)))
        try:
            assert stream.startswith(b"".join(frames(stream, lambda: chance.randint(1, 9))))
        except ValueError:
            refused += 1
    assert 0 < refused < 5000


# Anything worse than linear would take hours over these, and so meet the suite's timeout.
@pytest.mark.parametrize("filler", [b"\\", b'"', b'\\"', b"[", b"a" * 31 + b"{"])
def test_an_endless_message_is_refused_at_the_limit(filler):
    with pytest.raises(ValueError, match="over 16 MiB"):
        frames(b'{"' + filler * (MAX_MESSAGE // len(filler)), lambda: CHUNK)


def test_mangled_rows_are_taken_or_refused():
    chance, taken = random.Random(2), 0
    shapes = ["u", ["uuid", "u"], ["set", []], ["set", [["uuid", "u"], "v"]], ["set", "u"], ["map", [["iface-id", ""]]]]
    view = SwitchView()
    for _ in range(5000):
        column = chance.choice(["name", "type", "error", "external_ids", "ports", "interfaces"])
        row = {column: chance.choice([*shapes, random_value(chance, 2)])}
        table = chance.choice(["Open_vSwitch", "Bridge", "Port", "Interface"])
        change = {table: {chance.choice("uv"): {chance.choice(["initial", "insert", "modify", "delete"]): row}}}
        with suppress(ValueError, msgspec.DecodeError):
            view.apply(msgspec.Raw(json.dumps(change).encode()))
            taken += 1
        switch = view.fact()
        assert msgspec.json.decode(msgspec.json.encode(switch), type=type(switch)) == switch
    assert 0 < taken < 5000
