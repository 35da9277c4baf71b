"""The one kind of error that the command line prints without a traceback."""


class LabError(Exception):
    """Something that the user can act on. The message says what."""
