"""Which cluster a workstation's command asks, and how."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from nodeagent.model.readers import USUAL_NAMESPACE


@dataclass(frozen=True, kw_only=True)
class Scope:
    kubeconfig: Path | None = None
    context: str | None = None
    api_server: str | None = None
    namespace: str = USUAL_NAMESPACE
    via: Literal["auto", "proxy", "direct"] = "auto"
    agent_port: int = 9068
    timeout: float = 5.0
    concurrency: int = 100
