"""The command line: parse, call, print. Each command imports what it needs, so that --help is instant."""

import atexit
import gc
import io
import os
import sys
import traceback

from ulmus.cli.commands import app
from ulmus.core.errors import UlmusError, UsageError, printable
from ulmus.core.secrets import masked


def main() -> None:
    gc.set_threshold(20_000)  # libraries make many objects as they load, and few are garbage
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="ulmus")
    except UlmusError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, sys.stdout.fileno())  # or the exit would flush and fail again
        print(
            f"Error: cannot use {error.filename or 'the output'}: {error.strerror or error}.", file=sys.stderr
        )
        sys.exit(1)
    except Exception:
        print(masked(traceback.format_exc()), end="", file=sys.stderr)
        sys.exit(1)
