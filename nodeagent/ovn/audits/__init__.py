"""Every `@audit` of this package."""

import pkgutil
from importlib import import_module

from nodeagent.ovn.audits.frame import Audit

AUDITS = tuple(
    member
    for module in pkgutil.iter_modules(__path__, f"{__name__}.")
    for member in vars(import_module(module.name)).values()
    if isinstance(member, Audit) and member.compare.__module__ == module.name
)
