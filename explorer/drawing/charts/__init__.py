"""Charts with axes, drawn by pyqtgraph.

A plot is a class with `draw(chart)`, which puts its data on a `chart.Chart`. The window shows one in a `ChartCanvas`,
and reports paint it with `rendering.paint_chart`. These modules load pyqtgraph, so import them late.
"""
