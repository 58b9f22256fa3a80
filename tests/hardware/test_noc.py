"""Routes, and contention against BookSim2."""

import numpy as np
import pytest

from explorer.engine.engine import Engine
from explorer.engine.program import ProgramBuilder
from explorer.hardware.floorplan.graph import Role
from explorer.hardware.machine import Machine, Unit
from explorer.hardware.spec.loading import load_chip

MESH = ["noc.link_bandwidth=1 GB/s", "noc.port_bandwidth=1 GB/s", "noc.hop_latency=1 ns", "dram=none", "links=none"]


def route(engine, origin, *ends):
    """The wires from a node to others."""
    hops, _ = engine.routes(np.array([origin]), np.array([-1]), np.array([ends]))
    return [engine.machine.floorplan.wires[link] for link in hops["link"]]


def saturation(engine, destinations):
    """The share of a link's rate that every node sustains with four blocks in flight."""
    tiles, (nodes, iterations), size_bytes = engine.machine.tiles, destinations.shape, 1000
    builder = ProgramBuilder((1, 1, 1, iterations))
    senders, credits = builder.actors(nodes), builder.semaphores(nodes, initial=4)
    owners, ones = np.repeat(np.arange(nodes), iterations), np.ones(nodes * iterations)
    hops, first_hops = engine.routes(tiles[owners], -ones, tiles[destinations.reshape(-1, 1)])
    phases = np.tile(np.arange(iterations), nodes)
    routes = builder.routes(
        hops, first_hops, owners, share_from=0 * ones, share_to=ones, phase=phases, period=iterations * ones
    )
    builder.acquire(senders, credits)
    builder.move(senders, routes, builder.amounts(size_bytes), signal=credits)
    return iterations * size_bytes / 1e9 / (engine.run(builder.build(), None).duration_ps * 1e-12)


@pytest.mark.parametrize(("pattern", "booksim"), [("uniform", 0.46), ("transpose", 0.14), ("bit-complement", 0.24)])
def test_an_eight_by_eight_mesh_saturates_where_booksim2_does(short_chip, pattern, booksim):
    """BookSim2 had dimension-order routing, 16 virtual channels of 16 flits, and self-addressed traffic."""
    node, iterations = np.arange(64)[:, None], 1500
    destinations = {
        "uniform": np.random.default_rng(1).integers(64, size=(64, iterations)),
        "transpose": np.repeat(node % 8 * 8 + node // 8, iterations, axis=1),
        "bit-complement": np.repeat(63 - node, iterations, axis=1),
    }[pattern]
    engine = Engine(Machine(load_chip(short_chip, MESH)))
    assert saturation(engine, destinations) == pytest.approx(booksim, rel=0.1)


def test_mtia_300_routes_along_x_then_y_and_has_no_crossbar():
    engine = Engine(Machine(load_chip("mtia-300")))
    floorplan, tiles = engine.machine.floorplan, engine.machine.tiles
    assert not floorplan.with_role(Role.CROSSBAR)
    assert len(floorplan.with_role(Role.ROUTER)) == 72 / 6
    for origin, end in ((tiles[0], tiles[-1]), (tiles[-1], tiles[0]), (tiles[20], tiles[50])):
        steps = "".join("xy"[wire.path[0][0] == wire.path[-1][0]] for wire in route(engine, origin, end)[1:-1])
        assert steps == "xxxyy"


def test_a_torus_takes_the_way_round(short_chip):
    lengths = {}
    for topology in ("mesh", "torus"):
        engine = Engine(Machine(load_chip(short_chip, [f"noc.topology={topology}"])))
        lengths[topology] = len(route(engine, engine.machine.tiles[0], engine.machine.tiles[63])) - 2
    assert lengths == {"mesh": 14, "torus": 2}


@pytest.mark.parametrize("chip", ["mtia-v1", "mtia-v2"])
def test_a_row_or_a_column_of_mtia_shares_one_lane(chip):
    engine = Engine(Machine(load_chip(chip)))
    nodes, tiles = engine.machine.floorplan.nodes, engine.machine.tiles.reshape(8, 8)
    for bank in engine.machine.last_level.nodes[::5]:
        for group, name in ((tiles[3], "Row 3"), (tiles[:, 6], "Column 6")):
            lanes = [
                nodes[wire.target].name for wire in route(engine, bank, *group) if nodes[wire.target].role is Role.LANE
            ]
            assert lanes == [name]


def test_maias_quadrants_meet_on_the_inner_ring():
    engine = Engine(Machine(load_chip("maia-100")))
    machine = engine.machine
    passed = [
        machine.floorplan.nodes[wire.target].name for wire in route(engine, machine.dram.nodes[0], machine.tiles[-1])
    ]
    assert passed == ["x11", "M NW", "M NE", "M SE", "Router 3, 3", "Tile 7, 7"]
    assert machine.of_unit(Unit.DRAM).sum() == 4
