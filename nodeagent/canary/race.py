"""Several tries at one VIP, which picks a backend at random for each. The first to get an answer wins."""

import errno
import selectors
import socket
import time
from collections.abc import Callable
from typing import NamedTuple

from nodeagent.canary.targets import Endpoint

# These say nothing about the network.
OWN_TROUBLES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS)


class Race(NamedTuple):
    winner: socket.socket | None  # the caller's to close
    tries: int
    errors: list[OSError]  # of the tries that failed outright; the others met silence


def race(
    target: Endpoint,
    kind: socket.SocketKind,
    *,
    begin: Callable[[socket.socket], None],
    answered: Callable[[socket.socket], bool],
    tries: int,
    timeout: float,
) -> Race:
    """`begin` and `answered` raise OSError for a try that has failed.

    The first try has a quarter of the time to itself, so that a healthy path gets no second. The rest start within
    the next quarter, or as soon as all before them have failed.
    """
    family = socket.AF_INET6 if ":" in target[0] else socket.AF_INET
    event = selectors.EVENT_WRITE if kind == socket.SOCK_STREAM else selectors.EVENT_READ
    errors: list[OSError] = []
    with selectors.PollSelector() as pending:

        def give_up(channel: socket.socket, error: OSError) -> None:
            pending.unregister(channel)
            channel.close()
            if error.errno in OWN_TROUBLES:
                raise error
            errors.append(error)

        try:
            for number in range(1, tries + 1):
                channel = socket.socket(family, kind | socket.SOCK_NONBLOCK)
                pending.register(channel, event, channel)
                try:
                    begin(channel)
                except OSError as error:
                    give_up(channel, error)
                # Counted from now, so that time spent waiting for a CPU is not taken from the target's.
                until, left = time.monotonic() + timeout * _share(number, tries), timeout
                while pending.get_map() and left > 0:
                    left = until - time.monotonic()
                    for key, _ in pending.select(max(left, 0)):
                        try:
                            if answered(key.data):
                                return Race(pending.unregister(key.data).data, number, errors)
                        except OSError as error:
                            give_up(key.data, error)
            return Race(None, tries, errors)
        finally:
            for key in list(pending.get_map().values()):
                key.data.close()


def _share(number: int, tries: int) -> float:
    """The part of the timeout between this try and the next, or the end."""
    if tries == 1:
        return 1
    if number == tries:
        return 1 / 2
    return 1 / 4 if number == 1 else 1 / 4 / (tries - 2)
