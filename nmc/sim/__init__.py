"""The network simulator, the cycle-level mesh and verification."""

from nmc.sim import floating, integer, pairs, poisson  # noqa: F401 (they register their dynamics and rules)
