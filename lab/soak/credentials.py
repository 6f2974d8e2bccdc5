"""The secrets that the agents use and serve. A rotation revokes the old one, so an agent that clings to it fails."""

import secrets

from lab.cluster import Lab
from lab.control_plane import API_URL
from lab.control_plane.objects import AGENT_ACCOUNT
from lab.soak.subject import replace_file

_ACCOUNTS = "/api/v1/namespaces/default/serviceaccounts"
_BINDINGS = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"
_KUBELET_PKI = "/var/lib/kubelet/pki"


class Credentials:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._authority = lab.control_plane.authority
        self._api_token = lab.folder / "api.token"
        self.kubeconfig = lab.folder / "soak.kubeconfig"
        self.kubeconfig.write_text(self._authority.kubeconfig(API_URL, {"tokenFile": str(self._api_token)}))
        self.web_token = lab.folder / "web.token"
        self.web_certificate = lab.folder / "web.crt"
        self.web_config = lab.folder / "web.yaml"
        self.web_config.write_text("tls_server_config: {cert_file: web.crt, key_file: web.key}\n")
        self.rotate_api_token()
        self.rotate_kubelet_certificate()
        self.rotate_web()

    def rotate_api_token(self) -> None:
        """A token names its account's UID."""
        api = self._lab.api
        api.delete(f"{_ACCOUNTS}/{AGENT_ACCOUNT}")
        api.create(_ACCOUNTS, {"metadata": {"name": AGENT_ACCOUNT}})
        replace_file(self._api_token, api.token("default", AGENT_ACCOUNT))

    def rotate_kubelet_certificate(self) -> None:
        """Kubernetes cannot revoke a certificate, so each has a group of its own, and only the latest has rights."""
        node, api, group = self._lab.node, self._lab.api, f"soak-{secrets.token_hex(4)}"
        pair = self._authority.issue("kubelet", f"/O={group}/CN=system:node:{node.name}")
        node.write(f"{_KUBELET_PKI}/{group}.pem", pair.certificate.read_text() + pair.key.read_text())
        node.run("ln", "-sf", f"{_KUBELET_PKI}/{group}.pem", f"{_KUBELET_PKI}/kubelet-client-current.pem")
        binding = {
            "metadata": {"name": "soak"},
            "roleRef": {"kind": "ClusterRole", "name": "lab-reader"},
            "subjects": [{"kind": "Group", "name": group}],
        }
        api.delete(f"{_BINDINGS}/soak")
        api.create(_BINDINGS, binding)

    def rotate_web(self) -> None:
        self._authority.issue("web", "/CN=nodeagent", f"IP:{self._lab.node.plan.address}")
        replace_file(self.web_token, secrets.token_hex(16))
