"""The ways in which a request fails. Each message is one printable line that holds no secret."""


class ApiError(Exception):
    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.hint = hint


class BadCredentials(ApiError):
    """The credentials' own files are missing or malformed."""


class Unreachable(ApiError):
    """No connection could be made, or it broke."""


class Untrusted(Unreachable):
    """Something answered, but TLS failed."""


class TimedOut(ApiError):
    """The deadline passed, whether or not a connection had been made."""


class TooLarge(ApiError):
    """The answer is over the caller's limit."""


class Refusal(ApiError):
    """The server answered with an error status."""

    def __init__(self, message: str, hint: str | None = None, retry_after: float = 0.0) -> None:
        super().__init__(message, hint)
        self.retry_after = retry_after


class Unauthorized(Refusal):
    """401"""


class Forbidden(Refusal):
    """403"""


class NotFound(Refusal):
    """404"""


class Gone(Refusal):
    """410: the revision has been compacted away."""


class Throttled(Refusal):
    """429"""
