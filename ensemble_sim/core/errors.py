"""The one error that means the input, not the program, is at fault."""


class InputError(ValueError):
    """Bad input. The message names the cause and the mend; the command prints no traceback."""
