"""The progress bar behind `verbose`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(label: str, total: int | None, unit: str, *, shown: bool) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar on stderr by so many steps, from any thread."""
    if not shown:
        yield lambda steps: None
        return
    from tqdm import tqdm

    lock = threading.Lock()
    with tqdm(desc=label, total=total, unit=unit) as bar:

        def advance(steps: int) -> None:
            with lock:
                bar.update(steps)

        yield advance
