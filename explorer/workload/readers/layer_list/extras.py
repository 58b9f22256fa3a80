"""Columns of a layer list that are not read: tell those that would change the work from those that cannot."""

import re

from explorer.workload.readers.layer_list.header import LABELS, letters

NAME_THE_COLUMN = "Head it Batch Size if it multiplies the rows of a layer, Count if it repeats the layer"

_OFF = re.compile(r"[0 ,;x×.()\[\]-]*|no?|none|false|valid|n/?a")
_ONE = re.compile(r"[(\[]?[01](\.0+)?( ?[,;x×] ?1)*[)\]x×]?||-|no|none|false|n/?a")
_NUMBER_OR_SHAPE = re.compile(r"[x×(\[+]? ?[0-9][0-9 ,;.'’x×e+]*[)\]]?")
_FRACTION = re.compile(r"[0-9]+[.,]([1-9][0-9]?|0[1-9]|[0-9]{4,})|0[.,][0-9]+")  # 1,024 is none
_OTHER_KIND = re.compile(r"depth[- _]?wise|\bdw|dw\b|separable|pool|transpos|deconv|grouped|dilated")

# By heading: the cells that change nothing, and how to write the others so that they are counted.
_MODIFIERS = (
    (r"(zero)?pad.*|p[hw]?|.*padding", _OFF, "Include the padding in the input's size, and remove the column."),
    (r"(num|n)?groups?|g", _ONE, "Give the sizes of one group, and head the column Count."),
    (r"dilat.*", _ONE, "Shrink the input by (dilation − 1) × (filter − 1), and remove the column."),
    (r"(is)?(depthwise|dw)", _OFF, "Put DP in the names of depthwise rows, with Num Filter 1, and remove the column."),
    (r"(is)?(transposed?|deconv)", _OFF, "Write each as the ordinary layer that it equals, and remove the column."),
)
_KIND = re.compile(r"(layer|op|operator|conv)?(type|kind)|op|operator|operation")
# What follows from a layer's sizes, or was measured of it. SCALE-Sim's own lists have Eh, Ew and e2.
_RESULTS = re.compile(
    r"e[hw]?|(ofmap|out(put)?)(size|shape|elements)?|(total|num)?(weights?|activations?)(size)?"
    r"|(total|num|compute)?[kmgt]?(macs?|flops?|ops|params?|parameters|cycles|bytes).*"
    r"|(run)?time([mun]s)?|(latency|energy|power|util|memory|intensity).*|.*(addr|offset).*"
)


def objection(heading: str, cell: str) -> tuple[str, str] | None:
    """What is wrong with leaving this cell unread, and the remedy."""
    word = letters(heading)
    value = cell.partition("#")[0].strip().lower()
    for pattern, neutral, remedy in _MODIFIERS:
        if re.fullmatch(pattern, word):
            if neutral.fullmatch(value):
                return None
            return f'holds "{cell[:40]}", which would change the work', remedy
    if _KIND.fullmatch(word) and _OTHER_KIND.search(value):
        remedy = "Put DP in the names of depthwise rows, remove rows that multiply nothing, and remove the column."
        return f'holds "{cell[:40]}", but every row is counted as an ordinary layer', remedy
    if _RESULTS.fullmatch(word) or LABELS.fullmatch(word) or heading == "#" or "%" in heading:
        return None
    if _NUMBER_OR_SHAPE.fullmatch(value) and not _ONE.fullmatch(value) and not _FRACTION.fullmatch(value):
        return "holds numbers, and its heading is not known", f"{NAME_THE_COLUMN}, or remove it if it changes nothing."
    return None
