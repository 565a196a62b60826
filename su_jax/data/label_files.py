"""Label files of the NIPS 2017 and TransferAttack kinds, as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from su_jax.errors import InputError

MAX_BYTES = 256 << 20
_SEPARATORS = ",;\t| "
_HEADER_WITHIN = 50  # lines


class _Format(NamedTuple):
    name: str
    label: str
    target: str
    first_class: int


# The column names give the first class's number. The range of the values cannot.
_FORMATS = (
    _Format("ImageId", "TrueLabel", "TargetClass", 1),
    _Format("filename", "label", "targeted_label", 0),
)
EXPECTED_HEADER = (
    "It needs the columns ImageId, TrueLabel and TargetClass (classes from 1), or filename, label "
    "and optionally targeted_label (classes from 0), saved as UTF-8 CSV."
)


class Row(NamedTuple):
    """A line of a label file, with 0-based classes."""

    line: int
    name: str
    label: int | None
    target: int | None
    problems: tuple[str, ...]


def read_label_file(path: Path) -> list[Row] | None:
    """Return the rows, or None if the file has no header of a known kind."""
    if (size := path.stat().st_size) > MAX_BYTES:
        raise InputError(f"{path} has {size >> 20} MiB, over the limit of {MAX_BYTES >> 20} MiB.")
    # Bytes of another encoding do no harm in the columns that are not read.
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    try:
        for separator in _SEPARATORS:
            lines = _lines(text, separator)
            for _, cells in islice(lines, _HEADER_WITHIN):
                header = list(map(_column_key, cells))
                for format_ in _FORMATS:
                    if {_column_key(format_.name), _column_key(format_.label)} <= set(header):
                        _require_distinct(path, header, format_)
                        return [
                            _row(*line, header, format_)
                            for line in lines
                            if line != (line[0], cells)
                        ]
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV: {error}. {EXPECTED_HEADER}") from error
    return None


def _lines(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for raw in reader:
        if any(cells := [cell.strip() for cell in raw]):
            yield reader.line_num, cells


def _column_key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def _require_distinct(path: Path, header: list[str], format_: _Format) -> None:
    for column in (format_.name, format_.label, format_.target):
        if header.count(_column_key(column)) > 1:
            raise InputError(f"{path} has more than one {column} column.")
    strays = [key for key in header if "target" in key]
    if strays and _column_key(format_.target) not in header:
        raise InputError(
            f"{path} has a column '{strays[0]}'. If it holds the targets, name it "
            f"{format_.target} (classes from {format_.first_class}); otherwise remove it."
        )


def _row(line: int, cells: list[str], header: list[str], format_: _Format) -> Row:
    by_column = dict(zip(header, cells, strict=False))
    problems = []

    def class_in(column: str) -> int | None:
        if _column_key(column) not in header:
            return None
        text = by_column.get(_column_key(column), "")
        # "306.0" is 306, but "1.000" could be 1 or 1000.
        number = re.fullmatch(r"\+?([0-9]{1,9})([.,]00?)?", text)
        if number and int(number[1]) >= format_.first_class:
            return int(number[1]) - format_.first_class
        problems.append(f"{column} is '{text}', not a whole number from {format_.first_class} up")
        return None

    label, target = class_in(format_.label), class_in(format_.target)
    if any(cells[len(header) :]):
        problems.append("has more cells than the header, so its columns may have shifted")
    name = by_column.get(_column_key(format_.name), "")
    return Row(line, name, label, target, tuple(problems))
