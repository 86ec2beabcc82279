"""Progress of a long call: a bar in a terminal or notebook, or the user's callback."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

type Progress = bool | Callable[[Any], object] | None
type ProgressCallback = Callable[[tuple[Any, ...]], object]

_AUTOMATIC_BAR_DELAY = 1.5  # seconds before a bar appears with progress=None
_REFRESH_INTERVAL = 0.1  # seconds


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextlib.contextmanager
def open_progress_reporter(
    progress: Progress,
    title: str,
    record: Callable[..., Any],
    describe: Callable[[Any], tuple[float, str]],
) -> Iterator[tuple[ProgressCallback | None, float]]:
    """Yield the callback for the core, and the minimum interval between its calls in seconds.

    The callback takes a tuple of fields, from which `record` constructs a record. `describe`
    returns a record's completed fraction of the work, and the text to show beside the bar.
    """
    if callable(progress):
        yield (lambda fields: progress(record(*fields))), 0
        return
    if progress not in (None, True, False):
        raise TypeError(f"progress={progress!r}: it must be None, True, False or a function")
    if not (_is_interactive() if progress is None else progress):
        yield None, 0
        return

    display_time = time.monotonic() + (0 if progress else _AUTOMATIC_BAR_DELAY)
    bar: Any = None

    def update_bar(fields: tuple[Any, ...]) -> None:
        nonlocal bar
        if time.monotonic() < display_time:
            return
        if bar is None:
            from tqdm.auto import tqdm

            bar_format = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
            bar = tqdm(
                desc=title,
                total=1,
                bar_format=bar_format,
                leave=bool(progress),
                mininterval=_REFRESH_INTERVAL,
            )
        fraction, text = describe(record(*fields))
        bar.set_postfix_str(text, refresh=False)
        bar.update(max(min(fraction, 1) - bar.n, 0))

    try:
        yield update_bar, 0 if progress else _REFRESH_INTERVAL
    finally:
        if bar is not None:
            bar.close()
