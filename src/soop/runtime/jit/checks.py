"""A clear error for a common mistake in a user's criterion or kernel, which Numba would report obscurely."""


def require_compiled(cls: type, *names: str) -> None:
    """Raise `TypeError` if the class defines one of these methods in plain Python."""
    for name in names:
        if name in vars(cls) and not hasattr(vars(cls)[name], "py_func"):
            raise TypeError(f"{cls.__name__}.{name} must be decorated with @soop.runtime.jit.decorators.inline.")
