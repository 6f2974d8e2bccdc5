"""The security context constraint also admits administrators' own pods, and must leave them as they are."""

import yaml

from lab.programs.wheels import CHECKOUT

CONSTRAINT = next(yaml.safe_load_all((CHECKOUT / "daemonset/base/optional/scc.yaml").read_text()))
# Each field by which OpenShift's admission writes to a pod (sccmatching/provider.go in apiserver-library-go), with the
# value at which it does not.
WRITES_NOTHING = {
    "allowPrivilegeEscalation": True,
    "defaultAllowPrivilegeEscalation": None,
    "defaultAddCapabilities": None,
    "requiredDropCapabilities": None,
    "readOnlyRootFilesystem": False,
    "seccompProfiles": ["*"],
    **{strategy: {"type": "RunAsAny"} for strategy in ("runAsUser", "seLinuxContext", "fsGroup", "supplementalGroups")},
}


def test_it_changes_no_pod():
    assert {field: CONSTRAINT.get(field) for field in WRITES_NOTHING} == WRITES_NOTHING


def test_it_takes_no_pod_from_a_stricter_constraint():
    """They are tried by priority, and then the strictest first. A priority cannot be negative."""
    assert not CONSTRAINT.get("priority") and not CONSTRAINT.get("groups")
