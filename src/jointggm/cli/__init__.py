"""The command line. Nothing here imports a numerical library until a command runs."""

import os
import sys
import threading
from argparse import Namespace
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import Any

from jointggm.cli.parser import escaped, make_parser, with_flags
from jointggm.errors import InputError, NotTwoGroups

_USER_ERROR = 2
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    arguments = make_parser().parse_args(argv, Namespace(argv=argv))
    try:
        finish = _interruptibly(lambda: _compute(arguments))
        finish()
    except NotTwoGroups as error:
        return _fail(f"{error} Name their column with --group, and pick two with --groups A B.")
    except InputError as error:
        return _fail(with_flags(str(error)))
    except OSError as error:
        return _fail(f"{error.filename or arguments.out}: {error.strerror or error}.")
    except MemoryError:
        return _fail("There is not enough memory for this job. Fit fewer variables or groups.")
    except KeyboardInterrupt:
        print("\njointggm: interrupted.", file=sys.stderr, flush=True)
        os._exit(_INTERRUPTED)  # An ordinary exit would wait for the solver's threads.
    return 0


def _compute(arguments: Namespace) -> Callable[[], None]:
    """Do all that changes no file, and return the step that writes and reports."""
    from jointggm.cli import commands

    return commands.COMMANDS[arguments.command](arguments)


def _interruptibly(work: Callable[[], Any]) -> Any:
    """Python hears Ctrl-C only between steps of its main thread, so the long steps run on another."""
    outcome: Future[Any] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while not outcome.done():
        wait([outcome], timeout=0.1)
    return outcome.result()


def _fail(message: str) -> int:
    print(f"jointggm: error: {escaped(message)}", file=sys.stderr)
    return _USER_ERROR
