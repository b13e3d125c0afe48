"""Targets that other packages register."""

from importlib.metadata import EntryPoint

import nmc
from nmc.targets import registry


def test_a_plug_in_may_have_a_hyphen_in_its_name(monkeypatch):
    entry = EntryPoint("my-chip", "nmc.targets.mesh.target:MeshTarget", registry.ENTRY_POINTS)
    monkeypatch.setattr(registry, "_plug_ins", lambda: {entry.name: entry})
    assert isinstance(nmc.target("my-chip"), entry.load())
