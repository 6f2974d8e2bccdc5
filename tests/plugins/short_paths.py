"""A socket's path can have 107 bytes, and pytest's usual folder takes 70 of them on a worker."""

import pytest


@pytest.fixture
def tmp_path(tmp_path_factory):
    return tmp_path_factory.mktemp("t")
