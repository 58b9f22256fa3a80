# ruff: noqa
# TEMPORARY: moved
from explorer.wording.derivations.operator import *
from explorer.wording.derivations.tiling import *
from explorer.wording.derivations.terms import *
