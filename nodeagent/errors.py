"""The error that reaches a person as one line."""


class InputError(Exception):
    """Something that the user gave is wrong. The message names the cause; no traceback is shown."""
