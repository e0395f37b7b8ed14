"""The `pmlcore` command. Results go to standard output, and all else to standard error."""

import atexit
import errno
import gc
import io
import os
import sys
import warnings
from typing import NoReturn

from pmlcore.cli.commands import app
from pmlcore.cli.terminal import tell
from pmlcore.errors import PmlError

__all__ = ["main"]


def main() -> None:
    """Run the command. A user's mistake gives one message and exit status 2."""
    warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale may lack a table's letters.
        sys.stdout.reconfigure(encoding="utf-8")
    # The libraries' objects live to the end. Collecting among them takes a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="pmlcore")
    except PmlError as error:
        _fail(str(error))
    except MemoryError:
        _fail("There is not enough memory. Allow more, or use fewer rows, columns or draws.")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        # Python would try again to write what is left, as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        _fail(f"Cannot write {error.filename or 'the output'}: {error.strerror}.")


def _fail(message: str) -> NoReturn:
    tell(*f"Error: {message}".split("\n"))
    sys.exit(2)
