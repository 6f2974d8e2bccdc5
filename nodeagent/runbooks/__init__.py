"""What is known of each reason. It stands once, and feeds the report, `explain` and the runbook pages."""

import pkgutil
from importlib import import_module

from nodeagent.model.reasons import Reason
from nodeagent.runbooks.runbook import Runbook

# Each module of this package has those of its topic.
RUNBOOKS: dict[Reason, Runbook] = {
    reason: runbook
    for module in pkgutil.iter_modules(__path__, f"{__name__}.")
    for reason, runbook in getattr(import_module(module.name), "RUNBOOKS", {}).items()
}
