"""What the user has picked, or is pointing at. Knows no Qt."""

from typing import NamedTuple

from explorer.gui.state.event import Event


class Pointed(NamedTuple):
    """What the pointer is over in one view, for the others to light."""

    nodes: tuple[int, ...] = ()  # tiles of the floorplan
    tensor: str = ""  # with it, the routes that carry this tensor to or from them


class Selection:
    def __init__(self) -> None:
        self.node: int | None = None  # of the floorplan
        self.task: tuple[int, int] | None = None  # an operator's id, and a task of its kernel run's recording
        self.tensor: tuple[int, str] | None = None  # the id of an operator that holds it, and its name
        self.range_ps: tuple[int, int] | None = None  # dragged on the timeline
        self.pointed = Pointed()
        self.changed = Event()
        self.range_changed = Event()
        self.pointed_changed = Event()

    def enter_run(self, has_same_floorplan: bool) -> None:
        """Forget what means nothing in a new run, without telling the views."""
        if not has_same_floorplan:
            self.node = None
        self.task = None
        self.tensor = None
        self.range_ps = None

    def select_node(self, node: int | None) -> None:
        self.node = node
        self.changed.emit()

    def select_task(self, task: tuple[int, int] | None) -> None:
        self.task = task
        self.changed.emit()

    def select_tensor(self, tensor: tuple[int, str] | None) -> None:
        self.tensor = tensor
        self.changed.emit()

    def select_range(self, range_ps: tuple[int, int] | None) -> None:
        self.range_ps = range_ps
        self.range_changed.emit()

    def clear(self) -> None:
        self.node = None
        self.task = None
        self.tensor = None
        self.changed.emit()
        self.select_range(None)

    def point_at(self, pointed: Pointed) -> None:
        if pointed != self.pointed:
            self.pointed = pointed
            self.pointed_changed.emit()
