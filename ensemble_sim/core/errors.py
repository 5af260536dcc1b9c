"""The error which says that the input is at fault, and not the program."""


class InputError(ValueError):
    """Bad input: a scenario, a file or an argument that cannot be used as it is.

    The message names the cause, the key or file concerned, and the remedy. The command line prints
    it without a traceback. It is a `ValueError`, so ``except ValueError`` catches it too.

    Examples
    --------
    >>> import ensemble_sim as es
    >>> try:
    ...     es.load("blocks").replace({"channel.noise_pwer": 1e-9})
    ... except es.InputError as error:
    ...     print(error)
    channel.noise_pwer: unknown key; did you mean "noise_power"?
    """
