"""Seeded properties of the parsers."""

import random
import re
import time
from itertools import pairwise

import pytest

from nodeagent.logs.entries import Harm, Recovery
from nodeagent.logs.lines import MAX_LINE, Lines
from nodeagent.logs.matching import lines_with, look_up, sieve
from nodeagent.logs.vlog import records
from nodeagent.model import facts as f
from nodeagent.model.facts import OVS_PROCESSES
from nodeagent.model.redaction import redacted
from nodeagent.render.json import render_json
from nodeagent.render.text import render_text
from nodeagent.saved_logs.report import report_on_logs
from nodeagent.settings import Settings
from nodeagent.sources.logs.digests import DaemonDigest
from nodeagent.sources.logs.ovnkube import OvnkubeDigest
from tests.logs.messages import HARMFUL, HARMLESS, UNLISTED, claiming, in_container, line
from tests.logs.test_pasted import HARMFUL_PASTES, HARMLESS_PASTES
from tests.logs.test_saved import CNI, DIAL, FORMS, KLOG
from tests.made_up import NOW, VIP_DARK, facts, report

MESSAGES = [*(message for _, _, message in HARMFUL.values()), *HARMLESS, *UNLISTED, claiming("10.41.6.2")]
LINES = [
    *(line(message, NOW - 30).rstrip() for message in MESSAGES),
    *(form for form in FORMS.values() if isinstance(form, str)),
    DIAL,
    *(text.rstrip() for text, _, _ in HARMFUL_PASTES.values()),
    *(text.rstrip() for text in HARMLESS_PASTES.values()),
    f'{CNI}failed to get annotations: pod "cart-0" not found',
    f"{KLOG}failed to set annotation on pod shop/cart-0: etcdserver: request timed out",
]
SPLINTERS = [*'|:()[]{}"\\/ =,.\t\r\x00\x1b\u00b2\u0663\u2028\ufffd', "9" * 5000, "0000", "9999", "|EMER|", " P ", ""]


def mutated(chance):
    text = chance.choice(LINES)
    for _ in range(chance.randrange(4)):
        start = chance.randrange(len(text) + 1)
        other = chance.choice(LINES)
        insert = chance.choice(SPLINTERS) if chance.random() < 0.8 else other[chance.randrange(len(other)) :]
        text = text[:start] + insert + text[start + chance.choice((0, 0, 1, 4, 1000)) :]
    return text


def digests():
    settings = Settings(node_name="n7", log_window=1e12)
    return [*(DaemonDigest(writer, settings) for writer in OVS_PROCESSES), OvnkubeDigest("ovnkube", settings)]


@pytest.mark.parametrize("seed", range(4))
def test_damaged_lines_crash_nothing(seed, tmp_path):
    chance = random.Random(seed)
    for _ in range(40):
        text = "".join(f"{mutated(chance)}\n" for _ in range(40))
        (tmp_path / "log").write_text(text)
        logs = {}
        for slot, digest in zip(("vswitchd", "ovsdb", "ovn_controller", "ovnkube"), digests(), strict=True):
            digest.read(text)
            logs[f"{slot}_log"] = f.Log("the log", digest.events(), digest.claim)
        for verdict in (report_on_logs([str(tmp_path)]), report(facts(**logs), VIP_DARK)):
            assert not [check for check in verdict.checks if "internal error" in check.detail]
            assert render_text(verdict).replace("\n", "").isprintable()
            render_json(verdict)


def test_the_sieve_lets_through_every_line_that_the_catalogue_would_act_on():
    chance = random.Random(1)
    lines = [
        text
        for _ in range(20_000)
        if re.match(r"[^|\n]*\|[0-9]{5}\|[a-z_]+(\([a-z0-9]+\))?\|[A-Z]{3,4}\|.*\Z", text := mutated(chance))
    ]
    passed = {text for _, text in lines_with("\n".join(lines) + "\n", sieve(*OVS_PROCESSES))}
    whole = (text for text in lines if len(list(records(text))) == 1)
    wanted = [
        text for text in whole if (entry := look_up(next(records(text)))) and isinstance(entry[0], Harm | Recovery)
    ]
    assert len(wanted) > 2000
    assert [text[:300] for text in wanted if redacted(text) not in passed] == []


@pytest.mark.parametrize("seed", range(20))
def test_lines_do_not_depend_on_how_they_arrive(seed):
    chance = random.Random(seed)
    written = [chance.choice(MESSAGES) * chance.choice((1, 1, 1, 400)) for _ in range(30)]
    text = ""
    for whole in written:
        cuts = [0, *sorted(chance.sample(range(1, 40), chance.randrange(3))), None]
        pieces = [whole[start:end].replace(" ", "_") for start, end in pairwise(cuts)]
        text += "".join(in_container(piece, NOW, "P") for piece in pieces[:-1]) + in_container(pieces[-1], NOW)
    lines, read, offset = Lines(), "", 0
    while offset < len(text):
        size = chance.choice((1, 50, 3000, MAX_LINE))
        read += lines.add(text[offset : offset + size])
        offset += size
    header = len(in_container("", NOW)) - 1
    assert read.count("\n") == text.count("\n")
    assert [each[header:] for each in read.split("\n") if each] == [
        whole.replace(" ", "_")[: MAX_LINE - header] for whole in written
    ]


def test_no_line_makes_a_pattern_slow(tmp_path):
    """A healthy pattern takes milliseconds of CPU on the longest line, and a quadratic one takes seconds."""
    chance = random.Random(2)
    readers = digests()
    for text in LINES * 3:
        cut = chance.randrange(len(text))
        unit = chance.choice((text[cut : cut + chance.choice((1, 2, 8, 40))], text[:cut] or "|", "a", "a:", " ", "\\"))
        long = f"{text[:cut]}{unit * (MAX_LINE // len(unit))}"[: MAX_LINE - 400] + text[cut:] + "\n"
        (tmp_path / "log").write_text(long)
        began = time.process_time()
        report_on_logs([str(tmp_path)])
        for digest in readers:
            digest.read(long)
        assert time.process_time() - began < 1, long[:200]
