"""The one owner of a partition's learned state. Nothing outside this package touches the arrays in model/bank.py."""

from streamfit.engine.models.owner import Models
from streamfit.engine.models.slots import REFUSED, SHARED
from streamfit.model.bank import FALLBACK

__all__ = ["FALLBACK", "REFUSED", "SHARED", "Models"]
