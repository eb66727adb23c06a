"""The command line. `register_commands(app)` in each module adds its commands."""

import atexit
import gc
import importlib
import io
import logging
import os
import sys

import typer

from fexframe.cli.common import FastStartGroup
from fexframe.errors import FexframeError, MultilineError, format_error

# In the order of `--help`.
_COMMAND_MODULES = [
    "starters",
    "run",
    "inspect",
    "matching",
    "measure",
    "export",
    "model",
    "predict",
    "animate",
    "gallery",
    "training",
    "plugins",
    "cache",
]


class _StderrHandler(logging.Handler):
    """Prints each distinct message once, because a study lists its dataset for every variant."""

    def __init__(self) -> None:
        super().__init__()
        self._messages: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := self.format(record)) not in self._messages:
            self._messages.add(message)
            print(message, file=sys.stderr)  # progress bars replace sys.stderr while they run


def build_app() -> typer.Typer:
    """Return the Typer application with all commands."""
    app = typer.Typer(
        cls=FastStartGroup,
        help="Dense matching, morphable models and recognition studies on 3D face scans.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"max_content_width": 110},
    )
    for name in _COMMAND_MODULES:
        importlib.import_module(f"{__name__}.{name}").register_commands(app)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run the command in `arguments`. The exit status is 1 if some scans failed, 2 on an error."""
    atexit.register(gc.freeze)  # collecting numba's objects would delay the exit by half a second
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a file name may not be encodable
    logger, handler = logging.getLogger("fexframe"), _StderrHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        build_app()(arguments, prog_name="fexframe")
    except (FexframeError, OSError) as error:
        if os.environ.get("FEXFRAME_DEBUG"):
            raise
        message = str(error) if isinstance(error, MultilineError) else format_error(error)
        print(f"error: {message}", file=sys.stderr)
        raise SystemExit(2) from error
    except KeyboardInterrupt:  # during start-up, before Typer handles it
        raise SystemExit(130) from None
    finally:
        logger.removeHandler(handler)
