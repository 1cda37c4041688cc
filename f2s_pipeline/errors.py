"""The error that a user can act on."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class InputError(ValueError):
    """Input that f2s cannot use. The message is one line: the file, then the cause."""

    def __init__(self, cause: str, path: Path | str | None = None) -> None:
        self.cause, self.path = " ".join(cause.splitlines()), path
        super().__init__(f"{path}: {self.cause}" if path else self.cause)


class Unsuitable(InputError):
    """A sound run that f2s cannot use, such as a short one. It counts as skipped, not as failed."""


@contextmanager
def blame(path: Path | str) -> Iterator[None]:
    """Name `path` in the input errors of array code, which knows nothing of files."""
    try:
        yield
    except InputError as error:
        if error.path:
            raise
        raise type(error)(error.cause, path) from error


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few of a list, for a message."""
    shown = [str(name) for name in names]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more
