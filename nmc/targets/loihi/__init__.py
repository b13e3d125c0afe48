"""Intel's Loihi 1."""
