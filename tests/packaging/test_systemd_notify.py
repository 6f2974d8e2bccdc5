import asyncio
import socket

import pytest

from nodeagent.systemd_notify import Notifier


@pytest.fixture(params=["path", "abstract"])
def systemd(request, tmp_path, monkeypatch):
    name = str(tmp_path / "notify") if request.param == "path" else f"@{tmp_path.name}"
    monkeypatch.setenv("NOTIFY_SOCKET", name)
    monkeypatch.setenv("WATCHDOG_USEC", "3000")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(name.replace("@", "\0"))
        listener.setblocking(False)
        yield listener


def received(listener):
    messages = []
    while True:
        try:
            messages.append(listener.recv(4096).decode())
        except BlockingIOError:
            return messages


def test_a_status_is_one_line_and_is_not_repeated(systemd):
    notifier = Notifier()
    notifier.ready()
    notifier.status("critical\nMAINPID=1")
    notifier.status("critical\nMAINPID=1")
    notifier.stopping()
    assert received(systemd) == ["READY=1", "STATUS=critical MAINPID=1", "STOPPING=1"]


def test_a_status_that_a_busy_systemd_missed_is_sent_again(systemd):
    notifier = Notifier()
    for number in range(5000):
        notifier.status(str(number))
    assert "STATUS=4999" not in received(systemd)
    notifier.status("4999")
    assert received(systemd) == ["STATUS=4999"]


async def test_the_watchdog_is_fed_only_while_the_agent_works(systemd):
    answers = [True, False, False, True]

    def is_working():
        if not answers:
            raise asyncio.CancelledError
        return answers.pop(0)

    await asyncio.wait([asyncio.create_task(Notifier().keep_watchdog_fed(is_working))])
    assert received(systemd) == ["WATCHDOG=1"] * 2
