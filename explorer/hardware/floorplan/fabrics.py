"""Wire a grid of tiles with one of the fabrics that a chip file can name. Each returns the area it takes."""

from collections.abc import Callable
from itertools import pairwise

from explorer.hardware.floorplan.graph import Box, Point, Role, Wire
from explorer.hardware.floorplan.grid import Grid

_BAR = 20.0


def _mesh(grid: Grid, wraps: bool = False) -> Box:
    floorplan = grid.floorplan
    rate = grid.chip.noc.link_bytes_per_s
    columns, rows = grid.chip.cluster_grid
    hubs = {(cluster.column, cluster.row): grid.add_hub(cluster) for cluster in grid.clusters}
    for (column, row), hub in hubs.items():
        # Vertical links rank higher, so a route goes along X first and then along Y.
        for rank, neighbour in enumerate(((column + 1, row), (column, row + 1))):
            if neighbour in hubs:
                floorplan.connect(hub, hubs[neighbour], rate, rank=rank)
            elif wraps and (columns, rows)[rank] > 2:
                first = hubs[(column, 0) if rank else (0, row)]
                floorplan.connect(hub, first, rate, _wrap(floorplan.centre(hub), floorplan.centre(first)), rank=rank)
    floorplan.gates = list(hubs.values())
    return grid.box


def _wrap(last: Point, first: Point) -> tuple[Point, ...]:
    """Round the end of a row or column and back beside it."""
    (out_x, out_y), (aside_x, aside_y) = ((12, 0), (0, -4.5)) if last[1] == first[1] else ((0, 12), (-4.5, 0))
    beyond = (last[0] + out_x, last[1] + out_y)
    before = (first[0] - out_x, first[1] - out_y)
    back = ((beyond[0] + aside_x, beyond[1] + aside_y), (before[0] + aside_x, before[1] + aside_y))
    return (last, beyond, *back, before, first)


def _crossbar(grid: Grid) -> Box:
    floorplan = grid.floorplan
    chip = grid.chip
    spine = Box(grid.band.x, grid.band.centre[1] - 7, grid.band.width, 14)
    crossbar = floorplan.add(Role.CROSSBAR, "Crossbar", spine)
    for cluster in grid.clusters:
        if grid.is_clustered:
            path = (cluster.hub_at, (cluster.hub_at[0], spine.centre[1]))
            floorplan.connect(grid.add_hub(cluster), crossbar, chip.noc.link_bytes_per_s, path)
            continue
        for site, tile in cluster.tiles.items():
            box = grid.boxes[site]
            is_west = grid.boxes[site].centre[0] < spine.centre[0]
            edge, gutter = (box.right, box.right + 4) if is_west else (box.x, box.x - 4)
            points = ((edge, box.centre[1]), (gutter, box.centre[1]), (gutter, spine.centre[1]))
            floorplan.connect(tile, crossbar, chip.noc.port_bytes_per_s, points)
    floorplan.gates = [crossbar]
    return grid.box


def _edge_crossbars(grid: Grid) -> Box:
    floorplan = grid.floorplan
    chip = grid.chip
    area = grid.box
    boxes = {
        "north": Box(0, -_BAR - 6, area.width, _BAR),
        "east": Box(area.width + 6, 0, _BAR, area.height),
        "south": Box(0, area.height + 6, area.width, _BAR),
        "west": Box(-_BAR - 6, 0, _BAR, area.height),
    }
    bars = {side: floorplan.add(Role.CROSSBAR, f"Crossbar, {side}", box, side) for side, box in boxes.items()}
    rate = chip.noc.link_bytes_per_s
    for one, other in pairwise([*bars, "north"]):
        flat, upright = (boxes[one], boxes[other]) if one in ("north", "south") else (boxes[other], boxes[one])
        corner = (upright.centre[0], flat.centre[1])
        path = (boxes[one].closest_to(corner), corner, boxes[other].closest_to(corner))
        floorplan.connect(bars[one], bars[other], rate * max(chip.cluster_grid), path, cost=3)

    lanes: dict[tuple[int, int], int] = {}
    for cluster in grid.clusters:
        x, y = cluster.hub_at
        for axis, number, ends in ((0, cluster.row, ("west", "east")), (1, cluster.column, ("north", "south"))):
            if (axis, number) not in lanes:
                box = Box(x, 0, 0, area.height) if axis else Box(0, y, area.width, 0)
                lane = lanes[axis, number] = floorplan.add(Role.LANE, f"{'Column' if axis else 'Row'} {number}", box)
                for side in ends:
                    start = boxes[side].grown(-_BAR / 2).closest_to(box.centre)
                    # A lane costs more than the way round, so a multicast enters by as few lanes as it can.
                    floorplan.connect(bars[side], lane, rate, (start, box.closest_to(start)), cost=16)
        hub = grid.add_hub(cluster)
        for lane in (lanes[0, cluster.row], lanes[1, cluster.column]):
            floorplan.connect(lane, hub, 2 * rate, (cluster.hub_at, cluster.hub_at), cost=16)
    floorplan.gates = floorplan.hubs = list(bars.values())
    return area.grown(_BAR + 6)


def _graph(grid: Grid) -> Box:
    floorplan = grid.floorplan
    chip = grid.chip
    rate = grid.chip.noc.link_bytes_per_s
    routers = {}
    serving = []
    for router in chip.noc.routers:
        at = (grid.across.gap(grid.channel(0, router.at[0])), grid.down.gap(grid.channel(1, router.at[1])))
        routers[router.name] = floorplan.add_router(router.name, at, 22 if router.serves_tiles else 11)
        if router.serves_tiles:
            serving.append(routers[router.name])
    for wire in chip.noc.wires:
        for one, other in pairwise(routers[name] for name in wire.through):
            start = floorplan.centre(one)
            end = floorplan.centre(other)
            path = (start, (end[0], start[1]), end)
            cost = max(1, round(2 / wire.width))
            floorplan.connect(one, other, rate * wire.width, path, cost, rank=int(start[1] != end[1]))
    nearest_router = floorplan.finder(serving)
    for cluster in grid.clusters:
        nearest = nearest_router(cluster.hub_at)
        hub_x, hub_y = cluster.hub_at
        x, y = floorplan.centre(nearest)
        lane_y = y + (8 if hub_y > y else -8)
        path = (cluster.hub_at, (hub_x, lane_y), (x, lane_y))
        floorplan.connect(grid.add_hub(cluster), nearest, rate, path)
    floorplan.gates = list(routers.values())
    return grid.box


FABRICS: dict[str, Callable[[Grid], Box]] = {
    "mesh": _mesh,
    "torus": lambda grid: _mesh(grid, wraps=True),
    "crossbar": _crossbar,
    "edge-crossbars": _edge_crossbars,
    "graph": _graph,
}


def add_reduction_network(grid: Grid) -> None:
    """One-way links from each tile to its neighbours east and south."""
    for (column, row), tile in grid.tiles.items():
        box = grid.boxes[column, row]
        for neighbour in ((column + 1, row), (column, row + 1)):
            if neighbour in grid.tiles:
                ahead = grid.boxes[neighbour]
                path = (box.closest_to(ahead.centre), ahead.closest_to(box.centre))
                grid.floorplan.wires.append(Wire(tile, grid.tiles[neighbour], grid.chip.noc.port_bytes_per_s, path))
