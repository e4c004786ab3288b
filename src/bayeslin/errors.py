"""The one error that bad input raises."""


class InputError(ValueError):
    """The data, formula, option or file cannot be used. The message names the cause and a remedy."""
