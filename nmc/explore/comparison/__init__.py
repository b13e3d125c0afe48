"""Builds or targets side by side."""
