"""The cluster-wide objects that controllers and operators would make."""

from collections.abc import Sequence

from lab.addresses import API_PORT, Address
from lab.control_plane.api import Api

AGENT_ACCOUNT = "nodeagent"
KUBERNETES_ENDPOINTS = "/api/v1/namespaces/default/endpoints/kubernetes"
ETCD_ENDPOINTS = "/api/v1/namespaces/openshift-etcd/endpoints/host-etcd-2"
ETCD_CONFIG_MAP = "/api/v1/namespaces/openshift-etcd/configmaps/etcd-endpoints"
_RBAC = "/apis/rbac.authorization.k8s.io/v1"


def create_namespace(api: Api, name: str) -> None:
    """With the service account that pods cannot be created without."""
    if not api.answers(f"/api/v1/namespaces/{name}"):
        api.create("/api/v1/namespaces", {"metadata": {"name": name}})
    api.create(f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "default"}})


def ensure_namespace(api: Api, name: str) -> None:
    if not api.answers(f"/api/v1/namespaces/{name}/serviceaccounts/default"):
        create_namespace(api, name)


def create_agent_account(api: Api) -> None:
    api.create("/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": AGENT_ACCOUNT}})
    # Named apart from the shipped manifests' role, so that both can be applied.
    metadata = {"name": "lab-reader"}
    resources = ["nodes", "pods", "events", "services", "endpoints", "configmaps"]
    rule = {"apiGroups": [""], "resources": resources, "verbs": ["get", "list", "watch"]}
    reviews = {"apiGroups": ["authentication.k8s.io"], "resources": ["tokenreviews"], "verbs": ["create"]}
    api.create(f"{_RBAC}/clusterroles", {"metadata": metadata, "rules": [rule, reviews]})
    binding = {
        "metadata": metadata,
        "roleRef": {"kind": "ClusterRole", **metadata},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": AGENT_ACCOUNT}],
    }
    api.create(f"{_RBAC}/clusterrolebindings", binding)


def create_kubernetes_endpoints(api: Api, servers: Sequence[Address]) -> None:
    _create_endpoints(api, KUBERNETES_ENDPOINTS, servers, "https", API_PORT)


def create_kubernetes_slice(api: Api, servers: Sequence[Address]) -> None:
    endpoints = [{"addresses": [str(address)]} for address in servers]
    create_slice(api, "default/kubernetes", servers[0].version, [{"name": "https", "port": API_PORT}], endpoints)


def slice_path(namespace: str, name: str = "") -> str:
    return f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices/{name}".removesuffix("/")


def create_slice(api: Api, service: str, family: int, ports: Sequence[object], endpoints: Sequence[object]) -> None:
    namespace, _, name = service.partition("/")
    metadata = {"name": name, "labels": {"kubernetes.io/service-name": name}}
    listed = {"addressType": f"IPv{family}", "ports": ports, "endpoints": endpoints}
    api.create(slice_path(namespace), {"metadata": metadata, **listed})


def create_etcd_objects(api: Api, member: Address) -> None:
    _create_endpoints(api, ETCD_ENDPOINTS, [member], "etcd", 2379)
    collection, _, name = ETCD_CONFIG_MAP.rpartition("/")
    api.create(collection, {"metadata": {"name": name}, "data": {"8e9e05c52164694d": str(member)}})


def _create_endpoints(api: Api, path: str, addresses: Sequence[Address], port_name: str, port: int) -> None:
    collection, _, name = path.rpartition("/")
    subset = {
        "addresses": [{"ip": str(address)} for address in addresses],
        "ports": [{"name": port_name, "port": port}],
    }
    api.create(collection, {"metadata": {"name": name}, "subsets": [subset]})
