# ruff: noqa
# TEMPORARY: moved
from explorer.wording.derivations.run import *
from explorer.wording.derivations.findings import *
from explorer.wording.derivations.terms import *
