"""What can go wrong with a call."""


class ClientError(Exception):
    """The base of this package's errors. Its message names the cause."""


class UnavailableError(ClientError):
    """No sidecar answers at the address. Trying again later may work."""


class DeadlineError(ClientError, TimeoutError):
    """The sidecar did not answer in time. The call may have taken effect."""


class AccessDeniedError(ClientError):
    """The token is missing or wrong, or its role may not make this call."""


class RefusedError(ClientError, ValueError):
    """The input was refused whole, and changed nothing. `reason` is a word such as "jump"."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return self.message


class BusyError(RefusedError):
    """Another driver or policy has the stream, or the sidecar takes no more such calls just now."""


def is_lasting(error: ClientError) -> bool:
    """Whether trying again would fail in the same way."""
    return isinstance(error, AccessDeniedError | RefusedError) and not isinstance(error, BusyError)
