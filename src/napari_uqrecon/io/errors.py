"""The one exception that users are meant to read."""


class UqreconError(Exception):
    """Input that is refused. The message names the file and the cause."""
