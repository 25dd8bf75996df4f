"""Where a command's `--output` goes."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from infrastructure.errors import InputError


@contextmanager
def open_output(output: str | None) -> Iterator[IO[bytes]]:
    """A file appears only once it is whole, so that a failure leaves an older one as it was."""
    if output is None or output == "-":
        yield sys.stdout.buffer
        return
    path = Path(output).resolve() if Path(output).is_file() else Path(output)
    is_plain = path.is_file() or not path.exists()  # not a pipe or a device
    draft = path.with_name(f".{path.name}.{os.getpid()}") if is_plain else path
    try:
        with ExitStack() as stack:
            if is_plain:
                stack.callback(draft.unlink, missing_ok=True)
            with draft.open("wb") as file:
                if is_plain and path.exists():
                    shutil.copymode(path, draft)
                yield file
            if is_plain:
                draft.replace(path)
    except BrokenPipeError:
        raise
    except OSError as failure:
        raise InputError(f"Cannot write this file: {failure.strerror or failure}.", place=output) from None
