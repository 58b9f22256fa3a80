"""Faults that other simulators shipped, as their public issue trackers report them. Each test is named for one."""

from importlib.resources import files

import pytest

from explorer.hardware.spec.loading import load_chip
from explorer.hardware.spec.shipped import shipped_chips
from explorer.plan.options import Options
from explorer.simulation.run import simulate
from explorer.tours.tour import shipped_tours
from explorer.workload.graph import count_weights
from explorer.workload.models import load_model
from explorer.workload.presets import presets
from explorer.workload.sizes import Sizes
from tests.conftest import TINY_MODEL
from tests.support.invariants import check_run
from tests.support.sample_files import CONFIG
from tests.support.user import User

DATAFLOWS = pytest.mark.parametrize("dataflow", ["ws", "is", "os"])
TIMES = ("compute_s", "exposed_communication_s", "bubble_s", "host_wait_s")
SMALL = ("tiles.grid=2x2",)


@pytest.fixture
def array(write):
    return lambda rows, columns, dataflow: write("a.cfg", CONFIG.format(rows=rows, cols=columns, dataflow=dataflow))


def test_negative_stalls(short_chip, tiny_model):
    """SCALE-Sim #100. No time is negative, and the parts add up to the total."""
    slow = (*SMALL, "dram.bandwidth=5GB/s")
    run = simulate(Options(short_chip, tiny_model, batch=2, tokens=16, chips=4, tp=2, pp=2, settings=slow))
    summary = check_run(run)
    assert min(getattr(summary, key) for key in TIMES) >= 0
    assert sum(getattr(summary, key) for key in TIMES) == pytest.approx(summary.latency_s)
    for kernel_run in {scheduled.kernel_run for scheduled in run.timeline}:
        usage = kernel_run.totals.usage
        assert ((usage["starved_ps"] >= 0) & (usage["starved_ps"] <= usage["busy_ps"])).all()


@DATAFLOWS
def test_stalls_with_unlimited_bandwidth(command, array, dataflow):
    """SCALE-Sim #4. All but a thousandth of the time is the array's own cycles."""
    run = command.json("run", array(32, 32, dataflow), "gemm:256x256x256")
    assert run["latency_s"] == pytest.approx(run["matrix_cycles"] / 1e9, rel=1e-3)


def test_dram_traffic_that_ignores_sram_size(command, short_chip):
    """SCALE-Sim #27. Traffic falls as SRAM grows, down to one read of each input."""
    gemm = ("run", short_chip, "gemm:4096x4096x4096", "--set", "dram.bandwidth=200GB/s")
    traffic = [
        command.json(*gemm, "--set", f"tiles.sram={size}")["dram_traffic_bytes"] for size in ("16KiB", "128KiB", "8MiB")
    ]
    assert traffic[0] > traffic[1] > traffic[2] == 3 * 4096 * 4096 * 2


def test_nine_cycles_where_a_hand_counts_ten(command, array):
    """SCALE-Sim #125. The last operand enters in cycle 4 + 3, and crosses three more cells."""
    assert command.json("run", array(4, 4, "os"), "gemm:4x4x4")["matrix_cycles"] == 10


def test_bundled_files_that_crash_the_parser(command, write):
    """SCALE-Sim #49 and #106. Whatever ships opens, and so does a list with a spreadsheet's debris."""
    chips = [*shipped_chips(), *map(str, (files("explorer.tours") / "chips").iterdir())]
    assert all(load_chip(chip).tiles for chip in chips)
    assert all(load_model(preset).name for preset in presets())
    assert all(tour.steps for tour in shipped_tours().values())
    debris = "\ufeffMy net,,,,\r\nLayer, M, N, K,\r\n,,,,\r\nfc\u00a0, 2 ,3,4.0,,,\r\n\r\n \r\n"
    assert command.json("model", write("list.csv", debris))["matmul_flops"] == 2 * 2 * 3 * 4


@DATAFLOWS
def test_an_assertion_under_one_dataflow(array, dataflow):
    """SCALE-Sim #59. Each dataflow runs with any array and any matrix."""
    for rows, columns, shape in ((1, 1, "3x2x5"), (7, 3, "1x1x1"), (3, 16, "37x5x101"), (32, 32, "1x300x33")):
        assert check_run(simulate(Options(array(rows, columns, dataflow), f"gemm:{shape}"))).matrix_cycles > 0


def test_wrong_depthwise_outputs():
    """SCALE-Sim #38. Groups count in the MACs, in the outputs and in the shape that the array meets."""
    product = load_model("mobilenet-v2").layers(Sizes("forward", 1, 1))[1].operators[0]
    assert (product.form, product.groups) == ("Depthwise convolution", 32)
    assert (product.m, product.n, product.k) == (112**2, 1, 9)
    assert product.flops == 2 * 32 * 112**2 * 9
    assert product.outputs[0].elements == 32 * 112**2


def test_dimensions_dropped_under_impossible_constraints(write, short_chip):
    """Timeloop #187. With the least SRAM that a tile may have, the engine still does every MAC."""
    header = "Layer,IFMAP Height,IFMAP Width,Filter Height,Filter Width,Channels,Num Filter,Strides"
    layer = write("list.csv", f"{header}\nc,11,11,5,5,7,13,1")
    run = simulate(Options(short_chip, layer, settings=(*SMALL, "tiles.sram=256B")))
    assert check_run(run).matmul_flops == 2 * 7 * 7 * 5 * 5 * 7 * 13


@pytest.mark.parametrize(
    ("key", "falling"), [("tiles.sram", ("4MiB", "256KiB", "32KiB")), ("dram.bandwidth", ("1TB/s", "50GB/s", "5GB/s"))]
)
def test_less_memory_that_gives_fewer_cycles(short_chip, key, falling):
    """ZigZag #52. A run never gets faster as a resource shrinks."""
    fixed = (*SMALL, "dram.bandwidth=100GB/s", "matrix.array=32x32")
    times = [
        simulate(Options(short_chip, "gemm:768x640x512", settings=(*fixed, f"{key}={value}"))).latency_s
        for value in falling
    ]
    assert times[0] <= times[1] < times[2]


def test_activations_taken_for_weights(command, short_chip):
    """ZigZag #99. Attention has no weights, so their format changes nothing."""
    attention = ("attention:4x2x32", "--tokens", 64, "--fusion", "off")
    wide, narrow = (command.json("run", short_chip, *attention, "--weight-dtype", dtype) for dtype in ("bf16", "int4"))
    assert wide["memory"]["weight_bytes"] == 0
    assert (wide["dram_traffic_bytes"], wide["latency_s"]) == (narrow["dram_traffic_bytes"], narrow["latency_s"])


@pytest.mark.parametrize("kv_heads", [32, 8, 1])
def test_cache_reads_sized_by_query_heads(command, kv_heads):
    """LLM-Viewer #12. Fused or not, attention reads its cache by KV heads."""
    decode = ("run", "maia-100", f"attention:32x{kv_heads}x128", "--phase", "decode", "--batch", 4, "--tokens", 4096)
    fused, apart = (command.json(*decode, "--fusion", way) for way in ("on", "off"))
    least_bytes, score_bytes = 2 * 4 * (2 * kv_heads * 128 * 4096 + 2 * 32 * 128), 2 * 4 * 32 * 4096
    assert fused["dram_traffic_bytes"] == least_bytes
    assert least_bytes <= apart["dram_traffic_bytes"] <= least_bytes + 4 * score_bytes
    assert fused["matmul_flops"] == apart["matmul_flops"] == 4 * 4 * 32 * 4096 * 128


def test_a_roofline_passed_off_as_an_estimate(qtbot):
    """LLM-Viewer #4. The roof is called a bound, and the time that is given lies above it."""
    user = User(qtbot, Options("t4", "gemm:1x1024x1024"))
    user.state.look.show_panel("Roofline")
    assert "only a bound" in user.window.roofline.verdict.text()
    assert user.run.latency_s > 1.1 * 2 * 1024 * 1024 / user.run.chip.dram.bytes_per_s


def test_one_norm_a_layer_and_that_one_sharded(tiny_model):
    """llm-analysis #19. A block has two norms, and every chip holds both whole."""
    products, norms = 512 * (512 + 128 + 128 + 512) + 3 * 512 * 1536, 2 * 512
    for shards in (1, 2):
        block = load_model(tiny_model).layers(Sizes("prefill", 1, 8), shards)[1]
        assert block.weight_elements == products // shards + norms
    assert count_weights(load_model("llama-3.1-8b").layers(Sizes("prefill", 1, 8))) == 8_030_261_248


def test_every_expert_charged_to_every_chip(write, short_chip):
    """aiconfigurator #1390. With eight experts on eight chips, a chip holds one."""
    moe = TINY_MODEL | {"model_type": "mixtral", "num_local_experts": 8, "num_experts_per_tok": 2}
    given = {"batch": 8, "tokens": 8, "chips": 8, "tp": 1, "dp": 8, "settings": SMALL}
    alone, dealt = (simulate(Options(short_chip, write("moe.json", moe), ep=ep, **given)) for ep in (1, 8))
    expert_bytes = 2 * 3 * 3 * 512 * 1536
    assert alone.partition.footprint.weight_bytes - dealt.partition.footprint.weight_bytes == 7 * expert_bytes


def test_compute_time_that_ignores_the_number_of_chips(command):
    """ASTRA-sim #139. Four chips each do a quarter."""
    llama = ("run", "maia-100", "llama-3.1-8b", "--sharding", "usual")
    one, four = (command.json(*llama, "--chips", chips) for chips in (1, 4))
    assert four["plan"]["tp"] == 4
    assert four["matmul_flops"] == one["matmul_flops"]
    assert four["matrix_cycles"] == pytest.approx(one["matrix_cycles"] / 4, rel=0.05)
    reductions = sum(operator["name"].endswith("All-reduce") for operator in four["operators"])
    assert four["link_traffic_bytes"] == reductions * 6 * 2048 * 4096 * 2 == 65 * 6 * 2048 * 4096 * 2
    assert one["latency_s"] / 4 < four["latency_s"] < one["latency_s"] / 2


def test_sparse_and_dense_peaks_mixed():
    """PyTorch Lightning #21743 and PyTorch #182023. Datasheets headline 624 and 1,979 TFLOP/s, with sparsity."""
    for name, dtype, dense in (("a100", "bf16", 312e12), ("h100", "bf16", 989e12), ("h100", "fp8", 1979e12)):
        chip = load_chip(name)
        assert chip.peak_flops_per_s[dtype] == pytest.approx(dense, rel=0.01)
        macs_per_s = chip.matrix.macs_per_cycle[dtype] * chip.tiles.count * chip.clock_hz
        assert chip.peak_flops_per_s[dtype] == pytest.approx(2 * macs_per_s)
