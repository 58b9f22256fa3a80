"""pyqtgraph, bound to PySide6. Importing it takes 0.4 s, so import this module only where it is about to be used."""

import os

# Left to itself, pyqtgraph takes PyQt6 if that is loaded or asked for, and two bindings cannot share objects.
os.environ["PYQTGRAPH_QT_LIB"] = "PySide6"

import pyqtgraph as pg
from pyqtgraph.Qt.internals import PrimitiveArray

__all__ = ["PrimitiveArray", "pg"]
