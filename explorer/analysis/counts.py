"""A model's counts, under the keys of `chip-explorer model --json`."""

from typing import Any

from explorer.plan.options import Options
from explorer.plan.run import sizes_of
from explorer.workload.models import count_model, load_model
from explorer.workload.phases import list_warnings


def describe_model(options: Options) -> dict[str, Any]:
    model = load_model(options.model, options.dims)
    sizes = sizes_of(model, options)
    return count_model(model, sizes) | {"warnings": list_warnings(model, sizes)}
