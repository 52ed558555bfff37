"""The failures that users are told about in one message, with no traceback."""


class CairnError(Exception):
    """Its message names the cause and the remedy."""

    exit_code = 1


class InputError(CairnError):
    """The input cannot be used."""

    exit_code = 2


class NothingMappedError(CairnError):
    """The input was fine, but no map came of it."""

    exit_code = 3
