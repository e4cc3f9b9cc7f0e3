"""The error that users can mend themselves."""


class InputError(ValueError):
    """A file or a setting is wrong. The message is one line that gives the cause and the remedy."""
