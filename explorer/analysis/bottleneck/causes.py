"""What time goes on. Each cause has one lever, and falls under one of the bounds that an operator can have."""

from explorer.hardware.machine import Unit

UNITS = {
    "matrix": (Unit.MATRIX,),
    "vector": (Unit.VECTOR, Unit.LAYOUT, Unit.REDUCE),
    "sram": (Unit.SRAM,),
    "noc": (Unit.NOC,),
    "dram": (Unit.DRAM,),
    "link": (Unit.LINK_OUT, Unit.LINK_IN),
    "host": (Unit.HOST,),
}
DELAYS = ("launch", "server", "commands", "transit", "reads", "link_latency")
_BOUNDS = dict.fromkeys(DELAYS, "latency") | {"loading": "matrix", "host_wait": "host"}


def link_cause(level_name: str) -> str:
    """The rate of each level of links is a cause of its own."""
    return f"link.{level_name}"


def level_of(cause: str) -> str:
    """The name of a cause's level of links, if it has one."""
    return cause.partition(".")[2]


def bound_of(cause: str) -> str:
    """One of UNITS, or latency."""
    return _BOUNDS.get(cause, cause.partition(".")[0])
