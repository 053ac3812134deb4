"""Results as Markdown, CSV and LaTeX, with users' text made harmless in each."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence

from afield._bench.recipe import Search
from afield._bench.results import Line, Results, Score
from afield._console import printable
from afield._tasks.table import METRIC_TITLES, PLAIN_METRICS

_FORMULA = re.compile(r"\s*[=+\-@]")
# An underscore inside a word starts no emphasis.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {
        **{char: f"\\{char}" for char in "&%$#_{}"},
        **{char: f"{{{char}}}" for char in "[]*"},  # which the \\ of the line above would take
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)


def label(line: Line) -> str:
    return f"{line.name} (published)" if line.source else line.name


def grids(results: Results) -> list[list[list[str]]]:
    """For each metric, the text of a header and of each line."""
    return [
        [
            [METRIC_TITLES[metric], *results.columns],
            *([label(line), *(_text(own, metric) for own in line.scores)] for line in lines),
        ]
        for metric, lines in results.lines.items()
    ]


def as_markdown(results: Results) -> str:
    blocks = [f"# {_as_text(results.title)}"]
    for grid in grids(results):
        header, *body = ([_as_text(text) for text in row] for row in grid)
        rule = ["---", *["---:"] * len(results.columns)]
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body)))
    return "\n\n".join([*blocks, "\n".join(map(_as_text, results.notes))]) + "\n"


def as_paragraph(text: str) -> str:
    return f"{_as_text(text)}\n"


def _as_text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", one_line(text))


def as_latex(results: Results) -> str:
    def escaped(text: str) -> str:
        return one_line(text).translate(_LATEX)

    caption = escaped(" ".join([f"{results.title}.", *results.notes]))
    blocks = [r"% Needs \usepackage{booktabs}."]
    for grid in grids(results):
        header, *body = (" & ".join(map(escaped, row)) + r" \\" for row in grid)
        measured, published = body[: results.rows], body[results.rows :]
        blocks += [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{caption}}}",
            rf"\begin{{tabular}}{{l{'r' * len(results.columns)}}}",
            *(r"\toprule", header, r"\midrule", *measured),
            *([r"\midrule", *published] if published else []),
            *(r"\bottomrule", r"\end{tabular}", r"\end{table}"),
        ]
    return "\n".join(blocks) + "\n"


def as_csv(results: Results) -> str:
    return _csv(
        ("row", "task", "metric", "mean", "deviation", "runs", "expected_runs", "published_in"),
        (
            (
                *(line.name, column, metric),
                *(None if value is None else round(value, 4) for value in score[:2]),
                *((None, None) if line.source else (score.found, score.expected)),
                line.source,
            )
            for metric, lines in results.lines.items()
            for line in lines
            for column, score in zip(results.columns, line.scores, strict=True)
            if not line.source or score.mean is not None
        ),
    )


def trials_as_csv(results: Results, search: Search) -> str:
    """The trial that the rule chose for each row, task and seed."""
    rows = []
    for place, cell in results.chosen.items():
        searched = {key: value for key, value in cell.settings.items() if key in search.space}
        rows.append((*place, cell.trial, json.dumps(searched)))
    return _csv(("row", "task", "seed", "trial", "settings"), rows)


def one_line(text: str) -> str:
    return printable(text.replace("\n", " "))


def _text(score: Score, metric: str) -> str:
    if score.mean is None:
        return "missing" if score.expected else ""
    form = ".3g" if metric in PLAIN_METRICS else ".1f"
    spread = "" if score.deviation is None else f" ± {score.deviation:{form}}"
    short = f" ({score.found} of {score.expected})" if score.found < score.expected else ""
    return f"{score.mean:{form}}{spread}{short}"


def _csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def inert(value: object) -> object:
        if not isinstance(value, str):
            return value
        return "'" * bool(_FORMULA.match(value)) + one_line(value)

    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows([header, *(map(inert, row) for row in rows)])
    return file.getvalue()
