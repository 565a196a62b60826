"""Tables for the full width of a two-column paper."""

import re
from collections.abc import Iterator, Sequence
from itertools import batched, groupby
from typing import NamedTuple

from su_jax.reports.cells import Cell, Mean, cell_remark, cell_text
from su_jax.text import latex_text

_LINES_ON_A_PAGE, _NOTES_ON_A_PAGE = 42, 10
_HEADING_WIDTH = 11  # characters
_PAGE_WIDTH = 487  # points: 6.75 inches
_UNSHRUNK = r"\providecommand{\resizebox}[3]{#3}% With graphicx, a table shrinks if it must."
_STACK = r"\def\stack#1#2#3{{\def\arraystretch{.7}\begin{tabular}[#1]{@{}#2@{}}#3\end{tabular}}}"
_UNFINISHED = r"$^\dagger$Unfinished, with its own n below it. "
_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


class _Style(NamedTuple):
    size: str
    character: float  # a typical one's width, in points
    padding: float
    is_stacked: bool = False  # whether deviations go under their means

    def fits(self, names: Sequence[str], rows: Sequence[Sequence[Cell]]) -> bool:
        columns = zip(names, *rows, strict=True)
        lengths = (
            max(*map(len, _lines(name)), *map(self._length, own), 0) for name, *own in columns
        )
        return sum(self.character * n + 2 * self.padding for n in lengths) <= _PAGE_WIDTH

    def _length(self, cell: Cell) -> int:
        if not isinstance(cell, Mean):
            return len(cell_text(cell))
        mean, deviation, count = map(len, cell.texts())
        beside = 0 if self.is_stacked else deviation and deviation + 1
        return max(mean + (cell.is_white_box or cell.is_unfinished) + beside, count)


_STYLES = (
    _Style("footnotesize", 4.3, 5),
    _Style("footnotesize", 4.3, 2.5),
    _Style("scriptsize", 4.0, 2),
    _Style("footnotesize", 4.5, 3, is_stacked=True),
    _Style("scriptsize", 4.0, 2, is_stacked=True),
)


def latex_table(
    caption: str,
    names: Sequence[str],
    is_text: Sequence[bool],
    groups: int,
    rows: Sequence[Sequence[Cell]],
    notes: Sequence[str],
) -> str:
    """The first `groups` columns become lines across the table. A long table is several floats."""
    columns = "".join("l" if text else "r" for text in is_text[groups:])
    header = " & ".join(map(_heading, names[groups:], columns))
    cells = [row[groups:] for row in rows]
    style = next((style for style in _STYLES if style.fits(names[groups:], cells)), _STYLES[-1])
    pages = list(batched(rows, _LINES_ON_A_PAGE // (1 + style.is_stacked))) or [()]
    lines: list[str] = []
    for number, page in enumerate(pages, start=1):
        lines += [
            *(r"\begin{table*}[tp]", r"\centering", _UNSHRUNK, _STACK),
            rf"\caption{{{latex_text(caption) if number == 1 else 'Continued.'}}}\smallskip",
            rf"\{style.size}\setlength{{\tabcolsep}}{{{style.padding}pt}}",
            *(_FIT, rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}", r"\toprule", rf"{header} \\"),
            *_body(names[:groups], page, style.is_stacked),
            *(r"\bottomrule", r"\end{tabular}}"),
            *_notes(notes if number == len(pages) else (), page),
            r"\end{table*}",
        ]
    return "\n".join(lines) + "\n"


def _body(
    group_names: Sequence[str], rows: Sequence[Sequence[Cell]], is_stacked: bool
) -> Iterator[str]:
    groups, end = len(group_names), r" \\" + r"\addlinespace[2pt]" * is_stacked
    places = [
        max(len(cell.texts()[1]) if isinstance(cell, Mean) else 0 for cell in column)
        for column in zip(*(row[groups:] for row in rows), strict=True)
    ]
    for labels, members in groupby(rows, lambda row: row[:groups]):
        yield r"\midrule"
        if groups:
            pairs = zip(group_names, map(cell_text, labels), strict=True)
            title = latex_text(". ".join(f"{name}: {text}" for name, text in pairs))
            yield rf"\multicolumn{{{len(places)}}}{{@{{}}l}}{{\textit{{{title}}}}} \\"
        for row in members:
            cells = zip(row[groups:], places, strict=True)
            yield " & ".join(_cell(cell, own, is_stacked) for cell, own in cells) + end


def _cell(cell: Cell, places: int, is_stacked: bool) -> str:
    """A deviation beside its mean is padded to so many `places`, which lines up the means."""
    if not isinstance(cell, Mean):
        return latex_text(cell_text(cell))
    mean, deviation, count = cell.texts()
    marks = "*" * cell.is_white_box + r"\dagger" * cell.is_unfinished
    text = (marks and f"$^{{{marks}}}$") + (rf"\textbf{{{mean}}}" if cell.is_best else mean)
    padding = r"\phantom{0}" * (places - len(deviation)) * (not is_stacked)
    spread = deviation and rf"{{\tiny$\pm${deviation}{padding}}}"
    lines = [text, spread] if is_stacked else [text + spread]
    return _stack(list(filter(None, [*lines, count and rf"{{\tiny {count}}}"])))


def _lines(heading: str) -> list[str]:
    lines = [""]
    for piece in re.split(r"(?=[+@ ])|(?<=[_.:])", heading):
        if lines[-1] and len(lines[-1] + piece) > _HEADING_WIDTH:
            lines.append("")
        lines[-1] += piece
    return [line.strip() for line in lines]


def _heading(name: str, side: str) -> str:
    return _stack(list(map(latex_text, _lines(name))), "b", side)


def _stack(lines: Sequence[str], anchor: str = "t", side: str = "r") -> str:
    body = r"\\".join(lines)
    return rf"\stack{{{anchor}}}{{{side}}}{{{body}}}" if lines[1:] else body


def _notes(notes: Sequence[str], rows: Sequence[Sequence[Cell]]) -> Iterator[str]:
    shown, rest = notes[:_NOTES_ON_A_PAGE], notes[_NOTES_ON_A_PAGE:]
    key = _UNFINISHED * any(cell_remark(cell) for row in rows for cell in row)
    if shown or key:
        more = [f"{len(rest)} more notes are comments in this table's source."] * bool(rest)
        text = re.sub(r"\\_|/", r"\g<0>\\allowbreak{}", latex_text(" ".join([*shown, *more])))
        yield rf"\par\smallskip{{\scriptsize\raggedright {key}{text}\par}}"
    yield from (f"% {latex_text(note)}" for note in rest)
