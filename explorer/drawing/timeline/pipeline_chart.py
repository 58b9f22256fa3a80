"""The system's schedule as a chart: a lane for each pipeline stage and for the hosts. Bubbles stay empty."""

from functools import partial

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QImage, QPainter, QPixmap

from explorer.analysis.trace.system_state import name_pieces
from explorer.drawing import theme
from explorer.drawing.chip.facts import Facts
from explorer.drawing.shapes import CENTRE, RIGHT, draw_legend, draw_text, fill_rectangles, paint_layer, text_width
from explorer.engine.records import Rows
from explorer.simulation.pipeline import HOSTS
from explorer.simulation.run import Run
from explorer.units.display import format_share, format_time

_HEADER_PX = 22
_NAMES_PX = 76
_MARGIN_PX = 14
_LANE_PX = 15
_MOST_BOXES = 3000  # more passes than this are shown as each pixel's busy share
_LOADING = "loading"


class PipelineChart:
    def __init__(self, run: Run) -> None:
        self.pipeline = run.pipeline
        self.plan = run.plan
        self.passes = run.pipeline.passes[run.pipeline.passes["end_ps"] > run.pipeline.passes["start_ps"]]
        self.has_hosts = bool((self.passes["stage"] == HOSTS).any())
        self.lanes = run.plan.pp + self.has_hosts
        self._piece, self._pieces = name_pieces(run.plan)
        self.is_wanted = self.lanes > 1 or self._pieces > 1
        kinds, kind_of_step = np.unique([*(one.kind for one in run.pipeline.segments), _LOADING], return_inverse=True)
        self._kind_of_pass = kind_of_step[self.passes["step"]]
        used = dict.fromkeys(self._kind_of_pass.tolist())
        self._kinds: dict[int, str] = {number: str(kinds[number]) for number in used}
        self._picture = QPixmap()
        self._key = object()

    def height_px(self, view_height_px: int) -> int:
        return _HEADER_PX + 4 + min(self.lanes * _LANE_PX, max(view_height_px // 5, 40))

    @staticmethod
    def plot(box: QRectF) -> QRectF:
        return box.adjusted(_NAMES_PX, _HEADER_PX, -_MARGIN_PX, -4)

    def place_at(self, box: QRectF, x_px: float, y_px: float) -> tuple[int, int]:
        """The stage and the system's time at a point, or at the nearest that has them."""
        plot = self.plot(box)
        duration_ps = self.pipeline.duration_ps
        lane = min(max(int((y_px - plot.y()) / plot.height() * self.lanes), 0), self.lanes - 1)
        return lane - self.has_hosts, min(max(int((x_px - plot.x()) / plot.width() * duration_ps), 0), duration_ps - 1)

    def facts_at(self, stage: int, system_ps: int) -> tuple[str, Facts]:
        facts = [("At", format_time(system_ps))]
        for own, micro_batch, step, start_ps, end_ps in self.pipeline.passes_at(system_ps).tolist():
            if own == stage:
                kind = _LOADING if stage == HOSTS else self.pipeline.segments[step].kind
                facts.append((kind.capitalize(), format_time(end_ps - start_ps)))
                facts += [(self._piece.capitalize(), f"{micro_batch + 1:,} of {self._pieces:,}")] * (kind != "update")
        return self._name(stage), facts if len(facts) > 1 else [*facts, ("Idle", "nothing is ready for it")]

    @staticmethod
    def _name(stage: int) -> str:
        return "Hosts" if stage == HOSTS else f"Stage {stage + 1}"

    def paint(self, painter: QPainter, box: QRectF, micro_batch: int, system_ps: int) -> None:
        ratio = painter.device().devicePixelRatioF()
        if (key := (box.width(), box.height(), ratio, micro_batch)) != self._key:
            own = QRectF(0, 0, box.width(), box.height())
            passes = [partial(paint, own, micro_batch) for paint in (self._paint_words, self._paint_passes)]
            self._picture = paint_layer(box.size(), ratio, *passes, fill=theme.CANVAS)
            self._key = key
        painter.drawPixmap(box.topLeft(), self._picture)
        plot = self.plot(box)
        x = plot.x() + plot.width() * system_ps / self.pipeline.duration_ps
        fill_rectangles(painter, np.array([(x - 1, plot.y() - 2, 2, plot.height() + 4)]), theme.TEXT)

    def _paint_words(self, box: QRectF, micro_batch: int, painter: QPainter) -> None:
        plot = self.plot(box)
        duration_ps = self.pipeline.duration_ps
        fill_rectangles(painter, np.array([(0, 0, box.width(), 1)]), theme.BORDER)
        header = QRectF(plot.x(), 2, plot.width(), _HEADER_PX - 3)
        draw_text(painter, header.adjusted(_MARGIN_PX - _NAMES_PX, 0, 0, 0), "Schedule", theme.MUTED, 11, bold=True)
        end = draw_legend(painter, header, [(kind, self._colour(kind)) for kind in self._kinds.values()])
        own = self.passes[self.passes["stage"] != HOSTS]
        busy_ps = (own["end_ps"].clip(0, duration_ps) - own["start_ps"].clip(0, duration_ps)).sum(dtype=np.float64)
        notes = [f"following {self._piece} {micro_batch + 1:,} of {self._pieces:,}"] * (self._pieces > 1)
        notes += [f"idle {format_share(max(1 - busy_ps / duration_ps / self.plan.pp, 0))}", format_time(duration_ps)]
        while notes and end + text_width(" · ".join(notes), 11) > header.right():
            notes.pop(0)
        draw_text(painter, header, " · ".join(notes), theme.MUTED, 11, RIGHT)
        pitch = plot.height() / self.lanes
        for lane in range(0, self.lanes, int(np.ceil(11 / pitch))):
            line = QRectF(_MARGIN_PX, plot.y() + lane * pitch, _NAMES_PX - _MARGIN_PX, max(pitch, 8))
            if line.bottom() <= box.bottom():
                draw_text(painter, line, self._name(lane - self.has_hosts), theme.MUTED, 10)

    @staticmethod
    def _colour(kind: str) -> QColor:
        return theme.PASS.get(kind, theme.BOUND["host"])

    def _paint_passes(self, box: QRectF, micro_batch: int, painter: QPainter) -> None:
        plot = self.plot(box)
        passes = self.passes
        fill_rectangles(painter, np.array([plot.getRect()]), theme.EMPTY_MEMORY)
        left, right = (
            (passes[end] / self.pipeline.duration_ps).clip(0, 1) * plot.width() for end in ("start_ps", "end_ps")
        )
        pitch = plot.height() / self.lanes
        lanes = passes["stage"] + self.has_hosts
        width = right - left - (right - left > 4)
        height = pitch - (pitch > 4)
        boxes = np.column_stack([plot.x() + left, plot.y() + lanes * pitch, width, np.full(len(passes), height)])
        dims = [
            (self._kind_of_pass == number, theme.mix(theme.CANVAS, self._colour(kind), 0.45))
            for number, kind in self._kinds.items()
        ]
        if len(passes) > _MOST_BOXES:
            # The kinds share a pixel, so their premultiplied colours add up.
            shades = [
                self._busy_shares(plot, lanes[at], left[at], right[at]) * (dim.red(), dim.green(), dim.blue(), 255)
                for at, dim in dims
            ]
            pixels = np.sum(shades, axis=0).clip(0, 255).astype(np.uint8)
            image = QImage(pixels.data, pixels.shape[1], self.lanes, QImage.Format.Format_RGBA8888_Premultiplied)
            painter.drawImage(plot, image)
        else:
            for here, dim in dims:
                fill_rectangles(painter, boxes[here], dim)
        is_followed = passes["micro_batch"] == micro_batch
        for number, kind in self._kinds.items():
            is_bright = (self._kind_of_pass == number) & (is_followed | (kind == "update"))
            fill_rectangles(painter, boxes[is_bright], self._colour(kind))
            if height >= 10 and self._pieces > 1 and kind != "update":
                for at in np.flatnonzero((self._kind_of_pass == number) & (width > 8)).tolist():
                    text = str(passes["micro_batch"][at] + 1)
                    ink = theme.ON_COLOUR if is_followed[at] else theme.TEXT
                    if text_width(text, 9) < width[at] - 1:
                        draw_text(painter, QRectF(*boxes[at]), text, ink, 9, CENTRE)

    def _busy_shares(self, plot: QRectF, lanes: Rows, left: Rows, right: Rows) -> NDArray[np.float64]:
        columns = max(int(plot.width()), 1)
        order = np.lexsort((left, lanes))
        ends = (np.column_stack([left, right]) + lanes[:, None] * (columns + 2))[order]
        done = np.cumsum(np.diff(ends), axis=0)
        edges = np.arange(self.lanes)[:, None] * (columns + 2) + np.arange(columns + 1)
        shares = np.diff(np.interp(edges, ends.ravel(), np.hstack([done - np.diff(ends), done]).ravel()))
        return shares.clip(0, 1)[..., None]
