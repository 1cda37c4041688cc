"""The entry point. Heavy imports wait until a command needs them, so --help is instant."""

import gc
import importlib
import logging
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence

from f2s_bids_app.allocation import limit_threads
from f2s_bids_app.commands import COULD_NOT_START
from f2s_bids_app.parser import parse_arguments
from f2s_bids_app.parser.options import LOCAL
from f2s_pipeline.errors import InputError

log = logging.getLogger("f2s")
INTERRUPTED = 130


class _LineHandler(logging.Handler):
    """One line per message, above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        tqdm.write(f"f2s: {level}{record.getMessage()}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    return _run(parse_arguments(sys.argv[1:] if argv is None else argv))


def _run(arguments: Namespace) -> int:
    log.handlers, log.propagate = [_LineHandler()], False
    log.setLevel(logging.INFO)
    try:
        return importlib.import_module(f"f2s_bids_app.commands.{arguments.command}").run(arguments)
    except (InputError, FloatingPointError) as error:
        log.error("%s", error)
    except OSError as error:
        log.error("%s", f"{error.filename}: {error.strerror}" if error.filename else error)
    except KeyboardInterrupt:
        log.error("interrupted; run the same command again to go on")
        return INTERRUPTED
    return COULD_NOT_START


def console() -> int:
    """`main` as a whole process. Garbage collection over torch's many objects is slow."""
    gc.set_threshold(100_000)
    arguments = parse_arguments(sys.argv[1:])
    # These two use their CPUs as processes. Tractography sets its own threads.
    in_processes = arguments.command in ("participant", "predict")
    limit_threads(1 if in_processes else arguments.nprocs)
    if getattr(arguments, "plugin", LOCAL) != LOCAL:  # so that its jobs are cancelled with it
        for ending in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(ending) == signal.SIG_DFL:
                signal.signal(ending, signal.default_int_handler)
    status = _run(arguments)
    gc.freeze()
    return status
