"""`su-jax report`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import su_jax
from su_jax.cli import process


class Format(StrEnum):
    terminal = "terminal"
    markdown = "markdown"
    csv = "csv"
    latex = "latex"


def report(
    runs: Annotated[list[Path], Argument(help="Runs. Each is compared with the first.")],
    out: Annotated[
        Path | None,
        Option(help="The folder for the files.", show_default="report/ inside the last run"),
    ] = None,
    format_: Annotated[
        Format, Option("--format", help="How to print the tables.")
    ] = Format.terminal,
) -> None:
    """Print success rates, and save tables, curves and a gallery."""
    result = su_jax.report(*runs)
    tables = [table for name, table in result.tables.items() if name != "summary"]
    if format_ == Format.terminal:
        process.show(tables)
    elif format_ == Format.csv:
        print(tables[0].csv(), end="")  # a CSV stream holds one table
    else:
        print(*(getattr(table, format_)() for table in tables), sep="\n", end="")
    out = out or runs[-1] / "report"
    result.save(out)
    print(f"The tables and figures are in {out}.", file=sys.stderr)
