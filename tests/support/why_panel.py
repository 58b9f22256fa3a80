"""A chip whose limits can be worked out by hand, and a panel that shows a run."""

from explorer.gui.state.explorer_state import ExplorerState
from explorer.wording.summary import summarise

# 4 tiles × 32 × 32 MACs at 1 GHz. All but the figure that a test slows down is too fast to matter.
PLAIN_CHIP = """\
name = "Plain"
clock = "1 GHz"
tdp = "1000 W"

[tiles]
grid = [2, 2]
sram = "2 MiB"
sram_bandwidth = "1 TB/s"

[peak]
bf16 = "8.192 TFLOP/s"

[matrix]
efficiency = 1

[noc]
port_bandwidth = "2 TB/s"
link_bandwidth = "2 TB/s"

[control]
launch = "1 us"

[dram]
capacity = "16 GB"
bandwidth = "1 TB/s"
efficiency = 1
latency = "50 ns"

[links]
count = 2
bandwidth = "1 GB/s"
efficiency = 1
latency = "100 ns"
"""


def show(qtbot, kind, result):
    state = ExplorerState(result.run.options)
    panel = kind(state)
    qtbot.addWidget(panel)
    panel.resize(345, 400)
    state.show(result, summarise(result))
    return state, panel
