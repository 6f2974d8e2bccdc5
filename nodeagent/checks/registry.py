"""Every `@check` of this package: by layer, then by module, then as they are written."""

import pkgutil
from importlib import import_module

from nodeagent import checks
from nodeagent.checks.declaring import Check


def _declared() -> list[Check]:
    names = (info.name for info in pkgutil.iter_modules(checks.__path__, f"{checks.__name__}."))
    return [
        member
        for name in names
        for member in vars(import_module(name)).values()
        if isinstance(member, Check) and member.judge.__module__ == name
    ]


CHECKS = tuple(sorted(_declared(), key=lambda check: check.layer))

# Without any one of these, "no finding" is not "healthy".
ESSENTIAL = frozenset(check.name for check in CHECKS if check.essential)
