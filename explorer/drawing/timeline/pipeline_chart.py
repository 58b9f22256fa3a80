"""The system's schedule as a chart: a lane for each pipeline stage and for the hosts. Bubbles stay empty."""

from functools import partial

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QImage, QPainter, QPixmap

from explorer.analysis.bottleneck.causes import Bound
from explorer.analysis.trace.system_state import name_pieces
from explorer.drawing import theme
from explorer.drawing.chip.facts import Facts
from explorer.drawing.shapes import CENTRE, RIGHT, draw_legend, draw_text, fill_rectangles, paint_layer, text_width
from explorer.engine.records import Floats, Ints
from explorer.simulation.pipeline import HOSTS
from explorer.simulation.run import Run
from explorer.units.display import format_share, format_time

_HEADER_PX = 22
_NAMES_PX = 76
_MARGIN_PX = 14
_LANE_PX = 15
_NAME_PX = 11  # the height of a lane's name; of lower lanes, only some are named
_PARTED_PX = 4  # a wider or taller pass leaves a pixel before the next
_DIMMED = 0.45  # of its colour, that a pass keeps unless it is of the followed micro-batch
_MOST_BOXES = 3000  # more passes than this are shown as each pixel's busy share
_LOADING = "loading"


class PipelineChart:
    def __init__(self, run: Run) -> None:
        self.pipeline = run.pipeline
        self.plan = run.plan
        passes = run.pipeline.passes
        self.passes = passes[passes["end_ps"] > passes["start_ps"]]
        self.has_hosts = bool((self.passes["stage"] == HOSTS).any())
        self._host_lanes = 1 if self.has_hosts else 0  # above those of the stages
        self.lanes = self._host_lanes + run.plan.pp
        self._piece, self._pieces = name_pieces(run.plan)
        self.is_wanted = self.lanes > 1 or self._pieces > 1
        step_kinds = [segment.kind for segment in run.pipeline.segments] + [_LOADING]  # the hosts' step, -1, is last
        kinds, kind_of_step = np.unique(step_kinds, return_inverse=True)
        self._kind_of_pass = kind_of_step[self.passes["step"]]
        used = dict.fromkeys(self._kind_of_pass.tolist())
        self._kinds: dict[int, str] = {number: str(kinds[number]) for number in used}
        self._picture = QPixmap()
        self._key = object()

    def height_px(self, view_height_px: int) -> int:
        room_px = max(view_height_px // 5, 40)
        return _HEADER_PX + 4 + min(self.lanes * _LANE_PX, room_px)

    @staticmethod
    def plot(box: QRectF) -> QRectF:
        return box.adjusted(_NAMES_PX, _HEADER_PX, -_MARGIN_PX, -4)

    def place_at(self, box: QRectF, x_px: float, y_px: float) -> tuple[int, int]:
        """The stage and the system's time at a point, or at the nearest that has them."""
        plot = self.plot(box)
        duration_ps = self.pipeline.duration_ps
        lane = int((y_px - plot.y()) / plot.height() * self.lanes)
        system_ps = int((x_px - plot.x()) / plot.width() * duration_ps)
        stage = min(max(lane, 0), self.lanes - 1) - self._host_lanes
        return stage, min(max(system_ps, 0), duration_ps - 1)

    def facts_at(self, stage: int, system_ps: int) -> tuple[str, Facts]:
        facts = [("At", format_time(system_ps))]
        for own, micro_batch, step, start_ps, end_ps in self.pipeline.passes_at(system_ps).tolist():
            if own == stage:
                kind = _LOADING if stage == HOSTS else self.pipeline.segments[step].kind
                facts.append((kind.capitalize(), format_time(end_ps - start_ps)))
                if kind != "update":
                    facts.append((self._piece.capitalize(), f"{micro_batch + 1:,} of {self._pieces:,}"))
        if len(facts) == 1:
            facts.append(("Idle", "nothing is ready for it"))
        return self._name(stage), facts

    @staticmethod
    def _name(stage: int) -> str:
        return "Hosts" if stage == HOSTS else f"Stage {stage + 1}"

    def paint(self, painter: QPainter, box: QRectF, micro_batch: int, system_ps: int) -> None:
        ratio = painter.device().devicePixelRatioF()
        key = (box.width(), box.height(), ratio, micro_batch)
        if key != self._key:
            own = QRectF(0, 0, box.width(), box.height())
            words = partial(self._paint_words, own, micro_batch)
            passes = partial(self._paint_passes, own, micro_batch)
            self._picture = paint_layer(box.size(), ratio, words, passes, fill=theme.CANVAS)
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
        idle_share = max(1 - busy_ps / duration_ps / self.plan.pp, 0)
        notes = [f"idle {format_share(idle_share)}", format_time(duration_ps)]
        if self._pieces > 1:
            notes.insert(0, f"following {self._piece} {micro_batch + 1:,} of {self._pieces:,}")
        while notes and end + text_width(" · ".join(notes), 11) > header.right():
            notes.pop(0)
        draw_text(painter, header, " · ".join(notes), theme.MUTED, 11, RIGHT)
        pitch = plot.height() / self.lanes
        for lane in range(0, self.lanes, int(np.ceil(_NAME_PX / pitch))):
            line = QRectF(_MARGIN_PX, plot.y() + lane * pitch, _NAMES_PX - _MARGIN_PX, max(pitch, 8))
            if line.bottom() <= box.bottom():
                draw_text(painter, line, self._name(lane - self._host_lanes), theme.MUTED, 10)

    @staticmethod
    def _colour(kind: str) -> QColor:
        return theme.PASS.get(kind, theme.BOUND[Bound.HOST])

    def _paint_passes(self, box: QRectF, micro_batch: int, painter: QPainter) -> None:
        plot = self.plot(box)
        passes = self.passes
        fill_rectangles(painter, np.array([plot.getRect()]), theme.EMPTY_MEMORY)
        left = (passes["start_ps"] / self.pipeline.duration_ps).clip(0, 1) * plot.width()
        right = (passes["end_ps"] / self.pipeline.duration_ps).clip(0, 1) * plot.width()
        pitch = plot.height() / self.lanes
        lanes = passes["stage"] + self._host_lanes
        width = right - left - (right - left > _PARTED_PX)
        height = pitch - 1 if pitch > _PARTED_PX else pitch
        boxes = np.column_stack([plot.x() + left, plot.y() + lanes * pitch, width, np.full(len(passes), height)])
        dims = [
            (self._kind_of_pass == number, theme.mix(theme.CANVAS, self._colour(kind), _DIMMED))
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

    def _busy_shares(self, plot: QRectF, lanes: Ints, left: Floats, right: Floats) -> Floats:
        """By lane and pixel, the share that some passes cover; with a last axis for the colour's channels."""
        pixels = max(int(plot.width()), 1)
        # The lanes are laid end to end, so that one running total of covered width serves them all.
        stride = pixels + 2
        order = np.lexsort((left, lanes))
        ends = (np.column_stack([left, right]) + lanes[:, None] * stride)[order]
        widths = np.diff(ends)
        covered_after = np.cumsum(widths, axis=0)
        covered = np.hstack([covered_after - widths, covered_after])
        edges = np.arange(self.lanes)[:, None] * stride + np.arange(pixels + 1)
        shares = np.diff(np.interp(edges, ends.ravel(), covered.ravel()))
        return shares.clip(0, 1)[..., None]
