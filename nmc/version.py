"""The release of nmc."""

__version__ = "0.2.0"
