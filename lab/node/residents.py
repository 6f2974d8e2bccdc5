"""The pods that run a program on each node of a lab with a canary: the canary itself, and a DNS server."""

from functools import partial

from lab.daemon import Daemon
from lab.host import Host
from lab.kernel.memory import confine
from lab.node import health, policies
from lab.node.ovn import Ovn
from lab.node.plan import Plan
from lab.node.pod import Pod
from lab.node.pods import Pods
from lab.waiting import wait_until

CANARY_NAMESPACE = "nodeagent"
CANARY_PORT = 9068
DNS_NAMESPACE = "openshift-dns"
DNS_PORT = 5353
# They are past any grace that a new pod gets.
AGE = 3600
_RESOLV_CONF = "/run/lab/pod-resolv.conf"
_WITH_RESOLV_CONF = (
    "unshare",
    "--mount",
    "sh",
    "-ec",
    f'mount -n --bind {_RESOLV_CONF} /etc/resolv.conf; exec "$@"',
    "-",
)


class Residents:
    def __init__(self, host: Host, pods: Pods, ovn: Ovn) -> None:
        self.pods: list[Pod] = []
        self._host = host
        self._all = pods
        self._ovn = ovn

    def move_in(self, plan: Plan) -> None:
        """Start the programs without waiting for them."""
        add = partial(self._all.add, plan=plan, age=AGE)
        labels = {"dns.operator.openshift.io/daemonset-dns": "default"}
        (self.dns,) = add(app="dns-default", namespace=DNS_NAMESPACE, labels=labels)
        labels = {"app.kubernetes.io/name": "nodeagent-canary"}
        (self.canary,) = add(app="nodeagent-canary", namespace=CANARY_NAMESPACE, labels=labels)
        self.pods = [self.dns, self.canary]
        # As the shipped manifest does.
        policies.apply(self._ovn, policies.Policy("nodeagent-canary", self.canary, "Ingress"))

        family = plan.families[0]
        server = ["dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", f"--port={DNS_PORT}"]
        server += ["--local=/cluster.local/", f"--host-record=kubernetes.default.svc.cluster.local,{family.vip}"]
        self.dns_server = self._launch("dns", self.dns, DNS_PORT, server)
        search = f"{CANARY_NAMESPACE}.svc.cluster.local svc.cluster.local cluster.local"
        self._host.write(_RESOLV_CONF, f"search {search}\nnameserver {family.dns_vip}\noptions ndots:5\n")
        environment = ["env", f"KUBERNETES_SERVICE_HOST={family.vip}", "KUBERNETES_SERVICE_PORT=443"]
        canary = [*_WITH_RESOLV_CONF, *environment, "nodeagent", "canary"]
        self.canary_process = self._launch("canary", self.canary, CANARY_PORT, canary)
        confine(self.canary_process.pid, "canary")

    def move_out(self) -> None:
        if self.pods:
            self.dns_server.kill()
            self.canary_process.kill()
            self._all.remove(self.pods)
            self.pods = []

    def wait_until_healthy(self) -> None:
        if self.dns in self._all.all:
            self.dns_server.start()
        if self.canary not in self._all.all:  # a real kubelet runs the shipped one instead
            return
        self.canary_process.start()
        host, family = self._host, self.canary.plan.families[0]
        wait_until(
            partial(health.answers_tcp, host, family.vip, 443, self.canary), f"{host.name}'s pods to reach the VIP"
        )
        wait_until(partial(health.answers_dns, host, family.dns_vip, self.canary), f"{host.name}'s pods to reach DNS")

    def _launch(self, name: str, pod: Pod, port: int, command: list[str]) -> Daemon:
        def listens() -> bool:
            return bool(self._host.run(*pod.inside, "ss", "-Htln", f"sport = {port}").stdout)

        daemon = Daemon(self._host, name, [*pod.inside, *command], listens)
        daemon.launch()
        return daemon
