"""What differs between the supported versions of Dask."""

__all__ = ["Alias"]

try:
    from dask.task_spec import Alias
except ImportError:  # It was private at first.
    from dask._task_spec import Alias
