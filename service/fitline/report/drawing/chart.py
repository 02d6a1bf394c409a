"""A styled figure. It touches neither pyplot nor matplotlib's settings."""

import io
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import (
    FuncFormatter,
    LogLocator,
    MaxNLocator,
    NullLocator,
    ScalarFormatter,
)
from matplotlib.transforms import Bbox
from numpy.typing import ArrayLike

from fitline.engine.linalg import Mask, Vector
from fitline.formatting.numbers import number
from fitline.model import Model
from fitline.report.drawing.lettering import OWN_FONT, fit_label, png_fonts
from fitline.report.drawing.svg import to_svg
from fitline.report.plots import PlotFormat
from fitline.tables.labels import label
from fitline.tables.table import Kind

INK, MUTED, RULE, GRID = "#1c2530", "#5a6674", "#b4bcc6", "#e9ecf0"
BLUE, ORANGE, GREEN, AMBER, RED = "#2a6fb0", "#d1590f", "#2c8562", "#d9a21b", "#b93232"
SERIES = (BLUE, ORANGE, GREEN, "#9455b8", "#a68200", "#d0508c")
DIVERGING = LinearSegmentedColormap.from_list("diverging", [ORANGE, "#f7f7f5", BLUE], N=21)

# So small that its text is still readable when it is as wide as a phone.
WIDTH, HEIGHT = 4.7, 3.4
SMALL = 9.5
AXIS_ROOM = 32
WIDE_RANGE = 100
_TICKS: dict[str, Any] = {"length": 0, "tick1On": False, "labelsize": SMALL, "labelcolor": MUTED}
_TICKS |= {"gridOn": True, "grid_color": GRID, "grid_linewidth": 0.7}
_PNG_DPI = 200
# The years 1000 to 8800, as days: within them the calendar's ticks cannot overflow.
_CALENDAR = (-354_000, 2_500_000)

Side = Literal["x", "y"]


class Panel(Axes):
    """Measures its labels once, where matplotlib's layout would do so in each of its rounds."""

    _size, _margins = np.full(2, np.inf), np.zeros((2, 2))

    def get_tightbbox(self, *args: Any, **kwargs: Any) -> Bbox:
        # On shorter axes, the last label may reach further past the end.
        if ((size := np.array(self.bbox.size)) < 0.9 * self._size).any():
            whole = super().get_tightbbox(*args, **kwargs) or self.bbox
            self._size, self._margins = size, whole.get_points() - self.bbox.get_points()
        return Bbox(self.bbox.get_points() + self._margins)


class _RoundTicks(MaxNLocator):
    """Leaves out the ticks past each end, which would be built and never drawn."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        ticks, slack = np.array(super().tick_values(vmin, vmax)), 1e-6 * abs(vmax - vmin)
        return ticks[(min(vmin, vmax) - slack <= ticks) & (ticks <= max(vmin, vmax) + slack)]


class _FinishedText(Text):
    """Its style is final, so its shape is worked out once. A tick's label is asked five times."""

    _shape: tuple[str, Any] | None = None

    def _get_layout(self, renderer: Any) -> Any:
        if self._shape is None or self._shape[0] != self.get_text():
            self._shape = self.get_text(), super()._get_layout(renderer)  # type: ignore[misc]
        return self._shape[1]


class Chart:
    def __init__(self, name: str, title: str, format: PlotFormat) -> None:
        self._name, self._title, self._is_png = name, title, format == "png"
        self.figure = Figure((WIDTH, HEIGHT), layout="constrained", facecolor="white")
        self.notes: list[str] = []
        self.caption = ""  # what this very plot shows, for the page to print beneath it

    def axes(self) -> Axes:
        return self.panels(1)[0]

    def panels(self, down: int, across: int = 1, *, shared: bool = False) -> list[Axes]:
        grid = self.figure.subplots(
            down, across, sharex=shared, squeeze=False, subplot_kw={"axes_class": Panel}
        )
        return [self._styled(axes) for axes in grid.flat]

    def _styled(self, axes: Axes) -> Axes:
        axes.set_facecolor("white")
        axes.set_axisbelow(True)
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.spines["bottom"].set_color(RULE)
        for spine in axes.spines.values():
            spine.set_in_layout(False)  # Each would work the ticks out again.
        for axis, pad in ((axes.xaxis, 7), (axes.yaxis, 4)):  # so that the corner's labels part
            axis.set_tick_params(pad=pad, **_TICKS)
            formatter = ScalarFormatter(useMathText=False, usetex=False)
            formatter.set_powerlimits((-4, 6))
            axis.set_major_formatter(formatter)
            axis.set_major_locator(_RoundTicks(6, steps=[1, 2, 5, 10]))
            axis.label.set(color=INK, fontsize=10)
            axis.get_offset_text().set(color=MUTED, fontsize=SMALL)
        return axes

    def colorbar(
        self, painted: ScalarMappable, axes: Axes, ticks: list[float] | None = None
    ) -> Colorbar:
        bar = self.figure.colorbar(painted, ax=axes, ticks=ticks, aspect=30, pad=0.02)
        bar.ax.tick_params(length=0, labelsize=SMALL, labelcolor=MUTED)
        bar.ax.spines["outline"].set(edgecolor=RULE, linewidth=0.5)
        return bar

    def name(self, text: str, room: int = AXIS_ROOM) -> str:
        """Makes a user's text safe to draw, and short enough."""
        return fit_label(text, room, png=self._is_png)

    def note_sample(self, model: Model) -> None:
        if model.sample and (shown := len(model.sample.rows)) < model.summary.n_obs:
            total = model.summary.n_obs
            self.notes.append(f"A sample of {shown:,} of {total:,} rows, extremes included")

    def legend(self, title: str | None = None, columns: int = 3) -> None:
        """Below the plot, where it can hide no point."""
        self.figure.legend(
            loc="outside lower center",
            ncols=columns,
            title=title,
            frameon=False,
            fontsize=SMALL,
            title_fontsize=SMALL,
            labelcolor=INK,
            handlelength=1.4,
            handletextpad=0.5,
            columnspacing=1.2,
            borderpad=0,
        )

    def finish(self, *, titled: bool) -> None:
        if titled:
            self.figure.suptitle(self._title, x=0.01, ha="left", size=12, weight="bold", color=INK)
            self.figure.set_figheight(self.figure.get_figheight() + 0.3)
        if self.notes:
            note(self.figure.axes[0], "\n".join(self.notes))
        fonts = png_fonts() if self._is_png else [OWN_FONT]
        for text in self.figure.findobj(Text):
            text.set_parse_math(False)
            text.set_usetex(False)
            text.set_fontfamily(fonts)
            if type(text) is Text:
                text.__class__ = _FinishedText

    def svg(self) -> str:
        axes = self.figure.axes[0]
        sides = " against ".join(filter(None, [axes.get_ylabel(), axes.get_xlabel()]))
        return to_svg(self.figure, self._name, ": ".join(filter(None, [self._title, sides])))

    def png(self) -> bytes:
        written = io.BytesIO()
        self.figure.set_dpi(_PNG_DPI)
        FigureCanvasAgg(self.figure).print_png(written, metadata={"Software": None})  # type: ignore[no-untyped-call]
        return written.getvalue()


def note(axes: Axes, text: str) -> None:
    """Above the plot. Call it once the data are drawn."""
    formatter = axes.yaxis.get_major_formatter()
    formatter.format_ticks(list(axes.yaxis.get_majorticklocs()))
    # Left to find its own height, it has the side measured again and again.
    height = None if formatter.get_offset() else 1.0
    axes.set_title(text, loc="right", y=height, fontsize=9, color=MUTED)


def dashed(color: str = MUTED) -> dict[str, Any]:
    """The style of a line to compare with."""
    return {"color": color, "linewidth": 1.0, "linestyle": (0, (4, 3))}


def points(axes: Axes, x: ArrayLike, y: Vector, color: str = BLUE, among: int = 0) -> None:
    """Smaller and fainter the more there are, so that density still shows."""
    crowd = max(len(y), among)
    size, alpha = (5.5, 0.8) if crowd <= 100 else (4.2, 0.5) if crowd <= 700 else (3.4, 0.35)
    axes.plot(x, y, "o", color=color, markersize=size, markeredgewidth=0, alpha=alpha)


def set_ticks(axes: Axes, side: Side, kind: Kind) -> None:
    """Ticks that suit a column's type. Call it once the data are drawn."""
    axis = axes.xaxis if side == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    if kind == "boolean" and low <= 0 and high >= 1:
        axis.set_ticks([0, 1], ["false", "true"])
    elif kind == "date" and _CALENDAR[0] < low and high < _CALENDAR[1] and high - low > 1e-4:
        locator = AutoDateLocator(tz="UTC", minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator, tz="UTC", usetex=False))  # type: ignore[no-untyped-call]
    elif kind == "date":
        ends = sorted(set(axis.get_data_interval()))
        axis.set_ticks(ends, [label(day, "date") for day in ends])


def log_if_wide(axes: Axes, side: Side, low: float, high: float) -> None:
    """A logarithmic scale, if a plain one would hide the lower end of this range."""
    if not high > WIDE_RANGE * low > 0:
        return
    axes.set(**{f"{side}scale": "log"})
    axis = axes.xaxis if side == "x" else axes.yaxis
    axis.set_major_locator(LogLocator(numticks=6))
    # The default labels need a formula parser that threads cannot share.
    axis.set_major_formatter(FuncFormatter(lambda value, _: number(value, padded=False)))
    axis.set_minor_locator(NullLocator())


def evenly_drawn(model: Model) -> Mask:
    """The sample's rows, less those that are in it for being extreme and would bias a mean."""
    sample = model.sample
    assert sample is not None
    even = np.ones(len(sample.rows), dtype=bool)
    if len(sample.rows) < model.summary.n_obs:
        even &= ~np.isin(sample.rows, [row.row for row in model.checks.influence])
        even[[sample.residual.argmin(), sample.residual.argmax()]] = False
    return even


def target_kind(model: Model) -> Kind:
    target = model.design.target
    is_date = target.operation == "column" and model.design.input[target.name].kind == "date"
    return "date" if is_date else "number"
