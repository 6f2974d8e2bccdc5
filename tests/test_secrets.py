"""A password or token in text that others wrote reaches nothing that the agent prints, serves or stores."""

import json
import logging
import random
import re
import subprocess
import sys
import time

import msgspec
import pytest
from msgspec.structs import replace

from lab.archives.files import write, write_object
from nodeagent.cli.main import LogFormat
from nodeagent.diagnosis.assess import assess
from nodeagent.kube.containers import ContainerStatus
from nodeagent.kube.events import EventObject
from nodeagent.kube.queries import OwnNode
from nodeagent.model import facts as f
from nodeagent.model import redaction
from nodeagent.model.annotations import SUBNETS
from nodeagent.model.redaction import REDACTED, redacted
from nodeagent.model.report import moment
from nodeagent.model.text import MAX_TEXT, printable
from nodeagent.render.metrics import assessment_metrics
from nodeagent.settings import Settings
from nodeagent.sources.logs.ovnkube import OvnkubeDigest
from tests.checks.test_new_pods import DEAD
from tests.checks.test_reasons import ANNOTATED
from tests.inspection.running import run
from tests.logs.messages import line, stamp
from tests.logs.test_verdicts import logged
from tests.made_up import NOW, facts, made, story

SECRET = "Zq7xWv9Kp2Lm"
FORMS = [
    'Get "https://admin:{}@proxy.test:3128/api": EOF',
    "proxy http://admin:a/b@{}@proxy.test refused",
    "https://{}@git.test/repo",
    "dial root:{}@tcp(db.test:3306)",
    'Post "https://ipam.test/v1?access_token={}&limit=1": EOF',
    "https://blob.test/x?sv=1&sig={}",
    "Authorization: Bearer {}",
    "authorization: Basic {}==",
    "map[Authorization:[Bearer {}]]",
    "sent bearer {} to it",
    "Cookie: session={}",
    "DB_PASSWORD={}",
    "password = '{} and more'",
    "password=a,b&{}",
    "invalid password: {}",
    "bad token: {}",
    'token "{}" has expired',
    '{{"apiKey": "two words {}"}}',
    r"{{\"client_secret\":\"a\\\"{}\"}}",
    "&Config{{Host:x,BearerToken:{},Burst:0}}",
    "EnvVar{{Name:DB_PASSWORD,Value:{},ValueFrom:nil,}}",
    '{{"name":"API_TOKEN","value":"{}"}}',
    "client-key-data: {}",
    "ran ipam --password {} --host x",
    "sha256~{}aaaaaaaaaaaaaaaaaaaa",
    "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJ4In0.{}",
    r"-----BEGIN EC PRIVATE KEY-----\n{}\n-----END EC PRIVATE KEY-----",
]
HARMLESS = [
    "failed to get token: context deadline exceeded",
    'failed to fetch token: Post "https://172.30.0.1:443/apis/authentication.k8s.io/v1/tokenreviews": i/o timeout',
    'MountVolume.SetUp failed for volume "tls" : secret "serving-cert" not found',
    'failed to get pod shop/reset-password: pods "reset-password" not found',
    "Multus: [shop/vault-token:ovn-kubernetes]: error adding container to network",
    "shop_db-password: Claiming 0a:58:0a:29:06:02",
    "invalid bearer token, service account token has expired",
    "docker://registry.test:5000/ovn@sha256:0123 and ovn:4.18@sha256:0123",
    "https://[fd02::1]:443/version",
    "AutomountServiceAccountToken:nil,tunnel_key=5,bypass=1",
    "cannot read the credentials: /var/lib/kubelet/kubeconfig",
    'cookie=0xdeff105, table=0, "cookie": "0x5d1c22f0"',
    "Wrote updated secret: openshift-etcd/serving-2",
    "Started getty@tty1.service",
]
ERROR = f'Get "https://admin:{SECRET}@ipam.test/v1?token={SECRET}": EOF'
# What is kept of a long error is its end, and here that begins inside the secret.
CUT_ERROR = f"{'a' * 3000} password={SECRET * 300} was refused"
EVERY_ERROR = pytest.mark.parametrize("error", [ERROR, CUT_ERROR], ids=["short", "cut"])
OTHER_PLUGIN = 'error adding container to network "blue": '


@pytest.mark.parametrize("form", FORMS)
def test_a_secret_is_taken_out(form):
    text = redacted(f"it failed: {form.format(SECRET)} (twice)")
    assert SECRET not in text and REDACTED in text
    assert text.startswith("it failed: ") and text.endswith(" (twice)")
    assert redacted(text) == text


@pytest.mark.parametrize("text", HARMLESS)
def test_the_words_of_an_error_stay(text):
    assert redacted(text) == text


def test_a_configuration_in_decimal_is_taken_out():
    in_decimal = " ".join(map(str, json.dumps({"token": SECRET}).encode()))
    assert redacted(f"StdinData:[{in_decimal}]") == f"StdinData:[{REDACTED}]"


def test_no_neighbouring_text_hides_a_secret():
    chance = random.Random(1)
    for _ in range(500):
        parts = [*chance.sample(HARMLESS, 2), *(form.format(SECRET) for form in chance.sample(FORMS, 2))]
        chance.shuffle(parts)
        assert SECRET not in redacted(chance.choice([" ", ": ", ", ", "\n"]).join(parts)), parts


def test_the_quick_look_for_a_key_lets_no_secret_pass(monkeypatch):
    keys = "password passwd passphrase token Secret credential credentials Authorization signature cookie api_key"
    keys += " client-key-data privateKeyData auth pass psk PWD sig"
    joints = ("=", " = ", ":", ": ", '": "', '\\":\\"', "' = '", ",Value:", '","value":"', " ", ' "', ":[")
    texts = [f"{lead}{key}{joint}{SECRET}" for lead in ("a ", "a --") for key in keys.split() for joint in joints]
    quick = list(map(redacted, texts))
    monkeypatch.setattr(redaction, "_END_OF_A_KEY", re.compile(""))
    assert quick == list(map(redacted, texts))


def test_clipping_leaves_no_start_of_one():
    assert SECRET[:4] not in printable(f"{'a' * (MAX_TEXT - 25)} https://admin:{SECRET}@ipam.test")


def fatal(error):
    return f"F0105 10:00:00.000000       1 ovnkube.go:137] failed to run ovnkube: {error}"


def assert_kept_nowhere(*steps, reason):
    """The state file holds the memory, and facts that the snapshot has too."""
    assessment = assess(made(*steps))
    assert any(told.startswith(reason) for told in story(assessment.report))
    everything = msgspec.json.encode(assessment).decode() + repr(list(assessment_metrics(assessment)))
    assert SECRET not in everything
    assert REDACTED in everything


@EVERY_ERROR
def test_in_ovnkubes_log(error):
    digest = OvnkubeDigest("ovnkube", Settings(node_name="n7"))
    digest.read(f"{stamp(time.time())} stderr F {fatal(error)}\n")
    events = tuple(replace(event, first_seen=NOW, last_seen=NOW) for event in digest.events())
    assert_kept_nowhere(facts(ovnkube=DEAD, ovnkube_log=f.Log("the log", events)), reason="OVNKubeDown")


@EVERY_ERROR
def test_in_a_log_of_ovs(error):
    assert_kept_nowhere(logged(line(f"util|EMER|{error[-4000:]}", NOW - 30)), reason="OVSCrashed")


@EVERY_ERROR
def test_in_an_event(error):
    fields = {"involvedObject": {"uid": "uid-new"}, "reason": "FailedCreatePodSandBox", "message": OTHER_PLUGIN + error}
    event = msgspec.convert({"metadata": {"name": "e"}, **fields}, EventObject).digest()
    assert_kept_nowhere(ANNOTATED, facts(pod_events=(event,)), reason="CNIRequestFailed")


@EVERY_ERROR
def test_in_a_containers_last_words(error):
    times = {"startedAt": stamp(NOW - 9), "finishedAt": stamp(NOW)}
    status = {"lastState": {"terminated": {"message": fatal(error[-3900:]), **times}}}
    said = msgspec.convert(status, ContainerStatus).digest().runs[0].fatal.error
    assert SECRET not in said and REDACTED in said


def test_in_the_nodes_condition():
    condition = {"type": "Ready", "status": "False", "message": f"NetworkPluginNotReady: {ERROR}"}
    node = msgspec.convert({"metadata": {"name": "n7"}, "status": {"conditions": [condition]}}, OwnNode).digest()
    assert SECRET not in node.network_not_ready.message


def test_in_the_agents_own_log():
    try:
        raise ValueError(ERROR)
    except ValueError:
        record = logging.makeLogRecord({"msg": "It said %s", "args": (ERROR,), "exc_info": sys.exc_info()})
    text = LogFormat().format(record)
    assert SECRET not in text and text.count("ipam.test") == 2


@EVERY_ERROR
@pytest.mark.parametrize("message", [fatal, "E0105 10:00:00.000000       1 main.go:1] {}".format], ids=["known", "new"])
def test_in_a_saved_log(error, message):
    command = [sys.executable, "-m", "nodeagent", "logs", "-o", "json", "-"]
    result = subprocess.run(command, input=message(error) + "\n", capture_output=True, text=True, check=False)
    assert json.loads(result.stdout)["checks"]
    assert SECRET not in result.stdout + result.stderr


@EVERY_ERROR
def test_in_a_must_gather(error, tmp_path):
    times = {"startedAt": stamp(NOW - 30), "finishedAt": stamp(NOW - 20)}
    crashing = {
        "name": "ovnkube-controller",
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"message": fatal(error[-3900:]), **times}},
    }
    namespace, name = "openshift-ovn-kubernetes", "ovnkube-node-x"
    pod = {
        "metadata": {"name": name, "namespace": namespace, "labels": {"app": "ovnkube-node"}},
        "spec": {"nodeName": "n7", "hostNetwork": True, "containers": [{"name": crashing["name"]}]},
        "status": {"phase": "Running", "containerStatuses": [crashing]},
    }
    node = {"kind": "Node", "metadata": {"name": "n7", "annotations": {SUBNETS: '{"default":["10.41.6.0/23"]}'}}}
    write_object(tmp_path / "cluster-scoped-resources/core/nodes/n7.yaml", node)
    write_object(tmp_path / f"namespaces/{namespace}/pods/{name}/{name}.yaml", {"kind": "Pod", **pod})
    log = f"namespaces/{namespace}/pods/{name}/ovnkube-controller/ovnkube-controller/logs/current.log"
    write(tmp_path / log, f"{stamp(NOW - 20)} {fatal(error)}\n")
    write(tmp_path / "timestamp", f"{moment(NOW):%Y-%m-%d %H:%M:%S} +0000 UTC\n" * 2)
    result = run("--node", "n7", "-o", "json", tmp_path)
    assert REDACTED in result.stdout, result.stdout + result.stderr
    assert SECRET not in result.stdout + result.stderr
