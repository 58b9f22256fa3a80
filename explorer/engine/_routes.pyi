from typing import Any

from explorer.engine.records import Rows

class Router:
    def __init__(
        self, source: Rows, target: Rows, resource: Rows, cost: Rows, rank: Rows, forwards: Rows, hubs: Rows
    ) -> None: ...
    def routes(self, origins: Rows, vias: Rows, ends: Rows, dtype: Any) -> tuple[Rows, Rows]: ...
