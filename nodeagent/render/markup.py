"""HTML in which every string is text unless it came from `tag`."""

from collections.abc import Iterable
from html import escape
from typing import TypeAlias


class Markup(str):
    """Already HTML."""


Content: TypeAlias = "str | Iterable[Content] | None"


def tag(name: str, *content: Content, **attributes: str) -> Markup:
    """`tag("p.note", text)` is a paragraph of class `note`."""
    element, *classes = name.split(".")
    if classes:
        attributes["class"] = " ".join(classes)
    opening = "".join(f' {key}="{escape(value)}"' for key, value in attributes.items())
    return Markup(f"<{element}{opening}>{_joined(content)}</{element}>")


def _joined(content: Content) -> str:
    if isinstance(content, Markup):
        return content
    if isinstance(content, str):
        return escape(content)
    return "".join(map(_joined, content or ()))
