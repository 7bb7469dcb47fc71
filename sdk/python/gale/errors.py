"""How the services fail.

After any error but `OutcomeUnknownError` nothing was done, except that a fetch may have reached its server.
"""


class Error(Exception):
    """Any failure of a service."""


class InvalidError(Error, ValueError):
    """The arguments are wrong."""


class InvalidCursorError(InvalidError):
    """It is damaged, or belongs to another query."""


class BadAddressError(InvalidError):
    """It is not an e-mail address."""


class BadImageError(InvalidError):
    """The file is damaged, or is no image."""


class NotFoundError(Error):
    pass


class AlreadyExistsError(Error):
    pass


class NeedIndexError(Error):
    """The query needs an index that `index.yaml` lacks. `gale dev` adds it."""


class TooLargeError(Error):
    pass


class NotAllowedError(Error):
    pass


class OverQuotaError(Error):
    pass


class DeadlineExceededError(Error):
    pass


class TransientError(Error):
    """Trying again may help."""


class ContendedError(TransientError):
    """Other transactions kept getting in the way."""


class UnavailableError(TransientError):
    pass


class OutcomeUnknownError(TransientError):
    """It may have been done."""
