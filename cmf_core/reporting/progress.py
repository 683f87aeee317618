"""Progress bars on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(wanted: bool | None, total: int | None, title: str, unit: str) -> Iterator[Callable[[int], object]]:
    """Yields a function that advances the bar. With `wanted=None`, only long work on a terminal shows one."""
    if not (wanted or (wanted is None and sys.stderr is not None and sys.stderr.isatty())):
        yield lambda _: None
        return
    from tqdm import tqdm

    scaled = total is None or total >= 10_000
    with tqdm(
        total=total, desc=title, unit=f" {unit}", unit_scale=scaled, delay=0 if wanted else 1, leave=False
    ) as bar:
        yield bar.update
