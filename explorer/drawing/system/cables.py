"""The path that each link of a system takes through the picture. No painting here."""

import numpy as np

from explorer.drawing.arrays import Indices, Positions, Segments, Values
from explorer.drawing.system.layout import SystemLayout, share_out
from explorer.hardware.system.network import CARD_NETWORK, TO_CARD, TO_NIC, NodeKind

_POINTS = 6  # of the longest path, which wraps round a torus
_KEEP_RIGHT = 0.035  # so that the two directions of a cable are told apart
# How far outside a row of chips each kind of cable runs, in a chip's widths.
_NETWORK_LANE = 0.14
_HOST_LANE = 0.27
_WRAP_LANE = 0.68  # from a chip's centre, of the cables that wrap round a torus


def _path(*points: tuple[Values, Values]) -> Positions:
    """By cable, point and axis. The last point is repeated to fill the row."""
    filling = [points[-1]] * (_POINTS - len(points))
    return np.array([*points, *filling]).transpose(2, 0, 1)


def _segments(paths: Positions) -> tuple[Segments, Indices, Indices]:
    """Distinct segments; and for each use of one, its number and the path."""
    starts = paths[:, :-1].round(3)
    ends = paths[:, 1:].round(3)
    path, leg = np.nonzero((starts != ends).any(axis=2))
    # As complex numbers, the two ends can be sorted, so that both directions of a segment are alike.
    ends_in_order = np.sort(np.stack([starts[path, leg], ends[path, leg]], axis=1) @ (1, 1j), axis=1)
    rows = ends_in_order.view(np.float64).reshape(-1, 4)
    # One number for each row is far quicker to sort. Irrational weights keep different rows apart.
    keys = rows @ np.sqrt([2, 3e3, 5e6, 7e9])
    _, first, segment = np.unique(keys, return_index=True, return_inverse=True)
    return rows[first], segment, path


class Cables:
    """Cables to a switch share lanes, as they share a tray; those between chips run straight."""

    def __init__(self, layout: SystemLayout) -> None:
        self.layout = layout
        self.system = layout.system
        self.centres = layout.boxes[:, :2] + layout.boxes[:, 2:] / 2
        links = self.system.links
        nodes = self.system.nodes
        # A NIC is drawn on its chip's corner, and its cables leave from that chip.
        ends = np.stack([links["source"], links["target"]])
        is_drawn_on_chip = (layout.kinds[ends] == NodeKind.NIC) & (links["level"] != TO_NIC)
        ends = np.where(is_drawn_on_chip, nodes["first_chip"][ends], ends)
        is_back = ends[0] > ends[1]
        near = ends.min(axis=0)
        far = ends.max(axis=0)
        self.paths = np.zeros((len(links), _POINTS, 2))
        for depth in np.unique(links["level"]).tolist():
            here = links["level"] == depth
            self.paths[here] = self._lay(depth, near[here], far[here])
        self.paths[is_back] = self.paths[is_back, ::-1]
        leg_lengths = np.linalg.norm(np.diff(self.paths, axis=1), axis=2)
        self._along = np.pad(np.cumsum(leg_lengths, axis=1), ((0, 0), (1, 0)))  # how far along its path each point is
        # Transfers are seen from the edge of one box to the edge of the next.
        self._hidden = layout.boxes[ends, 2:].min(axis=2) / 2
        self.segments, self._segment_of_use, self._link_of_use = _segments(self.paths)
        self.links = np.zeros(len(self.segments), np.int64)  # one that runs along each segment
        self.links[self._segment_of_use] = self._link_of_use
        self.depths = links["level"][self.links]
        rates = links["bytes_per_s"][self.links]
        self.widths = 0.025 + 0.06 * (rates / rates.max(initial=1)) ** 0.8
        self.host_segments = _segments(self._to_hosts())[0] if self.system.hosts else np.zeros((0, 4))

    def _lay(self, depth: int, near: Indices, far: Indices) -> Positions:
        x, y = self.centres[near].T
        far_x, far_y = self.centres[far].T
        if depth == CARD_NETWORK:
            return self._to_card_switch(near, far_y)
        if depth == TO_CARD:
            return _path((x, y), (x, far_y), (far_x, far_y))
        if depth == TO_NIC:
            return _path((x, y), (far_x, far_y))
        cell = self.layout.cells[depth]
        if cell.level.topology == "switch":
            return self._to_switch(depth, near, far_y)
        straight = _path((x, y), (far_x, far_y))
        if cell.level.topology != "torus":
            return straight
        is_level = abs(far_x - x) > abs(far_y - y)
        pitch = self.layout.members[depth] + cell.arrangement.gap
        wraps = np.where(is_level, abs(far_x - x) > 1.5 * pitch[0], abs(far_y - y) > 1.5 * pitch[1])
        out_x = np.where(is_level, _WRAP_LANE, 0)
        out_y = np.where(is_level, 0, _WRAP_LANE)
        aside_x = out_y
        aside_y = out_x
        round_the_back = _path(
            (x, y),
            (x - out_x, y - out_y),
            (x - out_x + aside_x, y - out_y + aside_y),
            (far_x + out_x + aside_x, far_y + out_y + aside_y),
            (far_x + out_x, far_y + out_y),
            (far_x, far_y),
        )
        return np.where(wraps[:, None, None], round_the_back, straight)

    def _lanes(self, chips: Indices, distance: float | Values) -> Values:
        """The height at which a cable leaves its row: on the side away from the innermost level's own links."""
        layout = self.layout
        y = self.centres[chips, 1]
        if not layout.cells:
            return y
        arrangement = layout.cells[0].arrangement
        _, top, _, height = layout.contents(0, chips).T
        middle = top + (arrangement.switch.y if arrangement.switch else height / 2 + 0.01)
        is_upper = (y < middle) | (not arrangement.switch and not arrangement.is_circle)
        if arrangement.is_circle:
            return np.where(is_upper, top - distance, top + height + distance)
        return y + np.where(is_upper, -1, 1) * (0.5 + distance)

    def _to_switch(self, depth: int, near: Indices, bar_y: Values) -> Positions:
        layout = self.layout
        x, y = self.centres[near].T
        chips = self.system.nodes["first_chip"][near]
        gap = layout.cells[depth].arrangement.gap
        gutter = layout.corners[depth, chips, 0] + layout.members[depth][0] + gap * 0.4
        if not depth:
            bar = layout.cells[0].arrangement.switch
            assert bar
            gutter = np.where(abs(y - bar_y) < 1 + gap + bar.height / 2, x, gutter)
        if not depth or layout.cells[depth].level.uplink_bytes_per_s:
            return _path((x, y), (gutter, y), (gutter, bar_y))
        lane = self._lanes(chips, _NETWORK_LANE)
        return _path((x + 0.22, y), (x + 0.22, lane), (gutter, lane), (gutter, bar_y))

    def _to_card_switch(self, cards: Indices, bar_y: Values) -> Positions:
        layout = self.layout
        places = self.system.card_places
        assert places
        assert layout.card_depth is not None
        number = cards - places.nodes[0]
        x, y = self.centres[cards].T
        left, _, width, _ = layout.contents(layout.card_depth, places.chips[number]).T
        lane = y + np.where(places.is_south[number], 0.55, -0.55)
        gutter = left + width + 0.2
        x = x + layout.boxes[cards, 2] / 4
        return _path((x, y), (x, lane), (gutter, lane), (gutter, bar_y))

    def _to_hosts(self) -> Positions:
        layout = self.layout
        system = self.system
        served = np.arange(len(system.hosted))
        own = np.searchsorted(system.first_hosted, served, side="right") - 1
        # Where hosts outnumber what they serve, several share one.
        served = np.append(served, system.first_hosted)
        number = np.append(own, np.arange(system.hosts))
        ends = system.hosted[served]
        hosts = layout.hosts[number]
        x, y = self.centres[ends].T
        host_x, host_y = self.centres[hosts].T
        left, _, width, _ = layout.boxes[hosts].T
        if system.card_places:
            x = x - layout.boxes[ends, 2] / 4
            lane = y + np.where(system.card_places.is_south[served], 0.75, -0.75)
            bend_x = np.where(abs(host_y - y) < 2, x.clip(left + width / 20, left + width * 0.95), left - 0.3)
            landing = np.where(abs(host_y - y) < 2, bend_x, host_x)
            return _path((x, y), (x, lane), (bend_x, lane), (bend_x, host_y), (landing, host_y))
        if layout.host_depth == -1:
            return _path((x, y), (x, host_y), (host_x, host_y))
        # Hosts of one row each get a lane of their own.
        row_of_host = self._lanes(system.first_hosted, 0).round(3) + 1j * layout.boxes[layout.hosts, 0].round(3)
        ranks, counts = share_out(row_of_host)
        rank = ranks[number]
        count = counts[number]
        shift = (rank - (count - 1) / 2) * np.minimum(0.08, 0.2 / count)
        lane = self._lanes(ends, _HOST_LANE + shift)
        gutter = left + width + 0.18 + shift
        return _path((x - 0.22, y), (x - 0.22, lane), (gutter, lane), (gutter, host_y), (host_x, host_y))

    def segment_loads(self, link_load: Values) -> Values:
        loads = np.zeros(len(self.segments))
        np.maximum.at(loads, self._segment_of_use, link_load[self._link_of_use].astype(np.float64))
        return loads

    def points(self, links: Indices, progress: Values) -> Positions:
        along = self._along[links]
        first, last = self._hidden[:, links]
        travelled = first + progress * (along[:, -1] - first - last)
        leg = np.minimum((along <= travelled[:, None]).sum(axis=1) - 1, _POINTS - 2)
        row = np.arange(len(links))
        share = (travelled - along[row, leg]) / np.maximum(along[row, leg + 1] - along[row, leg], 1e-9)
        run = self.paths[links, leg + 1] - self.paths[links, leg]
        aside = run[:, ::-1] * (-1, 1) / np.maximum(np.linalg.norm(run, axis=1, keepdims=True), 1e-9)
        return self.paths[links, leg] + share[:, None] * run + _KEEP_RIGHT * aside

    def link_at(self, x: float, y: float, slack: float) -> int | None:
        segment = nearest_segment(self.segments, x, y, slack)
        return None if segment is None else int(self.links[segment])


def nearest_segment(segments: Segments, x: float, y: float, slack: float) -> int | None:
    run = segments[:, 2:] - segments[:, :2]
    offset = (x, y) - segments[:, :2]
    share = ((offset * run).sum(axis=1) / (run * run).sum(axis=1)).clip(0, 1)
    distances = np.linalg.norm(offset - share[:, None] * run, axis=1)
    return int(distances.argmin()) if (distances <= slack).any() else None
