"""Notes on a run, for what would otherwise make its figures look wrong."""

from explorer.analysis.metrics.operators import mean_clock
from explorer.analysis.metrics.plans import StageTimes
from explorer.plan.parallel.hosts import hosted_share
from explorer.simulation.run import Run
from explorer.units.display import counted, format_bytes, format_share, format_si

_NOTABLY_SLOWED = 0.995  # of the full clock; any nearer, and the mean would round to 100 % of it


def running_requests(run: Run) -> int:
    sizes = run.partition.sizes
    return min((sizes.running or sizes.batch) * run.plan.dp * run.plan.micro_batches, run.sizes.batch)


def list_notes(run: Run, times: StageTimes) -> list[str]:
    notes = []
    pp = run.plan.pp
    mean_share = mean_clock(run)
    if mean_share < _NOTABLY_SLOWED:
        cap = format_si(run.chip.power_cap_w, "W")
        clock = format_si(run.chip.clock_hz * mean_share, "Hz")
        full = format_si(run.chip.clock_hz, "Hz")
        notes.append(f"The {cap} cap holds the clock to a mean of {clock}, of {full}. --set power_cap=… moves it.")
    if run.plan.chunks > 1:
        notes.append(f"A prompt passes through the pipeline in {run.plan.chunks:,} chunks, which follow each other.")
    if pp > 1:
        flying = f"{run.plan.micro_batches:,} micro-batches are" if run.plan.micro_batches > 1 else "One batch is"
        idle = format_share(times.bubble_s / run.latency_s)
        notes.append(f"{flying} in flight, and the mean of the {pp} pipeline stages is idle for {idle} of the time.")
    if times.host_wait_s:
        waiting = format_share(times.host_wait_s / run.latency_s)
        hosts = counted(run.system.hosts, "host")
        notes.append(f"The chips wait {waiting} of the time for data from {hosts}. --set host.count=… adds more.")
    if run.chip.has_cards and run.machine.dram:
        notes.append(f"SRAM is too small, so tensors stream from the memory of {run.system.cards:,} interface cards.")
    if run.partition.hosted_bytes:
        hosted = format_bytes(run.partition.hosted_bytes)
        share = format_share(hosted_share(run.partition, run.formats))
        notes.append(f"{hosted} of each chip's tables lie in the host, and {share} of the lookups cross its link.")
    if run.partition.sizes.running:
        notes.append(f"The caches of {running_requests(run):,} requests fit at once; the others wait.")
    if tables := run.partition.tables:
        notes.append(
            f"With an assumed skew of {tables.skew:g}, SRAM serves {format_share(run.hit_rate)} of the lookups."
        )
    return notes
