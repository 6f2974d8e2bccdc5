import shutil
from contextlib import ExitStack

import pytest

from lab.cluster import Lab
from lab.deploy.cgroup import private_cgroup
from lab.deploy.podman import build_images


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    """An archive with the image that the Containerfile builds."""
    folder = tmp_path_factory.mktemp("images")
    build_images(folder / "images.tar")
    yield folder / "images.tar"
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def container_host():
    """`container_host(layout="old")` gives a node that can run containers, for this module alone."""
    with ExitStack() as stack:

        def start(**options):
            node = stack.enter_context(Lab(**options)).node
            stack.enter_context(private_cgroup(node))
            # As on a real node, only Open vSwitch's own user may use its folders.
            for folder in ("/run/openvswitch", "/var/log/openvswitch"):
                node.run("chown", "-R", "800:801", folder)
                node.run("chmod", "750", folder)
            return node

        yield start
