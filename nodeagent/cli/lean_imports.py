"""Loads the agent's libraries without the parts that it never uses."""

import gc
import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

_WHILE_IMPORTING = {
    # aiohttp loads the system's CA bundle, for a default TLS context that we do not use.
    "SSL_CERT_FILE": os.devnull,
    # The C++ library, for aiohttp's lists of callbacks, which are empty here.
    "FROZENLIST_NO_EXTENSIONS": "1",
}


@contextmanager
def lean_imports() -> Iterator[None]:
    """For a process that is ours alone: afterwards `from pyroute2 import ...` finds only submodules."""
    # pyroute2's own __init__ loads every netlink family and two databases.
    if "pyroute2" not in sys.modules and (spec := importlib.util.find_spec("pyroute2")):
        sys.modules["pyroute2"] = importlib.util.module_from_spec(spec)
    # It also imports all of unittest, to make one Mock for a class that we do not use.
    stand_in: Any = SimpleNamespace(mock=SimpleNamespace(Mock=object))
    sys.modules.setdefault("unittest", stand_in)
    before = {name: os.environ[name] for name in _WHILE_IMPORTING if name in os.environ}
    os.environ.update(_WHILE_IMPORTING)
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # modules live for good, so the collector need not visit them
        gc.enable()
        if sys.modules["unittest"] is stand_in:
            del sys.modules["unittest"]
        for name in _WHILE_IMPORTING:
            del os.environ[name]
        os.environ.update(before)
