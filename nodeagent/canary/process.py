"""How the canary starts and ends."""

import logging
import os
import signal
import sys
from typing import NoReturn

from nodeagent import __version__
from nodeagent.canary import protocol
from nodeagent.canary.rounds import Rounds
from nodeagent.canary.server import start_serving
from nodeagent.canary.targets import find_targets
from nodeagent.errors import InputError
from nodeagent.model.addresses import join_host_port
from nodeagent.model.text import printable

EXIT_UNKNOWN = 3
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}

log = logging.getLogger(__name__)


def main() -> NoReturn:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s", datefmt="%FT%T%z")
    try:
        _run_until_stopped()
    except InputError as error:
        print(f"nodeagent: {printable(str(error))}", file=sys.stderr)
    except Exception:
        log.exception("Internal error")
    else:
        os._exit(0)  # a probe in progress is not worth waiting for
    sys.exit(EXIT_UNKNOWN)


def _run_until_stopped() -> None:
    if sys.platform != "linux":
        raise InputError("the canary runs in a pod on a Linux node")
    # Blocked, they also reach the first process of a container, and threads inherit the mask.
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    targets = find_targets(os.environ)
    start_serving(Rounds(targets))
    shown = ", ".join(join_host_port(*target) for target in (targets.vip, *targets.name_servers, *targets.outside))
    log.info("nodeagent canary %s listens on port %d, and probes %s", __version__, protocol.PORT, shown)
    signal.sigwait(_STOP_SIGNALS)
