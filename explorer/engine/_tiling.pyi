from typing import Any

from explorer.engine.records import Floats, Ints

_Struct = dict[str, Any]  # Cython converts between a C struct and a dictionary of its fields

def rank_tilings(
    problem: _Struct,
    operands: list[_Struct],
    products: list[_Struct],
    unit: _Struct,
    target: _Struct,
    splits: list[tuple[int, ...]],
    most: int,
) -> tuple[list[_Struct], float]: ...
def block_costs(unit: _Struct, blocks: Ints) -> Floats: ...
