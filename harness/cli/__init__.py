"""The command line. Each command imports what it needs when it runs, so that `--help` and `serve` start quickly."""

from __future__ import annotations

import io
import os
import sys
from typing import NoReturn


def _leave(status: int, message: str = "") -> NoReturn:
    """Ends without Python's own last flush, which would complain about a closed pipe or a full disk."""
    if message:
        from difftwin.reports.text import visible

        print(f"difftwin: {visible(message)}", file=sys.stderr)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.exit(status)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        try:
            from .app import app

            app(prog_name="difftwin")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        _leave(141)
    except OSError as error:
        _leave(2, f"{error.filename or 'the output'}: {error.strerror}")
    except MemoryError:
        _leave(2, "there is not enough memory for this input")
    except ValueError as error:
        from difftwin.ir.errors import InputError

        if not isinstance(error, InputError):
            raise
        _leave(2, str(error))
