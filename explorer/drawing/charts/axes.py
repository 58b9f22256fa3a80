"""What an axis measures, and pyqtgraph's axis with its ticks written as people write them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QFontMetricsF

from explorer.drawing.graphing import pg
from explorer.drawing.shapes import font, text_width

_MARGIN = 0.06  # of an axis's length, left free beyond the outermost values
_TICK_GAP_PX = 10  # between the texts of neighbouring ticks
_OVERHANG_PX = 1000  # pyqtgraph drops a text that leaves its axis's bounds; `ticks` keeps them on the chart
_WIDEST_NAME_PX = 260
# Figures are written with three digits, so zooming stops before neighbouring ticks would read alike.
_NARROWEST_SHARE = 0.05
_NARROWEST_DECADES = 0.04


@dataclass(frozen=True)
class Scale:
    """Turns values into the chart's coordinates, which are kept small: SVG and PDF write them with few digits."""

    title: str
    show: Callable[[float], str]
    ends: tuple[float, float]  # of the whole view, as coordinates
    is_logarithmic: bool = False
    unit: float = 1  # the value of one step of a linear coordinate
    origin: float = 0
    named: Sequence[tuple[float, str]] = ()  # the only ticks, as coordinates in order and their texts
    ticked: tuple[float, float] = (-math.inf, math.inf)  # beyond these coordinates no value is meant

    @classmethod
    def spanning(
        cls, values: Sequence[float], title: str, show: Callable[[float], str], is_logarithmic: bool = False
    ) -> "Scale":
        largest = max(map(abs, values)) or 1
        scale = cls(title, show, (0, 1), is_logarithmic, unit=10.0 ** math.floor(math.log10(largest)))
        low, high = scale.place([min(values), max(values)]).tolist()
        margin = _MARGIN * (high - low) or abs(high) / 10 or 1
        return replace(scale, ends=(low - margin, high + margin))

    def place(self, values: ArrayLike) -> NDArray[np.float64]:
        numbers = np.asarray(values, np.float64)
        return np.log10(numbers) if self.is_logarithmic else (numbers - self.origin) / self.unit

    def value(self, coordinate: float) -> float:
        return 10**coordinate if self.is_logarithmic else self.origin + coordinate * self.unit

    def snap(self, coordinate: float) -> float:
        """The nearest coordinate that has a reading: between names there is none."""
        return min((at for at, _ in self.named), key=lambda at: abs(at - coordinate), default=coordinate)

    def read(self, coordinate: float) -> str:
        """The value there, or the nearest name."""
        if self.named:
            return min(self.named, key=lambda tick: abs(tick[0] - coordinate))[1]
        is_meant = self.ticked[0] <= coordinate <= self.ticked[1]
        return self.show(self.value(coordinate)) if is_meant else ""

    @property
    def narrowest(self) -> float:
        """The shortest stretch that a zoom may show."""
        low, high = self.ends
        if self.named:
            return (high - low) / max(len(self.named), 1 / _NARROWEST_SHARE)
        wanted = _NARROWEST_DECADES if self.is_logarithmic else _NARROWEST_SHARE * max(abs(low), abs(high))
        return min(wanted, high - low)


class ChartAxis(pg.AxisItem):
    def __init__(self, orientation: str, box: pg.ViewBox) -> None:
        self.measure = Scale("", str, (0, 1))
        self.text_px = 11
        self.widest_name_px: float = _WIDEST_NAME_PX
        self._texts: dict[float, str] = {}
        super().__init__(orientation, linkView=box, maxTickLength=0)
        self.setPen(pg.mkPen(None))
        self.setStyle(tickAlpha=255, maxTickLevel=0, tickTextOffset=5 if orientation == "left" else 3)
        self.setStyle(autoExpandTextSpace=False)
        self.setZValue(-1000)  # the grid lies under the data

    def boundingRect(self) -> QRectF:
        return super().boundingRect().adjusted(-_OVERHANG_PX, -_OVERHANG_PX, _OVERHANG_PX, _OVERHANG_PX)

    def tickValues(self, minVal: float, maxVal: float, size: float) -> list[tuple[float, list[float]]]:
        self._texts = self.ticks(minVal, maxVal, self.width() if self.orientation == "bottom" else self.height())
        return [(1, list(self._texts))]

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str | None]:
        return [self._texts[value] or None for value in values]

    def ticks(self, low: float, high: float, length_px: float) -> dict[float, str]:
        """By coordinate. A text that would run into the one before it, or off the chart, is left out."""
        if high <= low or length_px <= 0:
            return {}
        measure = self.measure
        if measure.named:
            candidates = [(at, self._shortened(name)) for at, name in measure.named if low <= at <= high]
        else:
            candidates = [(at, measure.read(at)) for at in self._round_coordinates(low, high, length_px)]
        ticks = {}
        is_level = self.orientation == "bottom"
        free_px = -self.x() if is_level else -math.inf
        last_px = self.scene().views()[0].width() - self.x() if is_level else math.inf
        for at, text in candidates:
            middle_px = (at - low) / (high - low) * length_px
            half_px = (text_width(text, self.text_px) if is_level else self.text_px) / 2
            if text and middle_px - half_px >= free_px:
                ticks[at] = text if middle_px + half_px <= last_px else ""
                free_px = middle_px + half_px + (_TICK_GAP_PX if is_level else 1)
        return ticks

    def _shortened(self, name: str) -> str:
        if text_width(name, self.text_px) <= self.widest_name_px:
            return name
        return QFontMetricsF(font(self.text_px)).elidedText(name, Qt.TextElideMode.ElideMiddle, self.widest_name_px)

    def _round_values(self, low: float, high: float, length_px: float) -> list[float]:
        return super().tickValues(low, high, length_px)[0][1]

    def _round_coordinates(self, low: float, high: float, length_px: float) -> list[float]:
        decades = high - low
        if not self.measure.is_logarithmic:
            return self._round_values(low, high, length_px)
        if decades < 1:
            return [math.log10(value) for value in self._round_values(10**low, 10**high, length_px)]
        # On a logarithmic axis pyqtgraph marks every digit from 1 to 9, which leaves no room for units.
        room_px = 5 * self.text_px if self.orientation == "bottom" else 2 * self.text_px
        has_room = length_px / decades * math.log10(2) >= room_px
        factors = (1, 2, 5) if decades < 2 or (has_room and decades <= 3) else (1,)
        powers = range(math.floor(low), math.ceil(high) + 1)
        coordinates = [power + math.log10(factor) for power in powers for factor in factors]
        return [at for at in coordinates if low <= at <= high]
