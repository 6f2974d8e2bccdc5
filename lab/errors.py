"""The lab's one kind of failure."""


class LabError(Exception):
    """The lab cannot go on. The message says why, and what to do where that is known."""
