"""Wire chips into a system, with its switches, interface cards and hosts."""
