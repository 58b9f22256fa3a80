"""Progress on standard error: a bar on a terminal, and otherwise a line for each step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    console = Console(stderr=True, markup=False, highlight=False)
    titles = set[str]()
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Starting", total=1)

        def report(title: str, done: float) -> None:
            progress.update(task, description=title, completed=done)
            if not console.is_terminal and title not in titles:
                titles.add(title)
                console.print(f"{title}…")

        yield report
