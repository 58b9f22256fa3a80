"""A layer list's column goes unread only if it cannot change the work."""

import pytest

HEADER = "Layer name,IFMAP Height,IFMAP Width,Filter Height,Filter Width,Channels,Num Filter,Strides,"
FLOPS = 2 * 8 * 8 * 3 * 3 * 4 * 6


@pytest.fixture
def with_column(write):
    return lambda heading, cell: write("list.csv", f'{HEADER}{heading},Notes\nconv,10,10,3,3,4,6,1,"{cell}",first\n')


@pytest.mark.parametrize(
    ("heading", "cell", "remedy"),
    [
        ("Groups", "2", "one group"),
        ("groups", "10", "one group"),
        ("Padding", "1", "Include the padding"),
        ("pad_h", "same", "Include the padding"),
        ("Padding", "(0, 1)", "Include the padding"),
        ("Dilation", "2x2", "Shrink the input"),
        ("Depthwise", "1", "Put DP"),
        ("Transposed", "TRUE", "ordinary layer"),
        ("Type", "DepthwiseConv2D", "Put DP"),
        ("Op", "MaxPool", "multiply nothing"),
        ("Output Height", "10", "Include the padding"),
        ("Times", "3", "Count"),
        ("Heads", "12", "Count"),
        ("Anzahl", "x11", "Count"),
        ("IFMAP Depth", "1,024", "Count"),
        ("", "4", "Count"),
    ],
)
def test_a_column_that_could_change_the_work_is_refused(command, with_column, heading, cell, remedy):
    message = command.refusal("model", with_column(heading, cell))
    assert (heading or "unheaded column 9") in message
    assert remedy in message


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        ("Groups", "1"),
        ("Padding", "0"),
        ("Padding", "VALID"),
        ("Dilation", "(1, 1)"),
        ("Depthwise", "no"),
        ("Type", "Conv2D"),
        ("Heads", "1"),
        ("MACs", "13824"),
        ("Params (M)", "216"),
        ("Output Height", "8"),
        ("e2", "64"),
        ("IFMAP Base Addr(Absolute)", "4096"),
        ("Index", "7"),
        ("Share", "0.25"),
    ],
)
def test_a_column_that_changes_nothing_leaves_the_counts(command, with_column, heading, cell):
    assert command.json("model", with_column(heading, cell))["matmul_flops"] == FLOPS
