"""The canary's targets outside the cluster. Here they are addresses of the pod's own namespace."""

import pytest

from nodeagent.canary.targets import OUTSIDE_VARIABLE, find_targets
from nodeagent.errors import InputError
from tests.canary.conftest import ENVIRONMENT

FIRST, SECOND = "203.0.113.5", "203.0.113.6"


def outcomes(answer):
    return {each["target"]: each["failed_phase"] for each in answer["outside"]}


@pytest.fixture
def started(pod):
    pod.host.ip(*(f"address add {address}/32 dev lo" for address in (FIRST, SECOND)))
    pod.serve_api()
    pod.serve_dns()
    return lambda targets: pod.start(env=ENVIRONMENT | {OUTSIDE_VARIABLE: targets})


def test_one_target_is_enough_and_all_are_tried_when_it_fails(started):
    pod = started(f"{FIRST}:443, {SECOND}:443")
    pod.serve_api(FIRST)
    assert outcomes(pod.ask_afresh()) == {f"{FIRST}:443": None, f"{SECOND}:443": None}  # the second refuses
    assert outcomes(pod.ask_afresh()) == {f"{FIRST}:443": None}
    pod.firewall(f"ip daddr {FIRST} drop")
    assert outcomes(pod.ask_afresh(timeout=0.5)) == {f"{FIRST}:443": "connect", f"{SECOND}:443": None}
    pod.firewall(f"ip daddr {{ {FIRST}, {SECOND} }} drop")
    assert set(outcomes(pod.ask_afresh(timeout=0.5)).values()) == {"connect"}


def test_a_name_is_resolved_and_never_to_the_machine_itself(pod, started):
    pod.host.write_hosts([(FIRST, "mirror.example")])
    answer = started("mirror.example:443 localhost:443").ask_afresh()
    assert (outcomes(answer), answer["outside_targets"]) == ({f"{FIRST}:443": None}, 2)


def test_the_option_reaches_a_canary_without_click(pod):
    process = pod.host.popen("nodeagent", "canary", "--outside-target", f"{FIRST}:443", env=ENVIRONMENT, stderr=-1)
    with process:
        assert f"{FIRST}:443" in process.stderr.readline()
        with open(f"/proc/{process.pid}/cmdline") as command:
            assert command.read().endswith("nodeagent\0canary\0")
        process.kill()


def test_there_is_none_by_default(tmp_path):
    assert find_targets(ENVIRONMENT, tmp_path / "none").outside == ()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("https://example.com", "not a URL"),
        ("example.com", "HOST:PORT"),
        ("2001:db8::1:443", "brackets"),
        ("example.com:0", "another machine"),
        ("127.0.0.1:443", "another machine"),
        ("[fe80::1]:443", "another machine"),
        ("[::ffff:127.0.0.1]:443", "another machine"),
        ("a..b:443", "another machine"),
        ("a:1 b:1 c:1 d:1 e:1", "4 times at most"),
    ],
)
def test_a_bad_target_is_refused_with_its_cause(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        find_targets(ENVIRONMENT | {OUTSIDE_VARIABLE: text}, tmp_path / "none")
