"""The error that su_jax raises for anything that its caller can fix."""


class InputError(ValueError):
    """An argument, a file or a model cannot be used. The message says why."""
