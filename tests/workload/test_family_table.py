"""A slip in families.toml is an error that names its family, and never a silent miscount."""

import pytest

from explorer.workload.readers.huggingface.family_table import read_families


@pytest.mark.parametrize(
    ("line", "slip"),
    [
        ('window = "all"', "window"),
        ('windows = "al"', '"al"'),
        ('like = "lama"', "lama"),
        ("choices = { is_gate = false }", "is_gate"),
        ('switches = { qkv_bais = "bias" }', "qkv_bais"),
        ('when = { use_qk_norm = { qknorm = "head" } }', "qknorm"),
        ('experts = { count = "n", width = "w", steps = "s" }', "steps"),
    ],
)
def test_a_misspelt_key_or_word_is_an_error(line, slip):
    with pytest.raises(ValueError, match=rf"\[novel\].*{slip}"):
        read_families(f"[novel]\n{line}")


def test_a_family_merges_the_tables_of_the_one_it_is_like_but_not_its_shape():
    found = read_families(
        """
        [old]
        shape = { hidden_size = 8 }
        defaults = { head_dim = 4, sliding_window = 16 }
        [new]
        like = "old"
        also = ["newer"]
        defaults = { head_dim = 2 }
        """
    )
    assert found["new"].defaults == {"head_dim": 2, "sliding_window": 16}
    assert found["new"].shape == {}
    assert found["newer"] is found["new"]
