"""How the package reports failures and warnings."""


class Error(Exception):
    """A call has failed. The message names the cause."""

    __module__ = "nntc"


class ModelWarning(UserWarning):
    """A call has succeeded, but perhaps not as it was meant to."""

    __module__ = "nntc"


class Cancelled(Error):  # noqa: N818
    """Training was cancelled, and nothing is lost."""

    __module__ = "nntc"
