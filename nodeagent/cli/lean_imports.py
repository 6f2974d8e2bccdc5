"""Loads the agent's libraries without the parts that it never uses."""

import gc
import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lean_imports() -> Iterator[None]:
    """For a process that is ours alone: afterwards `from pyroute2 import ...` finds only submodules."""
    # pyroute2's own __init__ loads every netlink family and two databases.
    if "pyroute2" not in sys.modules and (spec := importlib.util.find_spec("pyroute2")):
        sys.modules["pyroute2"] = importlib.util.module_from_spec(spec)
    # aiohttp loads the system's CA bundle as it is imported, for a default TLS context that we do not use.
    bundle = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # modules live for good, so the collector need not visit them
        gc.enable()
        if bundle is None:
            del os.environ["SSL_CERT_FILE"]
        else:
            os.environ["SSL_CERT_FILE"] = bundle
