"""Who forecasts: features, adapters for river models and functions, and the default pool."""

from experts.batch import Refitted
from experts.specs import grid, load

__all__ = ["Refitted", "grid", "load"]
