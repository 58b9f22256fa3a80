"""SCALE-Sim's layer lists: one convolution or one GEMM a row, told apart by the header."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from explorer.errors import InputError, refusal
from explorer.files import read_text
from explorer.sheets import DELIMITERS, MOST_TITLE_LINES, REMARK, check_remarks, read_rows, split_line
from explorer.workload.convolution import Convolution, ForwardOnly
from explorer.workload.graph import MOST_LAYERS, Layer, MatMul, Model, Sizes, Tensor, divide_up, weight

LARGEST_CELL, LARGEST_TENSOR = 2**31, 2**44
# Headings are matched in lower case, with everything but letters removed.
_CONVOLUTION_COLUMNS = {
    "IFMAP Height": "(ifmap|input)h(eight)?",
    "IFMAP Width": "(ifmap|input)w(idth)?",
    "Filter Height": "(filter|kernel)h(eight)?",
    "Filter Width": "(filter|kernel)w(idth)?",
    "Channels": "(num|in|input)?channels?",
    "Num Filter": "(num|numberof)?filters?",
    "Strides": "strides?(h|height)?",
}
_GEMM_COLUMNS = {"M": "m", "N": "n", "K": "k"}
_OPTIONAL_COLUMNS = {
    "Name": "layers?(name)?|name",
    "Batch Size": "batch(size)?",
    "Stride Width": "strides?w(idth)?",
    "Sparsity": "sparsity(ratio)?",
}
_WHOLE_NUMBER = re.compile(r"\+?([0-9]{1,30}|[1-9][0-9]{0,2}(?:[, '’][0-9]{3}){1,9})(?:[.,]00?)?")
_POINTED = re.compile(r"[1-9][0-9]{0,2}(\.[0-9]{3}){2,9}")
_EXPONENT = re.compile(r"[0-9](\.[0-9]{1,15})?[eE]\+?[0-9]{1,2}")
_SIZES = re.compile(r"[,;\t| ][0-9]++([,;\t| ]++[0-9]++){2}")
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?", re.IGNORECASE)
_SIZE_RULE = "As in SCALE-Sim, an output's size is ceil((input − filter) / stride) + 1, with no padding."


class _Row(NamedTuple):
    name: str
    shape: Convolution  # a GEMM is one with a single tap
    input_elements: int


@dataclass(frozen=True)
class LayerList(ForwardOnly):
    name: str
    rows: tuple[_Row, ...]
    is_gemm: bool
    notes: tuple[str, ...]
    token_limit = None
    uncosted = ()
    fixed_batch = 1
    takes_tokens = False

    def layers(self, sizes: Sizes, shards: int = 1, element_bits: int = 16) -> list[Layer]:
        layers: list[Layer] = []
        result = None
        for row in self.rows:
            shape = row.shape._replace(positions=sizes.batch * row.shape.positions)
            elements = sizes.batch * row.input_elements
            # The name of an input holds its size, as all the inputs that no layer writes are there from the start.
            source = result if result and result.elements == elements else Tensor(f"input of {elements:,}", elements)
            result = Tensor("features", shape.output_elements)
            weights = weight("weights" if self.is_gemm else "filters", shape.weight_elements)
            if self.is_gemm:
                operator = MatMul("GEMM", shape.positions, shape.filters, shape.channels, (source, weights), (result,))
            else:
                operator = shape.product(source, weights, result)
            layers.append(Layer(row.name, (operator,), weights.elements))
        return layers


def read_layer_list(path: Path) -> Model:
    lines = unicodedata.normalize("NFKC", read_text(path)).split("\n")
    header = _find_header(lines, path.name)
    rows, left_out, is_sparse = [], [], False
    for line, cells in _records(lines, header, path.name):
        if lines[line - 1].lstrip().startswith("#"):
            left_out.append(f"Line {line} starts with #, so it is taken for a comment, not a layer.")
            continue
        if _TOTAL.fullmatch(cells.get("Name", "")):
            left_out.append(f"Line {line} is taken for a total, not a layer.")
            continue
        rows.append(_read_row(cells, path.name, line))
        if len(rows) > MOST_LAYERS:
            raise InputError(f"the list has more than {MOST_LAYERS:,} layers", "Split it.", source=path.name)
        is_sparse |= bool(cells.get("Sparsity"))
    if not rows:
        raise InputError("the list has no layers", "Add a row under the header.", source=path.name)
    is_gemm = "M" in header.columns
    notes = [_SIZE_RULE] * (not is_gemm)
    notes.append("A layer reads the previous layer's output where the sizes agree, and otherwise an input of its own.")
    notes += ["The Sparsity column is not applied: every layer is counted as dense."] * is_sparse
    notes += [f'The column "{heading}" is not read.' for heading in header.unread[:20]]
    return LayerList(path.stem, tuple(rows), is_gemm, (*notes, *left_out[:20]))


class _Header(NamedTuple):
    line: int
    delimiter: str
    columns: dict[str, int]
    width: int  # up to its last heading
    remarks: list[int]
    unread: list[str]  # such as Groups or Padding, which would change the work


def _find_header(lines: list[str], source: str) -> _Header:
    for line, text in enumerate(lines[: MOST_TITLE_LINES + 1], start=1):
        for delimiter in (mark for mark in DELIMITERS if mark in text):
            cells = split_line(text, delimiter)
            words = [re.sub("[^a-z]", "", cell.lower()) for cell in cells]
            for required in (_CONVOLUTION_COLUMNS, _GEMM_COLUMNS):
                found = {
                    heading: [at for at, word in enumerate(words) if re.fullmatch(pattern, word)]
                    for heading, pattern in (required | _OPTIONAL_COLUMNS).items()
                }
                missing = [heading for heading in required if not found[heading]]
                if 2 * len(missing) > len(required):
                    continue
                if missing:
                    remedy = f"It needs {', '.join(required)}."
                    raise InputError(f"the header has no {missing[0]} column", remedy, source=source, line=line)
                if twice := [heading for heading, places in found.items() if len(places) > 1]:
                    raise InputError(f"the header has two {twice[0]} columns", "Remove one.", source=source, line=line)
                columns = {heading: places[0] for heading, places in found.items() if places}
                if 0 not in columns.values():
                    columns.setdefault("Name", 0)
                headed = [at for at, word in enumerate(words) if word]
                remarks = [at for at in headed if REMARK.fullmatch(words[at])]
                unread = [cells[at].strip()[:40] for at in headed if at not in (*columns.values(), *remarks)]
                return _Header(line, delimiter, columns, headed[-1] + 1, remarks, unread)
    remedy = f"Begin with the header Layer, M, N, K or Layer name, {', '.join(_CONVOLUTION_COLUMNS)}."
    raise InputError("this is not a SCALE-Sim layer list", remedy, source=source)


def _records(lines: list[str], header: _Header, source: str) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows that hold sizes, each with its line. Titles, remarks and repeats of the header hold none."""
    # A comment may hold a lone quotation mark.
    lines = [text.replace('"', "") if text.lstrip().startswith("#") else text for text in lines]
    rows = read_rows(lines, header.line, header.delimiter, source)
    _, headings = next(rows)
    for line, cells in rows:
        text = lines[line - 1]
        if text.lstrip().startswith("#"):
            if _SIZES.search(text):
                yield line, {}
            continue
        if cells == headings:
            continue
        record = {heading: cells[at] if at < len(cells) else "" for heading, at in header.columns.items()}
        if not any(cell for heading, cell in record.items() if heading != "Name"):
            if _SIZES.search(text):
                cause = "this row's cells are not separated as the header's are"
                raise InputError(cause, "Use one separator throughout.", source=source, line=line)
            if line == len(lines) and any(cells):
                cause = "the file ends in a layer with no sizes"
                raise InputError(cause, "Check that it is whole.", source=source, line=line)
            continue
        beyond = cells[header.width] if header.width < len(cells) else ""
        try:
            _check_cells(cells, header, beyond)
        except ValueError as error:
            raise refusal(error, source=source, line=line) from None
        if re.fullmatch("[0-9]+:[0-9]+", beyond):
            record.setdefault("Sparsity", beyond)
        yield line, record


def _check_cells(cells: list[str], header: _Header, beyond: str) -> None:
    """An unquoted 1,024 shifts every later cell, and so does a comma in a name."""
    remedy = "write numbers without separators"
    if _WHOLE_NUMBER.fullmatch(beyond):
        raise ValueError(f'"{beyond}" lies beyond the last heading; give its column a heading, and {remedy}')
    places = dict(enumerate(cells))
    if (sparsity := places.get(header.columns.get("Sparsity", -1), "")).isdigit() and sparsity not in ("0", "1"):
        raise ValueError(f'"{sparsity}" is not a sparsity; write a ratio such as 2:4, and {remedy}')
    check_remarks(cells, (places.get(at, "") for at in header.remarks), header.delimiter)
    # Spreadsheets part cells with semicolons where the comma is the decimal mark.
    for cell in cells if header.delimiter == ";" else ():
        if re.fullmatch("[0-9]{1,3},000", cell):
            raise ValueError(f"{cell} could be {cell[:-4]} or {cell[:-4]}000; {remedy}")


def _whole_number(cell: str) -> int:
    """Zero if it is none. 1.024 is none: its point may or may not separate thousands."""
    if _EXPONENT.fullmatch(cell) and (number := Fraction(cell)).denominator == 1:
        return int(number)
    if _POINTED.fullmatch(cell):
        return int(cell.replace(".", ""))
    match = _WHOLE_NUMBER.fullmatch(cell)
    return int(re.sub("[^0-9]", "", match[1])) if match else 0


def _read_row(cells: dict[str, str], source: str, line: int) -> _Row:
    def size(heading: str, default: int | None = None) -> int:
        cell = cells.get(heading, "")
        if not re.fullmatch(r"#[A-Z/0]+[!?]?|##+", cell):  # a spreadsheet's error is no comment
            cell = cell.partition("#")[0].strip()
        if not cell and default:
            return default
        value = _whole_number(cell)
        if re.fullmatch("0[0-9]{2}", cell):
            remedy = "Write numbers without separators or leading zeros."
            raise InputError(f'"{cell}" looks like the end of a number', remedy, source=source, line=line, key=heading)
        if not 1 <= value <= LARGEST_CELL:
            cause = f'"{cell[:40]}" is not a size' if cell else "the size is missing"
            remedy = f"Give a whole number from 1 to {LARGEST_CELL:,}."
            if re.fullmatch(r"[0-9]{1,3}\.[0-9]{3}", cell):
                remedy = f"If its point separates thousands, write {cell.replace('.', '')}."
            raise InputError(cause, remedy, source=source, line=line, key=heading)
        return value

    batch = size("Batch Size", 1)
    if "M" in cells:
        m, n, k = map(size, _GEMM_COLUMNS)
        shape, input_elements = Convolution(k, n, 1, batch * m), batch * m * k
    else:
        height, width, filter_height, filter_width, channels, filters, stride = map(size, _CONVOLUTION_COLUMNS)
        if filter_height > height or filter_width > width:
            cause = f"the {filter_height} × {filter_width} filter is larger than its {height} × {width} input"
            raise InputError(cause, "Include the padding in the input's size.", source=source, line=line)
        down = divide_up(height - filter_height, stride) + 1
        across = divide_up(width - filter_width, size("Stride Width", stride)) + 1
        shape = Convolution(channels, filters, filter_height * filter_width, batch * down * across)
        input_elements = batch * height * width * channels
    if (largest := max(input_elements, shape.weight_elements, shape.output_elements)) > LARGEST_TENSOR:
        cause = f"a tensor of {largest:.3g} elements is too large"
        raise InputError(cause, "Check this row's sizes.", source=source, line=line)
    return _Row(cells.get("Name") or f"Line {line}", shape, input_elements)
