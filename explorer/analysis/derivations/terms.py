# ruff: noqa
# TEMPORARY: moved
from explorer.wording.derivations.terms import *
from explorer.wording.derivations.terms import *
