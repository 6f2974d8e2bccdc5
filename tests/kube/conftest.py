import secrets
from contextlib import AsyncExitStack, ExitStack

import pytest

from lab import syscalls
from lab.control_plane.pki import Authority
from nodeagent.kube import discovery
from nodeagent.settings import Settings
from nodeagent.sources.kubernetes import mirror, source
from tests.kube.cluster import Cluster
from tests.kube.harness import Relay, Running, ScriptedApi


@pytest.fixture(autouse=True)
def no_credentials_of_this_machine(monkeypatch, tmp_path):
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setattr(discovery, "SERVICE_ACCOUNT", tmp_path / "serviceaccount")


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(mirror, "FIRST_BACKOFF", 0.2)
    monkeypatch.setattr(mirror, "MAX_FORBIDDEN_BACKOFF", 0.5)
    for module in (mirror, source):
        monkeypatch.setattr(module, "MAX_BACKOFF", 0.5)


@pytest.fixture(scope="package")
def running_cluster(tmp_path_factory):
    with ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("cluster"), stack)


@pytest.fixture
def cluster(running_cluster):
    """For the length of the test, its thread is on the network of the cluster's machine."""
    with open("/proc/thread-self/ns/net") as home, open(f"/proc/{running_cluster.machine.pid}/ns/net") as away:
        syscalls.setns(away.fileno())
        yield running_cluster
        syscalls.setns(home.fileno())


@pytest.fixture
def name(cluster):
    """Of a Node that only this test uses."""
    name = f"node-{secrets.token_hex(3)}"
    cluster.create_node(name)
    return name


@pytest.fixture
def write(tmp_path):
    """Replaces a file in the test's folder at one stroke, as the kubelet does."""

    def write(path, text):
        target = tmp_path / path
        target.parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "new").write_text(text)
        return (tmp_path / "new").replace(target)

    return write


@pytest.fixture
def service_account(cluster, write):
    def mount(token):
        write("serviceaccount/ca.crt", cluster.authority.root.certificate.read_text())
        write("serviceaccount/token", token)

    return mount


@pytest.fixture
async def cleanup():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def start(cleanup, tmp_path, write):
    """Runs the sources, with `host` in the test's folder as the host's root. `kubeconfig` is the file's text."""

    def start(name, kubeconfig=None, *, board=None, **options):
        options = {"host_root": tmp_path / "host", "probe_timeout": 5, "interval": 0.1, **options}
        given = kubeconfig and write("kubeconfig", kubeconfig)
        running = (board or Running()).start(Settings(node_name=name, kubeconfig=given, **options))
        cleanup.push_async_callback(running.stop)
        return running

    return start


@pytest.fixture
def relays(cluster, cleanup):
    async def relay(*address):
        started = await Relay(("192.0.2.2", 6443)).start(*address)
        cleanup.push_async_callback(started.stop)
        return started

    return relay


@pytest.fixture(scope="package")
def authority(tmp_path_factory):
    """Not the cluster's."""
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
async def scripted(authority, cleanup):
    api = await ScriptedApi().start(authority.issue("scripted", "/CN=scripted", "IP:127.0.0.1"))
    cleanup.push_async_callback(api.stop)
    api.token = f"secret-{secrets.token_hex(8)}"
    api.kubeconfig = authority.kubeconfig(api.url, {"token": api.token})
    return api
