"""The look of the plots, and their way into a page or a file."""

import base64
import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fairrec_gym.experiments.report.leaderboard import REFERENCE, Leaderboard
from fairrec_gym.experiments.report.tables import one_line

_LOOK: dict[str, Any] = {
    "text.parse_math": False,  # A $ in a supplier's name is a $.
    "svg.fonttype": "none",
    "svg.hashsalt": "fairrec-gym",
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.titlesize": 10,
    "grid.color": "#ebebeb",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "figure.constrained_layout.use": True,
}
_COLOURS = ("C0", "C1", "C2", "C3", "C4", "C5", "C6", "C8", "C9")
MARKERS = "os^DvP<X>p"
_DASHES = ("-", "--", "-.")
_HIDDEN_READER = {"color": "grey", "marker": "*", "markersize": 11, "linestyle": ":", "mfc": "white"}
_REFERENCE_STYLE = {"color": "black", "marker": "x", "markersize": 8, "linestyle": "--", "zorder": 3}
_LONGEST_LABEL = 40
WIDTH = 9.0  # inches. Across a page, the text is then about as large as a footnote's.
# Without a date, the same runs give the same bytes.
_SAVED: dict[str, dict[str, Any]] = {
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
    "png": {"dpi": 200, "pil_kwargs": {"compress_level": 3}},
}


@dataclass(frozen=True, eq=False)
class Plot:
    figure: Figure
    data: pd.DataFrame  # all that it shows

    def saved(self, kind: str) -> bytes:
        content = io.BytesIO()
        self.figure.savefig(content, format=kind, **_SAVED[kind])
        with matplotlib.rc_context({"figure.constrained_layout.use": False}):
            self.figure.set_layout_engine(None)  # Laying out is half the work, and once is enough.
        return content.getvalue()

    def data_url(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.saved("svg")).decode()


@contextmanager
def plain_look() -> Iterator[None]:
    """Draw and save inside it. The user's own matplotlibrc is set aside."""
    with matplotlib.style.context(["default", _LOOK]), warnings.catch_warnings():
        # The browser sets the text, in fonts that matplotlib may lack.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def style(board: Leaderboard, agent: str, **changes: Any) -> dict[str, Any]:
    """The same for an agent in every plot of one leaderboard."""
    if agent in board.hidden_readers:
        return _HIDDEN_READER | changes
    if agent == REFERENCE:
        return _REFERENCE_STYLE | changes
    place = [rival for rival in board.rivals if rival != REFERENCE].index(agent)
    return {
        "color": _COLOURS[place % len(_COLOURS)],
        "marker": MARKERS[place % len(MARKERS)],
        "linestyle": _DASHES[place // len(_COLOURS) % len(_DASHES)],
    } | changes


def canvas(board: Leaderboard, agents: Sequence[str], height: float = 4.2, **changes: Any) -> Figure:
    """A figure with the legend of `agents` at its side. `changes` are to the legend's styles."""
    figure = Figure((WIDTH, max(height, 0.225 * len(agents) + 0.3)))
    handles = [Line2D([], [], **style(board, agent, **changes)) for agent in agents]
    figure.legend(handles, [row_label(board, agent) for agent in agents], loc="outside right upper")
    return figure


def label(text: str, longest: int = 32) -> str:
    return one_line(text if len(text) <= longest else text[: longest - 1] + "…")


def row_label(board: Leaderboard, agent: str) -> str:
    """Cut in the middle, since variants differ at the end. Its marks are kept."""
    half = _LONGEST_LABEL // 2
    short = agent if len(agent) <= _LONGEST_LABEL else f"{agent[: half - 1]}…{agent[-half:]}"
    return one_line(short + board.name(agent).removeprefix(agent))
