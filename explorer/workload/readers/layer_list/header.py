"""The header of a layer list: where it stands, and what each of its columns holds."""

import re
from dataclasses import dataclass

from explorer.errors import InputError
from explorer.files.sheets import DELIMITERS, MOST_TITLE_LINES, REMARK, split_line

# Headings are matched in lower case, with everything but letters removed.
CONVOLUTION_COLUMNS = {
    "IFMAP Height": "(ifmap|input)h(eight)?",
    "IFMAP Width": "(ifmap|input)w(idth)?",
    "Filter Height": "(filter|kernel)h(eight)?",
    "Filter Width": "(filter|kernel)w(idth)?",
    "Channels": "(num|in|input)?channels?",
    "Num Filter": "(num|numberof)?filters?",
    "Strides": "strides?(h|height)?",
}
GEMM_COLUMNS = {"M": "m", "N": "n", "K": "k"}
_OPTIONAL_COLUMNS = {
    "Name": "layers?(name)?|name",
    "Batch Size": "batch(es|size|count)?|b|bs|bsz",
    "Count": "(layer)?counts?|(num)?repeats?|repetitions?|reps|copies|instances|occurrences|qty|quantity",
    "Stride Width": "strides?w(idth)?",
    "Output Height": "(ofmap|out|output)h(eight)?",
    "Output Width": "(ofmap|out|output)w(idth)?",
    "Sparsity": "sparsity(ratio)?",
}
# Of a first column whose numbers only label the rows.
LABELS = re.compile("(layer|op)?(s?no|nr|id|idx|index)|layer(num|number)?|name|line|row")


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    headings: list[str]  # up to the last that is not empty
    columns: dict[str, int]
    remarks: list[int]
    unread: list[int]  # such as Groups or Padding, which would change the work

    def describe(self, at: int) -> str:
        return f'column "{self.headings[at][:40]}"' if self.headings[at] else f"unheaded column {at + 1}"

    @property
    def may_count_first(self) -> bool:
        """Whether numbers in the column that is taken for names could be counts of something."""
        word = letters(self.headings[0])
        return self.columns.get("Name") == 0 and not LABELS.fullmatch(word)


def letters(heading: str) -> str:
    return "".join(filter(str.isalpha, heading.lower()))


def find_header(lines: list[str], source: str) -> Header:
    for line, text in enumerate(lines[: MOST_TITLE_LINES + 1], start=1):
        for delimiter in (mark for mark in DELIMITERS if mark in text):
            headings = [cell.strip() for cell in split_line(text, delimiter)]
            for required in (CONVOLUTION_COLUMNS, GEMM_COLUMNS):
                if columns := _find_columns(headings, required, source, line):
                    return _complete(line, delimiter, headings, columns)
    remedy = f"Begin with the header Layer, M, N, K or Layer name, {', '.join(CONVOLUTION_COLUMNS)}."
    raise InputError("this is not a SCALE-Sim layer list", remedy, source=source)


def _find_columns(headings: list[str], required: dict[str, str], source: str, line: int) -> dict[str, int]:
    """None are found in a line that lacks most of the required ones."""
    # A gloss in another script, as in "M (行)", is no part of a heading that is known.
    words = [re.sub("[^a-z]", "", heading.lower()) for heading in headings]
    found = {
        heading: [at for at, word in enumerate(words) if re.fullmatch(pattern, word)]
        for heading, pattern in (required | _OPTIONAL_COLUMNS).items()
    }
    # Some of SCALE-Sim's own lists head the height "IFMAP Width" too. It reads columns by position.
    if found.get("IFMAP Height") == [] and len(found["IFMAP Width"]) == 2:
        found["IFMAP Height"].append(found["IFMAP Width"].pop(0))
    missing = [heading for heading in required if not found[heading]]
    if 2 * len(missing) > len(required):
        return {}
    if missing:
        remedy = f"It needs {', '.join(required)}."
        raise InputError(f"the header has no {missing[0]} column", remedy, source=source, line=line)
    twice = [heading for heading, places in found.items() if len(places) > 1]
    if twice:
        raise InputError(f"the header has two {twice[0]} columns", "Remove one.", source=source, line=line)
    return {heading: places[0] for heading, places in found.items() if places}


def _complete(line: int, delimiter: str, headings: list[str], columns: dict[str, int]) -> Header:
    if 0 not in columns.values():
        columns.setdefault("Name", 0)
    last_headed = max(at for at, heading in enumerate(headings) if heading)
    headings = headings[: last_headed + 1]
    remarks = [at for at, heading in enumerate(headings) if REMARK.fullmatch(letters(heading))]
    unread = [at for at in range(len(headings)) if at not in (*columns.values(), *remarks)]
    return Header(line, delimiter, headings, columns, remarks, unread)
