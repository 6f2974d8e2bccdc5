"""Users who have only the shipped roles, and run a workstation's commands against a lab."""

import json
from pathlib import Path

import yaml

from lab.control_plane import objects

RBAC = "/apis/rbac.authorization.k8s.io/v1"
PODS = "/api/v1/namespaces/nodeagent/pods"
SHIPPED_ROLES = Path(__file__).parents[2] / "daemonset/base/fleet-rbac.yaml"
READER_ROLES = SHIPPED_ROLES.with_name("reader-rbac.yaml")
FOR_READERS = "--web.reader-namespace=nodeagent"  # what the DaemonSet tells its agents


class Fleet:
    def __init__(self, lab):
        self.lab, self.api = lab, lab.api
        if not lab.options.canary:
            objects.create_namespace(self.api, "nodeagent")
        self.roles = {role["kind"]: role for role in yaml.safe_load_all(SHIPPED_ROLES.read_text())}
        self.kubeconfig = self.user("on-call", self.roles.values())
        account, *reader_roles = yaml.safe_load_all(READER_ROLES.read_text())
        self.api.create("/api/v1/namespaces/nodeagent/serviceaccounts", account)
        self.reader = self.user("reader", reader_roles)

    def user(self, name, roles):
        """Returns the kubeconfig of a new account that has these roles."""
        self.api.create("/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": name}})
        subjects = [{"kind": "ServiceAccount", "namespace": "default", "name": name}]
        for role in roles:
            path = f"{RBAC}/clusterrole" if role["kind"] == "ClusterRole" else f"{RBAC}/namespaces/nodeagent/role"
            self.api.create(f"{path}s", role | {"metadata": {"name": name}})
            reference = {"kind": role["kind"], "name": name}
            self.api.create(f"{path}bindings", {"metadata": {"name": name}, "roleRef": reference, "subjects": subjects})
        return self.write_kubeconfig(name, {"token": self.api.token("default", name)})

    def write_kubeconfig(self, name, user):
        path = self.lab.folder / f"{name}.kubeconfig"
        path.write_text(self.lab.control_plane.authority.kubeconfig("https://192.0.2.2:6443", user))
        return path

    def add_pod(self, node, address, port=9068, phase="Running"):
        container = {"name": "nodeagent", "image": "nodeagent", "ports": [{"containerPort": port}]}
        metadata = {"generateName": "nodeagent-", "labels": {"app.kubernetes.io/name": "nodeagent"}}
        spec = {"nodeName": node, "hostNetwork": True, "containers": [container]}
        path = f"{PODS}/{self.api.create(PODS, {'metadata': metadata, 'spec': spec})['metadata']['name']}"
        self.api.patch(f"{path}/status", {"status": {"phase": phase, "podIP": address, "podIPs": [{"ip": address}]}})
        return path

    def command(self, *arguments, kubeconfig=None, env=None):
        """As the reader, on the control plane's machine, which can reach both the API and the nodes."""
        env = {"KUBECONFIG": str(kubeconfig or self.reader), "NODEAGENT_TIMEOUT": "30s", **(env or {})}
        return self.lab.control_plane.run("nodeagent", *arguments, env=env, check=False)

    def run(self, *arguments, kubeconfig=None, env=None):
        return self.command("fleet", *arguments, kubeconfig=kubeconfig or self.kubeconfig, env=env)

    def report(self, *arguments, **options):
        result = self.run("-o", "json", *arguments, **options)
        assert result.stdout, result.stderr
        return json.loads(result.stdout)

    def verdicts(self, *arguments, **options):
        nodes = self.report(*arguments, **options)["nodes"]
        return {node["node"]: node["reason"] or node["problem"] or node["status"] for node in nodes}
