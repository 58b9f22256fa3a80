"""Runs that several tests look at, each simulated once."""

import json
from functools import cache

from explorer.simulation.run import simulate

simulated = cache(simulate)


def write_once(tmp_path_factory, name, content):
    """At the same path for all tests, so that their options are equal."""
    path = tmp_path_factory.getbasetemp() / "shared" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content) if isinstance(content, dict) else content)
    return str(path)
