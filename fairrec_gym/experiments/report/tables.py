"""A table of text, as Markdown and as LaTeX. No cell can become markup."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any


def _greek_name(char: str) -> str:
    name = unicodedata.name(char).split()[-1].lower().replace("lamda", "lambda")
    return name.capitalize() if char.isupper() else name


_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&$~#]")
_LATEX = str.maketrans(
    {char: "\\" + char for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[]*"}  # After \\, a bare one would be read as its argument.
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "∞": r"$\infty$",
        "†": r"$^\dagger$",
        '"': "''",
    }
    # pdfLaTeX has these in formulas alone, and labels are often named after a hyperparameter.
    | {char: rf"$\{_greek_name(char)}$" for char in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"}
)


class Best(str):
    """A cell that is set in bold."""


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    labels: int = 1  # how many leading columns hold names; the rest are figures

    def markdown(self) -> str:
        """Without the title, which is the page's to give."""
        header, *rows = self._cells(escape_markdown, "**{}**")
        rule = ["---" if column < self.labels else "---:" for column in range(len(header))]
        lines = [f"| {' | '.join(cells)} |" for cells in (header, rule, *rows)]
        return "\n".join(lines + ["", escape_markdown(" ".join(self.notes))] * bool(self.notes)) + "\n"

    def latex(self, columns: int = 2) -> str:
        """Across that many columns of a page. A table that would still be too wide is scaled down."""
        header, *rows = (" & ".join(cells) + r" \\" for cells in self._cells(escape_latex, r"\textbf{{{}}}"))
        alignment = "l" * self.labels + "r" * (len(self.header) - self.labels)
        environment = "table" if columns == 1 else "table*"
        lines = [
            rf"\begin{{{environment}}}",
            rf"\caption{{{escape_latex(' '.join([self.title + '.', *self.notes]))}}}",
            rf"\label{{tab:{re.sub(r'[^A-Za-z0-9.]+', '-', self.title).strip('-')}}}",
            r"\smallskip\centering\footnotesize\setlength{\tabcolsep}{3pt}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{@{{}}{alignment}@{{}}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}}",
            rf"\end{{{environment}}}",
        ]
        return "\n".join(lines) + "\n"

    def _cells(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        return [
            [bold.format(escape(cell)) if isinstance(cell, Best) else escape(cell) for cell in row]
            for row in (self.header, *self.rows)
        ]


def markdown_page(tables: Sequence[Table]) -> str:
    return "\n".join(f"## {escape_markdown(table.title)}\n\n{table.markdown()}" for table in tables)


def latex_page(tables: Sequence[Table], columns: int = 2) -> str:
    needs = r"% Needs \usepackage{booktabs,graphicx}."
    return "\n".join([needs, *(table.latex(columns) for table in tables)])


def one_line(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)


def escape_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", one_line(text))


def escape_latex(text: str) -> str:
    return one_line(text).translate(_LATEX)


def visit_columns(steps: Mapping[Any, Sequence[Any]]) -> dict[str, list[str]]:
    """From the columns of `Result.steps`."""
    count = len(steps["item"])
    numbered = {**steps, "step": range(1, count + 1)}
    places = ("page", "position") if "page" in steps else ("step",)
    examined = steps.get("examined", [True] * count)
    sources = ["logged" if real else "simulated" for real in steps["logged"]]

    def if_examined(cells: Sequence[str], otherwise: str = "") -> list[str]:
        return [cell if seen else otherwise for cell, seen in zip(cells, examined, strict=True)]

    return {name: list(map(str, numbered[name])) for name in places} | {
        "item": list(steps["item"]),
        "title": list(steps["title"]),
        "group": [group or "(not allowed)" for group in steps["group"]],
        "rating": if_examined([f"{rating:.3g}" for rating in steps["rating"]]),
        "source": if_examined(sources, "not looked at"),
        "hit": if_examined(["yes" if hit else "no" for hit in steps["hit"]]),
        "reward": [f"{reward:+z.3f}" for reward in steps["reward"]],
    }
