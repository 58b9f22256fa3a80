"""Write the `accuracy` of shipped chips again, after a change to their figures, the tables or the simulation.

    .venv/bin/python benchmarks/record_accuracy.py [TABLE.csv ...]

It runs the check rows of the shipped tables, and of any others that are named, such as those of `outside_tables.py`.
"""

import sys
from pathlib import Path

from explorer.accuracy.chip_writer import write_accuracy
from explorer.accuracy.record import record_accuracy
from explorer.accuracy.table import SHIPPED, read_table
from explorer.accuracy.validation import validate
from explorer.hardware.spec.loading import load_chip


def main(others: list[Path]) -> None:
    rows = [row for path in [*sorted(SHIPPED.glob("*.csv")), *others] for row in read_table(path)]
    predictions = validate([row for row in rows if row.split == "check"]).predictions
    for name in sorted({prediction.measurement.options.chip for prediction in predictions}):
        chip = load_chip(name)
        found = record_accuracy(
            [prediction for prediction in predictions if prediction.measurement.options.chip == name]
        )
        checked = {entry.work for entry in found}
        kept = [entry for entry in chip.accuracy if entry.work not in checked]
        write_accuracy(chip.files[-1], found, kept)
        for entry in found:
            print(f"{name:10} {entry.work:22} {entry.rows:4} rows {entry.error:7.1%}")


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
