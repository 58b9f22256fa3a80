import csv
import json
from pathlib import Path

import pytest

from explorer.errors import InputError
from explorer.workload.graph import count_flops, count_weights
from explorer.workload.models import load_model
from explorer.workload.readers.layer_list.reader import read_layer_list
from explorer.workload.sizes import Sizes
from explorer.workload.vision.convnets import CONVNETS
from tests.conftest import TINY_MODEL, shared_file
from tests.support.sample_files import CONVOLUTIONS

GEMMS = "Layer,M,N,K,\n"
ONE = Sizes("forward", 1, 1)


@pytest.fixture
def read(write):
    return lambda content: read_layer_list(Path(write("list.csv", content)))


def test_published_lists_give_their_counts():
    folder = shared_file("models/scalesim")
    rows = [row for row in csv.DictReader((folder / "expected.csv").read_text().splitlines()) if row["total_macs"]]
    assert len(rows) == 18
    for row in rows:
        layers = read_layer_list(folder / row["file"]).layers(ONE)
        assert (len(layers), count_flops(layers)) == (int(row["layers"]), 2 * int(row["total_macs"])), row["file"]


def test_a_published_template_is_refused_by_its_cell():
    with pytest.raises(InputError, match='line 2, IFMAP Width: "B"'):
        read_layer_list(shared_file("models/scalesim/CSV__LSTM.csv"))


def test_output_size_rounds_up_and_batch_multiplies_rows(read):
    model = read(CONVOLUTIONS + "Conv1, 10, 8, 3, 3, 4, 6, 2,\n")
    (layer,) = model.layers(Sizes("forward", 3, 1))
    (product,) = layer.operators
    assert (layer.name, product.m, product.n, product.k) == ("Conv1", 3 * 5 * 4, 6, 36)
    assert (product.inputs[0].elements, layer.weight_elements) == (3 * 10 * 8 * 4, 216)
    assert "ceil" in model.notes[0]


def test_a_layer_reads_the_one_before_only_where_sizes_agree(read):
    layers = read(GEMMS + "a,2,3,4\nb,2,5,3\nc,7,1,1").layers(ONE)
    first, second, third = (layer.operators[0] for layer in layers)
    assert second.inputs[0] == first.outputs[0]
    assert third.inputs[0].name not in (second.outputs[0].name, first.inputs[0].name)


def test_optional_columns(read):
    model = read("Layer,M,N,K,Batch Size,Sparsity\na,2,3,4,5,2:4\n")
    assert count_flops(model.layers(ONE)) == 2 * 5 * 24
    assert "dense" in model.notes[-1]


@pytest.mark.parametrize(
    "content",
    [
        "Layer;M;N;K\r\nfc;1024;3;5\r\n",
        "Layer\tM\tN\tK\t\nfc\t1024\t3\t5\t\n",
        "My network, version 2\n\n layer , m , n , k\n,,,\nEncoder,\nfc , 1024 , 3 , 5,# a comment\n\n",
        'Layer,M,N,K\n"fc","1,024",3,5.0\n',
        "Layer,M,N,K\nfc,1.024E+03,3,5\nTotal,1024,3,5",
        "K,Layer,N,M\n5,fc,3,1024",
        "Layer,M,N,K\n# old,1,1,1\nLayer,M,N,K\nfc,1024,3,5",
        "\ufeffLayer,\u00a0M,\u00a0N,\u00a0K\nfc,1024,3,5",
        "Layer,M,N,K\nfc,1024,3,5".encode("utf-16"),
    ],
)
def test_lists_as_people_save_them(read, content):
    (layer,) = read(content).layers(ONE)
    (product,) = layer.operators
    assert (layer.name, product.m, product.n, product.k) == ("fc", 1024, 3, 5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GEMMS, "no layers"),
        ("name,price\ntea,3\n", "not a SCALE-Sim layer list"),
        ("Layer,M,N\na,1,2\n", "no K column"),
        ("Layer,M,N,K,K\na,1,2,3,4\n", "two K columns"),
        (GEMMS + "a,1,2,3\nb,4,5", "line 3, K: the size is missing"),
        (GEMMS + "a,1,2,3\nb", "line 3"),
        ("B,M,N,K\n#DIV/0!,1,2,3\n2,1,2,3", 'line 2, Batch Size: "#DIV/0!"'),
        (GEMMS + "a,0,2,3", 'line 2, M: "0"'),
        (GEMMS + "a,1,-2,3", 'line 2, N: "-2"'),
        (GEMMS + "a,1.024,2,3", '"1.024" is not a size'),
        (GEMMS + "a,1,024,2,3", "line 2: .* beyond the last heading"),
        (GEMMS + "a,1,2,3\nb;1;2;3\nc,1,2,3", "line 3: .* not separated"),
        (GEMMS + f"a,{10**20},2,3", "not a size"),
        (GEMMS + f"a,{2**30},{2**30},3", "too large"),
        (CONVOLUTIONS + "a,3,3,5,5,1,1,1", "larger than its 3 × 3 input"),
    ],
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("name", "macs", "parameters"),
    [
        ("resnet-50", 4_089_184_256, 25_557_032),
        ("resnet-18", 1_814_073_344, 11_689_512),
        ("mobilenet-v2", 300_774_272, 3_504_872),
    ],
)
def test_image_classifiers(name, macs, parameters):
    layers = CONVNETS[name]().layers(Sizes("forward", 3, 1))
    assert (count_flops(layers), count_weights(layers)) == (2 * 3 * macs, parameters)
    written = {"images": 3 * 3 * 224 * 224}
    for operator in (operator for layer in layers for operator in layer.operators):
        assert all(tensor.is_stored or written[tensor.name] == tensor.elements for tensor in operator.inputs)
        written |= {tensor.name: tensor.elements for tensor in operator.outputs}


def test_a_txt_file_is_a_list_unless_it_holds_json(write):
    sheet = write("list.txt", "Layer\tM\tN\tK\r\nfirst\t2\t3\t4\r\n".encode("utf-16"))
    assert count_flops(load_model(sheet).layers(ONE)) == 2 * 2 * 3 * 4
    assert load_model(write("config.json.txt", json.dumps(TINY_MODEL))).takes_tokens


@pytest.mark.parametrize(
    ("content", "layers"),
    [
        ("B,M,N,K\n32,2,3,4", 1),
        ("Count,M,N,K\n32,2,3,4", 32),
        ("Layer,M,N,K,Repeats\na,2,3,4,30\nb,2,3,4,\nc,2,3,4,1", 32),
        ("No.,M,N,K,Batch\n7,2,3,4,32", 1),
        (",M,N,K\n0,32,3,4\n1,32,3,4", 2),
        ("名称,M,N,K,备注\n第一层,64,3,4,全连接", 1),
    ],
)
def test_counts_multiply_the_work_and_labels_do_not(read, content, layers):
    found = read(content).layers(ONE)
    assert (len(found), count_flops(found)) == (layers, 32 * 2 * 24)


@pytest.mark.parametrize(
    ("content", "column"),
    [
        ("Heads,M,N,K\n32,2,3,4", 'column "Heads"'),
        ("Anzahl,M,N,K\n1,2,3,4\n2x,2,3,4", 'column "Anzahl"'),
        (",M,N,K\n32,2,3,4", "unheaded column 1"),
        ("批次,M,N,K\n32,2,3,4", 'column "批次"'),
        ("Layer,批次,M,N,K\na,32,2,3,4", 'column "批次"'),
        ("Layer,M,N,K,Пакет\na,2,3,4,32", 'column "Пакет"'),
    ],
)
def test_numbers_that_could_be_counts_are_refused(read, content, column):
    with pytest.raises(InputError, match=f"line 1: the {column} holds numbers"):
        read(content)


def test_every_column_that_is_not_read_is_named(read):
    notes = read("Layer,类型,,,M,N,K,%\na,全连接,x,,2,3,4,5").notes
    assert notes[1:] == tuple(
        f"The {column} is not read." for column in ('column "类型"', "unheaded column 3", 'column "%"')
    )


def test_a_dp_row_is_a_layer_for_each_channel(read):
    depthwise = read(CONVOLUTIONS + "Conv_DP1, 9, 9, 3, 3, 5, 2, 1,").layers(ONE)
    expanded = read(CONVOLUTIONS + "Channel, 9, 9, 3, 3, 1, 2, 1,\n" * 5).layers(ONE)
    assert [layer.operators for layer in depthwise] == [layer.operators for layer in expanded]
    assert len(read(CONVOLUTIONS + "Conv_dp1, 9, 9, 3, 3, 5, 2, 1,").layers(ONE)) == 1
    assert len(read(GEMMS + "DP,2,3,4").layers(ONE)) == 1
    with pytest.raises(InputError, match=r"line 2: .* each channel of a DP row"):
        read(CONVOLUTIONS + f"DP, 9, 9, 3, 3, {2**30}, 2, 1,")


def test_the_first_of_two_ifmap_widths_is_the_height(read):
    row = "Conv, 20, 9, 7, 3, 1, 2, 1,"
    assert read(CONVOLUTIONS.replace("IFMAP Height", "IFMAP Width") + row).rows == read(CONVOLUTIONS + row).rows
