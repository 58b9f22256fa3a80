"""Valid files of each kind, and ways to damage them."""

import json
import re

from hypothesis import strategies as st

from explorer.hardware.spec.keys import KEYS
from explorer.hardware.spec.kinds import Choice, Flag, Number, Pair, Quantity
from explorer.hardware.spec.layers import locate_chip
from explorer.units.quantities import Dimension
from tests.conftest import SHOP, SHORT_CHIP, TINY_MODEL
from tests.support.model_configs import EVERY_KIND
from tests.support.sample_files import CONFIG, CONVOLUTIONS

pick = st.sampled_from
GEMMS = "Layer,M,N,K\nfirst,1024,30,12\nsecond,12,64,2048\n"
MEASUREMENTS = (
    "chip,model,batch,fusion,tokens_per_s,set,note\nt4,gemm:8x8x8,1024,on,1500,clock=1GHz,a\nt4,gpt-2,2,off,1.25,,b\n"
)
STUDY = {
    "study_format": 1,
    "options": {"chip": "chip-0/a.toml", "model": "gemm:8x8x8", "batch": 2, "settings": ["clock=1GHz"], "skew": 0.5},
    "view": {"zoom": "chip", "at": 0.5, "range_ps": [1, 2]},
    "prices": {},
    "files": {"chip-0/a.toml": ['extends = "t4"']},
}
SAMPLES = {
    "chip.toml": [SHORT_CHIP, 'extends = "t4"\nclock = "1 GHz"\n[tiles]\ngrid = [2, 2]\n']
    + [locate_chip(name).read_text("utf-8") for name in ("maia-100", "dojo-d1")],
    "array.cfg": [CONFIG.format(rows=8, cols=4, dataflow="ws").replace("CALC", mode) for mode in ("CALC", "USER")],
    "model.json": [json.dumps(values, indent=1) for values in (TINY_MODEL, *EVERY_KIND)],
    "list.csv": [GEMMS, CONVOLUTIONS + "c,9,9,3,3,4,8,2\n"],
    "shop.toml": [SHOP + "skew = 0.5\ncross_layers = 0\n"],
    "measured.csv": [MEASUREMENTS],
    "saved.study": [json.dumps(STUDY, indent=1)],
}
ODD_VALUES = (
    *("0", "-1", "1", "3", "0.5", "1e308", "1e999", "1e-320", "9" * 30, "9" * 5000, "nan", "NaN", "inf", "Infinity"),
    *("true", "null", '"none"', '""', '" "', '"²"', "²", "٣", '"1,000"', '"0 GB/s"', '"1e400 W"', '"1 cycle"'),
    *("[]", "{}", "[[]]", "[0]", "[1, 2]", '["a"]', "[null]", "[{}]", '{"a": 1}', "{ value = [] }", "1979-05-27"),
    *('"~$a"', "~$a", '"\\u0000"', '"\\ud800"', f'"{"x" * 300}"', "x" * 300, '"."', '"', "#", ",", "[" * 70 + "]" * 70),
)
_VALUE = re.compile(r'"[^"\n]*":|("[^"\n]*"|\[[^\[\]]*,[^\[\]]*\]|\b[\w.]++(?!\s*["=:\]]))')


@st.composite
def damaged(draw, name):
    text = draw(pick(SAMPLES[name]))
    for _ in range(draw(st.integers(1, 2))):
        way, lines = draw(pick(["value"] * 6 + ["drop", "repeat", "insert", "cut"])), text.split("\n")
        at, line = draw(st.integers(0, len(text))), draw(st.integers(0, len(lines) - 1))
        if way == "value" and (spans := [found.span() for found in _VALUE.finditer(text) if found[1]]):
            start, end = draw(pick(spans))
            text = text[:start] + draw(pick(ODD_VALUES)) + text[end:]
        elif way in ("drop", "repeat"):
            text = "\n".join(lines[:line] + [lines[line]] * 2 * (way == "repeat") + lines[line + 1 :])
        else:
            text = text[:at] + (draw(st.text(max_size=4)) + text[at:] if way == "insert" else "")
    return text.encode(draw(pick(["utf-8"] * 5 + ["utf-16", "cp1252"])), "replace")


_UNITS = dict(zip(Dimension, ("B", "B/s", "Hz", "FLOP/s", "W", "s", "J", "J/B", "mm2"), strict=True))


def _ends(kind):
    match kind:
        case Quantity():
            scale = 1e6 if kind.dimension is Dimension.AREA else 1
            return [f"{end * scale!r} {_UNITS[kind.dimension]}" for end in (kind.lowest, kind.highest)]
        case Number():
            return [kind.lowest, kind.highest]
        case Pair():
            return [[kind.number.lowest, end] for end in _ends(kind.number)]
        case Choice():
            return kind.options
    return ["true", "false"] * isinstance(kind, Flag)


# Formats differ only in their names, so one stands for all.
EXTREMES = [
    f"{name}={end}"
    for name, key in KEYS.items()
    if not re.search(r"\.(fp|int|mx|tf|cfp|nv)\w+$", name)
    for end in _ends(key.kind)
]
