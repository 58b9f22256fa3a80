"""The text of small input files that several tests read."""

from tests.conftest import SHORT_CHIP

CONVOLUTIONS = "Layer name, IFMAP Height, IFMAP Width, Filter Height, Filter Width, Channels, Num Filter, Strides,\n"

CONFIG = """\
[general]
run_name = Test array

[architecture_presets]
ArrayHeight:    {rows}
ArrayWidth:     {cols}
IfmapSramSzkB:  1024
FilterSramSzkB: 1024
OfmapSramSzkB:  1024
Bandwidth : 10
Dataflow : {dataflow}

[run_presets]
InterfaceBandwidth: CALC
"""

SMALL_CHIP = SHORT_CHIP.replace("[8, 8]", "[2, 2]").replace("00 TFLOP", " TFLOP")
