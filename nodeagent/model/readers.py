"""What a workstation and an agent agree on, so that a person may read reports with only a kubeconfig."""

ACCOUNT = "nodeagent-reader"  # a ServiceAccount with no rights
USUAL_NAMESPACE = "nodeagent"  # of the agents, where a workstation's commands look for them
AUDIENCE = "nodeagent"
TOKEN_SECONDS = 600  # the shortest that the API issues
# The API server's proxy takes Authorization off, and passes other headers on.
TOKEN_HEADER = "X-Nodeagent-Token"
VERSION_HEADER = "X-Nodeagent-Version"  # on every answer. An agent that lacks it knows no reader's token
NO_SUCH_PAGE = "No such page."
