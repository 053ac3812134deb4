"""The `afield` command. Each subcommand imports what it needs, so that help is instant."""

import contextlib
import io
import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

import afield
from afield._cli import (
    bench_command,
    data_commands,
    field_commands,
    model_commands,
    rl_commands,
    server_commands,
    train_commands,
)
from afield._cli.memory import keep_freed_memory
from afield._errors import MESSAGE_FILE, RunError, UserError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    train_commands.demo,
    data_commands.check,
    train_commands.train,
    train_commands.resume,
    model_commands.predict,
    model_commands.evaluate,
    model_commands.compare,
    field_commands.adapt,
    server_commands.label,
    field_commands.watch,
    server_commands.serve,
    model_commands.report,
    model_commands.export,
    train_commands.methods,
    bench_command.bench,
):
    app.command()(command)
app.add_typer(rl_commands.app, name="rl")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"afield {afield.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """From your own image folders to a model that still works somewhere else."""


def run(arguments: list[str]) -> int:
    """Returns the exit status."""
    try:
        try:
            app(arguments, prog_name="afield")
        finally:
            sys.stdout.flush()
    except SystemExit as ending:
        return int(ending.code or 0)
    except (UserError, RunError) as error:
        status = 2 if isinstance(error, UserError) else 1
        _report(status, str(error))
        return status
    except OSError as error:  # such as a full disk behind standard output
        place = error.filename or "the output"
        _report(1, f"Cannot use {place}: {error.strerror or error}.")
        return 1
    return 0


def _report(status: int, message: str) -> None:
    from afield._console import log

    if file := os.environ.get(MESSAGE_FILE):
        Path(file).write_text(f"{status} {message}", encoding="utf-8", errors="backslashreplace")
    else:
        log.error(message)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    keep_freed_memory()
    status = run(sys.argv[1:])
    with contextlib.suppress(OSError):  # or Python would report a failed write again as it exits
        sys.stdout.close()
    sys.exit(status)
