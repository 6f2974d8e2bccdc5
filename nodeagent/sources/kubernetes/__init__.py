"""What the Kubernetes API says about this node."""

from nodeagent.errors import InputError
from nodeagent.kube.discovery import find_credentials
from nodeagent.kube.errors import BadCredentials
from nodeagent.settings import Settings
from nodeagent.sources.base import Source
from nodeagent.sources.board import Board
from nodeagent.sources.kubernetes.events import PodEventSource
from nodeagent.sources.kubernetes.source import ApiSource


def kubernetes_sources(settings: Settings, board: Board) -> list[Source]:
    """Posts the API's address at once. Raises InputError if the given kubeconfig or API server is unusable."""
    if settings.kubeconfig:
        try:
            find_credentials(settings.host_root, settings.kubeconfig)[0]().tls()
        except BadCredentials as error:
            raise InputError(str(error)) from None
    api = ApiSource(settings, board)
    return [api, PodEventSource(settings, board, lambda: api.client)]
