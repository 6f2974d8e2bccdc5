"""The words in which ovnkube and Multus say that a pod's own namespace lacks the network that it asks for."""

import re

REFUSED_BY_OVNKUBE = "ErrorReconcilingPod"  # the reason of its Event
NO_PRIMARY_NETWORK = "invalid primary network state for namespace"

# Multus begins with the same words when it cannot reach the API.
_NO_NETWORK = re.compile(rf'{NO_PRIMARY_NETWORK}|cannot find a network-attachment-definition .{{1,700}}" not found')


def lacks_own_network(error: str) -> bool:
    return _NO_NETWORK.search(error) is not None
