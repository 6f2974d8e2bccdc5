"""Saved logs for tests: lines in each program's form, and folders of them."""

import os
import time
from datetime import UTC, datetime

from nodeagent.saved_logs.report import report_on_logs
from tests.logs.messages import stamp
from tests.made_up import NOW

TIMEOUT = 'Get "https://172.30.0.1:443/api": dial tcp 172.30.0.1:443: i/o timeout'
NO_PLUGIN = (
    '"Container runtime network not ready" networkReady="NetworkReady=false reason:NetworkPluginNotReady '
    'message:Network plugin returns error: no CNI configuration file in /etc/kubernetes/cni/net.d/."'
)
OVN = "openshift-ovn-kubernetes"


def klog(text, at=0, level="E", source="worker.go"):
    return f"{level}{datetime.fromtimestamp(NOW + at, UTC):%m%d %H:%M:%S.%f}    2817 {source}:88] {text}\n"


def calm(at):
    return klog("all is in sync", at, "I")


def fatal(text="failed to run ovnkube: something new went wrong", at=0):
    return klog(text, at, "F", "ovnkube.go")


def started(at):
    return klog("Parsed config file /run/ovnkube-config/ovnkube.conf", at, "I", "config.go")


def journal(program, text, at=0, host="n7"):
    return f"{datetime.fromtimestamp(NOW + at, UTC):%b %d %H:%M:%S.%f} {host} {program}[812]: {text.rstrip()}\n"


def stamped(text, at=0):
    """As `oc logs --timestamps` prints it."""
    return "".join(f"{stamp(NOW + at)} {each}\n" for each in text.splitlines())


def pod_log(pod, container, run="current", namespace=OVN):
    return f"mg/namespaces/{namespace}/pods/{pod}/{container}/{container}/logs/{run}.log"


def pod_object(pod, node, namespace=OVN, **restarts):
    states = "".join(
        f"  - image: x\n    name: {name.replace('_', '-')}\n    ready: false\n    restartCount: {count}\n"
        for name, count in restarts.items()
    )
    text = f"---\napiVersion: v1\nkind: Pod\nspec:\n  nodeName: {node}\nstatus:\n  containerStatuses:\n{states}"
    return {f"mg/namespaces/{namespace}/pods/{pod}/{pod}.yaml": text}


def collected(at=0):
    return {"mg/timestamp": f"{datetime.fromtimestamp(NOW + at, UTC):%F %T}.5 +0000 UTC m=+0.3\n"}


def judged(folder, files, **options):
    for name, content in ({"pasted.txt": files} if isinstance(files, str | bytes) else files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        os.utime(folder / name, (time.time(), time.time()))  # the fixture `any_day` sets the clock
    return report_on_logs([str(folder)], **options)
