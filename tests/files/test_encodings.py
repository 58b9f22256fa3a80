"""Every encoding that docs/limits.md names gives back the text that was saved, however short it is."""

import itertools
import subprocess
import sys

import pytest

from explorer.errors import InputError
from explorer.files.text import read_text

FORMS = [
    'extends = "t4"\nname = "?"\n',
    "Layer,M,N,K\n?,1,2,3\n",
    "L;M;N;K\n3?3;1;2;3",
    '{"_name":"?"}',
    "chip,model,latency\nt4,gpt-2,21.5 ?s\n",
    "a=?",
    '# coding: cp1252 ?\nextends = "t4"\n',
    "1,2,3\n" * 1000 + "?\n" + "4,5,6\n" * 300,  # beyond the parts that the library samples
]
WESTERN = ["x", "µ", "×", "é", "éé", "€", "“x”", "Größe", "±½°", "\N{NO-BREAK SPACE}"]
OTHERS = ["\N{GREEK SMALL LETTER MU}", "Ω→", "层名称", "слой", "🙂"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_text_comes_back_as_it_was_saved(tmp_path, encoding):
    words = WESTERN if encoding == "cp1252" else WESTERN + OTHERS
    path = tmp_path / "saved.txt"
    # Only an even number of bytes can be mistaken for UTF-16, so each text is tried with one more.
    for form, word, padding in itertools.product(FORMS, words, ["", " "]):
        text = form.replace("?", word) + padding
        path.write_bytes(text.encode(encoding))
        assert read_text(path) == text


@pytest.mark.parametrize("padding", ["", "\n"])
@pytest.mark.parametrize(
    ("name", "encoding"),
    [("畳み込み層、第一", "shift_jis"), ("ポンプ、ニュー", "shift_jis"), ("亐卷积", "gbk"), ("Свёртка Ѓ", "cp1251")],
)
def test_a_layer_list_in_another_code_page_keeps_its_numbers(command, tmp_path, name, encoding, padding):
    """Each name has a byte that Windows-1252 leaves undefined."""
    path = tmp_path / "list.csv"
    path.write_bytes(f"Layer,M,N,K\n{name}1,2,3,5\n{name}2,7,11,13\n{padding}".encode(encoding))
    assert command.json("model", path)["matmul_flops"] == 2 * (2 * 3 * 5 + 7 * 11 * 13)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf", "empty"),
        (b"\xff\xfe", "empty"),
        (bytes(64), "not a"),
        (b"Layer,M,N,K\nfc,1,2\0,3\n\n", "not a"),
    ],
)
def test_what_holds_no_text_is_refused(tmp_path, content, cause):
    path = tmp_path / "saved.txt"
    path.write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_text(path)


def test_a_shipped_chip_loads_without_the_library_that_finds_encodings():
    program = "import sys; from explorer.hardware.spec.loading import load_chip; load_chip('t4'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "explorer.files.text" in modules
    assert "charset_normalizer" not in modules
