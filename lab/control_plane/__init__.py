"""etcd and the API servers, on the machine that is also the nodes' switch and gateway."""

from functools import partial
from pathlib import Path

from lab.addresses import API_NAME, API_PORT, CONTROL_PLANE_MAC, Address, host_port
from lab.control_plane import objects
from lab.control_plane.api import Api
from lab.control_plane.pki import Authority, inline
from lab.daemon import Daemon
from lab.host import Host
from lab.options import Options
from lab.waiting import wait_until

API_URL = f"https://{API_NAME}:{API_PORT}"
_ETCD_URL = "http://127.0.0.1:2379"
_ETCD_DATA = "/var/lib/etcd"


class ControlPlane(Host):
    def __init__(self, options: Options, folder: Path) -> None:
        self.options = options
        self.authority = Authority(folder)
        self.admin = self.authority.issue("admin", "/O=system:masters/CN=admin")
        self.admin_kubeconfig = folder / "admin.kubeconfig"
        self.agent_kubeconfig = folder / "nodeagent.kubeconfig"
        primary = options.ip_families[0]
        self.addresses = [primary.api_server(index) for index in range(options.api_servers)]
        names = [f"IP:{address}" for address in (primary.vip, *self.addresses)]
        names += [f"DNS:{API_NAME}", "DNS:kubernetes.default.svc"]
        self._serving = self.authority.issue("kube-apiserver", "/CN=kube-apiserver", ",".join(names))
        self._token_signer = self.authority.issue("service-accounts", "/CN=service-accounts")
        super().__init__("control-plane")
        self.api = Api(self, self.addresses[0], self.authority, self.admin)
        etcd = ["etcd", f"--data-dir={_ETCD_DATA}", f"--listen-client-urls={_ETCD_URL}"]
        etcd += [f"--advertise-client-urls={_ETCD_URL}", "--heartbeat-interval=20", "--election-timeout=100"]
        self.etcd = Daemon(self, "etcd", etcd, self._etcd_is_healthy)
        self.api_servers = [self._api_server(address) for address in self.addresses]

    def launch(self) -> None:
        """Start the daemons without waiting for the API, which takes seconds that the nodes can use."""
        self.ip(f"link add lan address {CONTROL_PLANE_MAC} type bridge mcast_snooping 0", "link set lan up")
        # The bridge's rules must see packets of the size that they would have on a wire.
        self.run("ethtool", "-K", "lan", "tso", "off", "gso", "off")
        for family in self.options.ip_families:
            addresses = [family.gateway, *(family.api_server(index) for index in range(self.options.api_servers))]
            self.ip(*(f"address add {address}/{family.machines.prefixlen} dev lan" for address in addresses))
        self.write_hosts([(self.addresses[0], API_NAME)])
        self.etcd.start()
        for server in self.api_servers:
            server.launch()

    def populate(self) -> None:
        for server in self.api_servers:
            server.start()
        wait_until(partial(self.api.answers, "/api/v1/namespaces/default/services/kubernetes"), "the API's Service")
        for namespace in ("default", "openshift-ovn-kubernetes", "openshift-network-diagnostics"):
            objects.create_namespace(self.api, namespace)
        objects.create_kubernetes_endpoints(self.api, self.addresses)
        objects.create_kubernetes_slice(self.api, self.addresses)
        objects.create_agent_account(self.api)
        if self.options.control_plane_node:
            objects.create_namespace(self.api, "openshift-etcd")
            objects.create_etcd_objects(self.api, self.options.ip_families[0].node(0))
        self._write_kubeconfigs()

    def connect(self, host: Host, link: str, mac: str) -> None:
        """Give a machine a link to the machine network."""
        self.ip(f"link add {host.name} type veth peer name {link} address {mac}")
        # The peer is moved from outside, since neither machine can see the other's processes.
        with open(f"/proc/{host.pid}/ns/net") as namespace:
            target = f"/proc/self/fd/{namespace.fileno()}"
            move = self.popen("ip", "link", "set", link, "netns", target, pass_fds=[namespace.fileno()])
            move.wait()
        self.ip(f"link set {host.name} master lan up")
        # Open vSwitch's userspace datapath does not finish offloaded checksums.
        self.run("ethtool", "-K", host.name, "tx", "off")

    def snapshot_etcd(self) -> str:
        """Save etcd's state, replacing any earlier snapshot. Returns the path for `restore_etcd`."""
        snapshot = "/var/lib/etcd-snapshot.db"
        self.run("etcdctl", "snapshot", "save", snapshot)
        return snapshot

    def restore_etcd(self, snapshot: str) -> None:
        """Take the cluster back in time, resource versions included."""
        for daemon in (*self.api_servers, self.etcd):
            daemon.kill()
        self.run("rm", "-r", _ETCD_DATA)
        self.run("etcdctl", "snapshot", "restore", snapshot, f"--data-dir={_ETCD_DATA}")
        for daemon in (self.etcd, *self.api_servers):
            daemon.start()

    def _etcd_is_healthy(self) -> bool:
        return self.run("curl", "--silent", "--fail", f"{_ETCD_URL}/health", check=False).returncode == 0

    def _api_server(self, address: Address) -> Daemon:
        flags = {
            "etcd-servers": _ETCD_URL,
            # The cache needs progress notifications that etcd 3.4 lacks.
            "watch-cache": "false",
            "bind-address": address,
            "advertise-address": address,
            # The lab writes the Endpoints, so that a server that is down stays listed for as long as a test needs.
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": ",".join(str(family.services) for family in self.options.ip_families),
            "tls-cert-file": self._serving.certificate,
            "tls-private-key-file": self._serving.key,
            "client-ca-file": self.authority.root.certificate,
            "authorization-mode": "Node,RBAC",
            "enable-admission-plugins": "NodeRestriction",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": self._token_signer.certificate,
            "service-account-signing-key-file": self._token_signer.key,
            "allow-privileged": "true",
            "kubelet-preferred-address-types": "InternalIP",
            "kubelet-client-certificate": self.admin.certificate,
            "kubelet-client-key": self.admin.key,
        }
        command = ["kube-apiserver", *(f"--{name}={value}" for name, value in flags.items())]
        client = Api(self, address, self.authority, self.admin)
        return Daemon(self, f"kube-apiserver-{address}", command, partial(client.answers, "/readyz"))

    def _write_kubeconfigs(self) -> None:
        admin = {"client-certificate-data": inline(self.admin.certificate), "client-key-data": inline(self.admin.key)}
        direct_url = f"https://{host_port(self.addresses[0], API_PORT)}"
        self.admin_kubeconfig.write_text(self.authority.kubeconfig(direct_url, admin))
        token = self.api.token("default", objects.AGENT_ACCOUNT)
        self.agent_kubeconfig.write_text(self.authority.kubeconfig(API_URL, {"token": token}))
