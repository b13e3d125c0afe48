"""Write DYNAP-SE's CAM and SRAM words."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nmc.ir import store
from nmc.ir.arrays import Array, offsets, owners
from nmc.ir.mapping import Mapping
from nmc.ir.network import Network
from nmc.targets.dynapse import files
from nmc.targets.dynapse.files import CAM_WORDS, CHIPS, CORES, SLOTS, SRAM_WORDS
from nmc.targets.dynapse.passes import Tags


def cam_word(tag: Any, neuron: Any, index: Any, kind: Any) -> Array:
    """`neuron` is core × 256 + slot, and `tag` likewise with the virtual core."""
    fields = {"type": kind, "tag_slot": tag % SLOTS, "tag_core": tag // SLOTS, "index": index}
    return _packed(
        files.CAM, files.CAM_MARK, fields | {"core": neuron // SLOTS, "high": neuron >> 4 & 15, "low": neuron & 15}
    )


def sram_word(neuron: Any, index: Any, virtual_core: Any, east: Any, north: Any, mask: Any) -> Array:
    route = {"west": east < 0, "dx": abs(east), "south": north < 0, "dy": abs(north), "mask": mask}
    fields = {"tag_core": virtual_core, "core": neuron // SLOTS, "slot": neuron % SLOTS, "index": index}
    return _packed(files.SRAM, files.SRAM_MARK, fields | route)


def _packed(layout: dict[str, tuple[int, int]], mark: int, fields: dict[str, Any]) -> Array:
    return np.asarray(
        mark + sum(np.asarray(fields[name], np.int64) << lowest for name, (lowest, _) in layout.items()), np.uint32
    )


def emit(network: Network, mapping: Mapping, tags: Tags, folder: Path) -> None:
    on_chip, sources = np.flatnonzero(mapping.core >= 0), np.flatnonzero(mapping.core < 0)
    chip, core = files.chip_and_core(mapping.topology, mapping.core.clip(min=0))
    address = core * SLOTS + tags.slot.clip(min=0)
    cam = _cam(network, tags, chip, address)[on_chip]
    sram, has_word = _sram(tags, chip, address)
    arrays: dict[str, Any] = {
        "cam": cam.ravel(),
        "cam_chip": np.repeat(chip[on_chip], CAM_WORDS),
        "sram": sram[on_chip][has_word[on_chip]],
        "sram_chip": np.repeat(chip[on_chip], has_word[on_chip].sum(axis=1)),
        **_inputs(tags, sources),
        "delayed": np.array(
            [(network.position(p.source), network.position(p.target)) for p in network.projections if p.delay_range[1]],
            int,
        ),
    }
    np.savez_compressed(folder / files.WORDS, version=files.VERSION, **arrays)
    store.save(folder / files.NEURONS, replace(store.bare(network), projections=()))


def _inputs(tags: Tags, sources: Array) -> dict[str, Array]:
    """An event for each source, chip and tag, with the mask of the cores that hear it."""
    source, chip, core = np.nonzero(tags.tag[sources])
    neuron = sources[source]
    events, event = np.unique([neuron, chip, tags.tag[neuron, chip, core]], axis=1, return_inverse=True)
    mask = np.bincount(event.ravel(), 1 << core).astype(np.int64)
    return {"input_neuron": events[0], "input_chip": events[1], "input_tag": events[2], "input_mask": mask}


def _cam(network: Network, tags: Tags, chip: Array, address: Array) -> Array:
    """(neurons, 64). Words that are left over are emptied."""
    parts = [np.zeros((3, 0), np.int64)]
    for projection in (each.to_sparse() for each in network.projections):
        pre = network.span(projection.source).start + owners(projection.start)
        post = network.span(projection.target).start + projection.post
        kind = files.EXCITATORY * (projection.weight > 0) + files.FAST * (projection.receptor == 0)
        tag = tags.tag[pre, chip[post], address[post] // SLOTS]
        parts.append(np.repeat([post, tag, kind], np.abs(projection.weight).astype(int), axis=1))
    entries = np.concatenate(parts, axis=1)
    post, tag, kind = entries[:, np.argsort(entries[0], kind="stable")]
    index = np.arange(len(post)) - offsets(np.bincount(post, minlength=network.neurons))[post]
    words = cam_word(0, address[:, None], np.arange(CAM_WORDS), 0)
    words[post, index] = cam_word(tag, address[post], index, kind)
    return words


def _sram(tags: Tags, chip: Array, address: Array) -> tuple[Array, Array]:
    """(neurons, 4), and which to write. Word 0 usually feeds the monitor, so it is taken last."""
    masks, virtual_cores = (tags.tag > 0) @ (1 << np.arange(CORES)), tags.tag.max(axis=2) // SLOTS
    to_chip = np.roll(np.argsort(masks == 0, axis=1, kind="stable"), 1, axis=1)
    mask, virtual_core = (np.take_along_axis(table, to_chip, axis=1) for table in (masks, virtual_cores))
    east, north = to_chip % 2 - chip[:, None] % 2, chip[:, None] // 2 - to_chip // 2
    used = mask > 0
    words = sram_word(address[:, None], np.arange(SRAM_WORDS), virtual_core, east * used, north * used, mask)
    return words, used | (np.arange(CHIPS) > 0)
