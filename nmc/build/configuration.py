"""`config/`: a target's own files, beside the description of the chip and the map of its neurons."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from pathlib import Path

from nmc.build.folder import settle
from nmc.errors import InputError
from nmc.ir import store
from nmc.ir.findings import Findings
from nmc.ir.machine import Layout, Machine
from nmc.ir.network import Network
from nmc.passes.program import Program
from nmc.sim.host import Host
from nmc.targets import registry
from nmc.targets.base import Target

CONFIG = "config"
HOST = "host.npz"
VERSION = 1


@dataclass(frozen=True, eq=False)
class Configuration:
    """What a build's files say, read without any of the compiler's state."""

    folder: Path
    chip: Target
    layout: Layout
    machine: Machine
    host: Host | None = None

    def physical(self, draw: int) -> Network:
        return self.chip.physical(self.folder, self.machine, draw)


def write(build: Path, chip: Target, program: Program, host: Host | None = None, decode: str = "sum") -> Findings:
    folder = build / CONFIG
    folder.mkdir()
    emitted = chip.emit(program, folder)
    skeleton = replace(store.skeleton(program.network), decode=decode)
    layout = Layout(skeleton, replace(program.placement, trees=None), emitted.slot)
    store.save(folder / "layout.npz", layout)
    save_host(folder, host)
    description = {"version": VERSION, "target": registry.describe_for_loading(chip)}
    (folder / "target.json").write_text(json.dumps(description, indent=1), encoding="utf-8")
    return emitted.findings


def read_target(build: Path) -> Target:
    settle(build)
    path = build / CONFIG / "target.json"
    if not path.exists():
        raise InputError(f"{build} holds no configuration; `nmc compile` writes one, and `nmc map` does not")
    with store.reading(path):
        description = json.loads(path.read_bytes())
        store.check_version(description["version"], VERSION)
        return registry.for_loading(description["target"])


def read(build: Path, chip: Target | None = None) -> Configuration:
    """`chip` stands in for `target.json`."""
    chip, folder = chip or read_target(build), build / CONFIG
    layout = store.load(folder / "layout.npz", Layout)
    return Configuration(folder, chip, layout, chip.load(folder, layout), load_host(folder))


def save_host(folder: Path, host: Host | None) -> None:
    if host is not None:
        store.save(folder / HOST, (host.network, host.before, host.after))


def load_host(folder: Path) -> Host | None:
    if not (path := folder / HOST).exists():
        return None
    parts = store.load(path, tuple)
    with store.reading(path):
        return Host(*parts)
