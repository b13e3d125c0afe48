"""Read each core's header and neurons, and check them against the limits of its program."""

from __future__ import annotations

import math
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from nmc.errors import InputError
from nmc.ir.arrays import Array, grouped, one_or_each, owners
from nmc.ir.machine import Layout
from nmc.ir.network import Population
from nmc.ir.neurons import Input, Model, Poisson
from nmc.ir.store import reading
from nmc.targets.spinnaker import files, version1
from nmc.targets.spinnaker.neurons import (
    ADDITIVE,
    BINARIES,
    MULTIPLICATIVE,
    RATE_ONE,
    DelayStage,
    StockNeuron,
    StockPoisson,
    StockSTDP,
    Struct,
    poisson_rate,
    trace_table,
)
from nmc.targets.spinnaker.settings import (
    COLOUR_BITS,
    DELAY_HEAP_BYTES,
    MAX_STAGES,
    RING_BITS,
    CoreSettings,
    index_bits,
)

_POISSON: dict[int, Struct] = {1: ("rate", "start", "stop"), 2: ("fraction", "hertz", 0, "start", 0, "duration")}
_STRUCTS: dict[int, dict[str, list[Struct]]] = {
    1: {files.INPUT: [], files.POISSON: [_POISSON[1]], files.DELAY: []}
    | {kind: [words] for kind, words in version1.WORDS.items()},
    2: {files.INPUT: [], files.POISSON: [_POISSON[2]], files.DELAY: []}
    | {name: binary.structs for name, binary in BINARIES.items()},
}
"""For each version of the format and each kind of core, in order: the words that follow the header."""
_HEADER_WORDS = {1: 8, 2: len(files.Header._fields)}
_UNSIGNED = (*version1.UNSIGNED, "fraction", "rate", "start", "stop", "duration")
HEAP_BLOCK_BYTES = 8


@dataclass(frozen=True, eq=False)
class LoadedCore:
    number: int
    place: tuple[int, int, int]
    neurons: Array
    """The network's number for the neuron in each slot."""
    header: files.Header
    body: Array
    rules: tuple[StockSTDP, ...] = ()
    """If it learns, that of each type of synapse."""

    @property
    def kind(self) -> str:
        return list(_STRUCTS[self.header.version])[self.header.kind]

    @property
    def has_rows(self) -> bool:
        return self.kind not in (files.INPUT, files.POISSON, files.DELAY)

    @property
    def structs(self) -> list[Struct]:
        return _STRUCTS[self.header.version][self.kind]

    @property
    def extension(self) -> files.Extension:
        return files.Extension._make(self.body.tolist())

    @property
    def traces(self) -> int:
        return sum(len(trace_table(tau)) for rule in self.rules[:1] for tau in (rule.tau_plus, rule.tau_minus))

    def keys(self) -> Array:
        """-1 if it sends nothing."""
        keys = self.header.key + (np.arange(len(self.neurons)) << COLOUR_BITS)
        return np.full_like(keys, -1) if self.header.key == files.NO_KEY else keys

    def columns(self) -> list[tuple[str | int, Array]]:
        """Each word of its structs, with that word's value in each slot."""
        parts = np.split(self.body, np.cumsum([len(struct) * len(self.neurons) for struct in self.structs]))
        return [
            (word, (column if word in _UNSIGNED else column.astype(np.int32)).astype(np.int64))
            for struct, part in zip(self.structs, parts, strict=False)
            for word, column in zip(struct, part.reshape(-1, len(struct)).T, strict=True)
        ]


def read_words(path: Path) -> Array:
    with reading(path):
        if path.stat().st_size % files.WORDS.itemsize:
            raise InputError("it does not hold a whole number of words")
        return np.fromfile(path, files.WORDS)


def read_cores(folder: Path, layout: Layout) -> list[LoadedCore]:
    cores = []
    for number, members in grouped(layout.mapping.core).items():
        neurons = members[np.argsort(layout.slot[members])]
        place = files.place_of(layout.mapping.topology, number)
        words = read_words(path := files.core_file(folder, place, files.NEURONS))
        with reading(path):
            if (version := int(words[0])) not in _STRUCTS:
                raise InputError(f"its format version is {version}, and this nmc reads versions 1 to {files.VERSION}")
            header, body = np.split(words, [_HEADER_WORDS[version]])
            cores.append(LoadedCore(number, place, neurons, files.Header(*header.tolist()), body))
            _check_readable(cores[-1], layout.slot[neurons])
        if (path := files.core_file(folder, place, files.PLASTICITY)).exists():
            cores[-1] = replace(cores[-1], rules=_read_rules(path, cores[-1]))
    return cores


def _read_rules(path: Path, core: LoadedCore) -> tuple[StockSTDP, ...]:
    words = read_words(path)
    with reading(path):
        first, region, by_type = np.split(words, [files.LEARNING.itemsize // 4, -2 * len(files.BOUNDS_AND_RATES)])
        multiplicative, taus = first.view(files.LEARNING)[0]
        dependence = (ADDITIVE, MULTIPLICATIVE)[multiplicative]
        if dependence not in BINARIES[core.kind].rules or not taus.all():
            raise InputError(f"{core.kind} has no build with such a rule")
        halves = [half for table in map(trace_table, taus.tolist()) for half in (len(table), 0, *table)]
        if region.view("<u2").tolist() != [1, 0, *halves]:
            raise InputError("its tables are not those of its time constants")
        shared: dict[str, Any] = {"dependence": dependence, "tau_plus": int(taus[0]), "tau_minus": int(taus[1])}
        shifts = core.header.exc_shift, core.header.inh_shift
        return tuple(
            StockSTDP(inhibits=bool(side), shift=shifts[side], **shared, **named)
            for side, values in enumerate(by_type.reshape(2, -1).tolist())
            for named in [dict(zip(files.BOUNDS_AND_RATES, values, strict=True))]
        )


def _check_readable(core: LoadedCore, slots: Array) -> None:
    header = core.header
    if header.neurons != len(slots) or not np.array_equal(slots, np.arange(len(slots))):
        raise InputError(f"it holds {header.neurons} neurons, but the layout fills other slots")
    words = len(files.Extension._fields) if core.kind == files.DELAY else len(slots) * sum(map(len, core.structs))
    if len(core.body) != words:
        raise InputError(f"{words} words should follow its header, not {len(core.body)}")
    if max(header.exc_shift, header.inh_shift, header.neuron_bits + header.delay_bits) > 15 or header.readout > 1:
        raise InputError("its header holds a shift or a width that no synaptic word can have")
    if core.kind == files.DELAY and not all(0 < word < 1 << 13 for word in core.body[1:]):
        raise InputError("its delay stages have no neurons or no length, or far too much of either")


def core_faults(core: LoadedCore, table_bytes: int, settings: CoreSettings) -> list[str]:
    header, broken = core.header, []
    if header.key != files.NO_KEY and header.key % (1 << index_bits(header.neurons) + COLOUR_BITS):
        broken.append(f"has the key {header.key:#010x}, whose low bits leave no room for a slot and a colour")
    if any(np.any(column != word) for word, column in core.columns() if isinstance(word, int)):
        broken.append("has another time step than 1 ms, or a state that does not start at 0")
    if core.kind == files.DELAY:
        broken += _delay_faults(core)
    elif header.neurons > (limit := settings.poisson_sources if core.kind == files.POISSON else settings.neurons):
        broken.append(f"holds {header.neurons} neurons, but the limit is {limit}")
    if core.has_rows:
        if header.neuron_bits + 1 + header.delay_bits > RING_BITS or header.neurons > 1 << header.neuron_bits:
            broken.append(f"has a ring buffer that misses some of its neurons or needs more than {RING_BITS} bits")
    elif any(header[4:]):
        broken.append("has no ring buffer, but gives widths or shifts for one")
    if core.kind in BINARIES:
        program = StockNeuron(binary=core.kind, readout=bool(header.readout), traces=core.traces)
        ring = 2 << header.neuron_bits + 1 + header.delay_bits
        used = settings.reserved_bytes + program.memory_bytes(header.neurons) + ring + table_bytes + HEAP_BLOCK_BYTES
        if used > settings.memory_bytes:
            broken.append(
                f"needs {used - settings.memory_bytes:,} bytes more than its {settings.memory_bytes:,} of memory"
            )
    return [f"core {core.place} {what}" for what in broken]


def _delay_faults(core: LoadedCore) -> list[str]:
    source_key, sources, steps = core.extension
    stages, left_over = divmod(core.header.neurons, sources)
    counters = (1 << (stages * steps).bit_length()) * (4 + HEAP_BLOCK_BYTES + 4 * math.ceil(sources / 4))
    wrong = {
        f"needs a whole number of delay stages, and at most {MAX_STAGES}": stages > MAX_STAGES or left_over,
        "serves a block of keys that no mask can pick out": source_key % (1 << index_bits(sources) + COLOUR_BITS),
        f"needs {counters:,} bytes for its counters, but has {DELAY_HEAP_BYTES:,}": (
            counters > DELAY_HEAP_BYTES and core.header.version > 1
        ),
    }
    return [what for what, found in wrong.items() if found]


def decode_populations(layout: Layout, cores: list[LoadedCore]) -> tuple[Population, ...]:
    skeleton = layout.skeleton
    population_of = owners(skeleton.start)
    homes: list[list[tuple[LoadedCore, Array]]] = [[] for _ in skeleton.populations]
    for core in cores:
        for position in np.unique(population_of[core.neurons]):
            homes[position].append((core, population_of[core.neurons] == position))
    return tuple(replace(p, model=_model(p, held)) for p, held in zip(skeleton.populations, homes, strict=True))


def _model(population: Population, held: list[tuple[LoadedCore, Array]]) -> Model:
    """`held` has each of the population's cores, with a mask of its slots there."""
    known, (first, _) = population.model, held[0]
    programs = {(core.kind, core.header.readout, *map(astuple, core.rules)) for core, _ in held}
    sources = isinstance(known, Input), isinstance(known, Poisson)
    if len(programs) > 1 or sources != (first.kind == files.INPUT, first.kind == files.POISSON):
        raise InputError(f"the cores of population {population.name!r} do not all run its kind of neuron")
    if first.kind in (files.INPUT, files.DELAY):
        return DelayStage() if first.kind == files.DELAY else known
    order = np.argsort(np.concatenate([core.neurons[mine] for core, mine in held]))
    parts: dict[str, list[Array]] = {}
    for core, mine in held:
        shifts = [(name, np.full(len(mine), getattr(core.header, name))) for name in ("exc_shift", "inh_shift")]
        for word, column in core.columns() + shifts:
            if isinstance(word, str):
                parts.setdefault(word, []).append(column[mine])
    words: dict[str, Any] = {word: one_or_each(np.concatenate(columns)[order]) for word, columns in parts.items()}
    if isinstance(known, Poisson):
        return _poisson(known, words)
    if first.header.version == 1:
        return version1.DerivedNeuron(kind=first.kind, **words)
    return StockNeuron(binary=first.kind, readout=bool(first.header.readout), traces=first.traces, **words)


def _poisson(known: Poisson, words: dict[str, Any]) -> Poisson:
    """Where the words are those of the layout's rate, that rate stays, so as to draw the original network's spikes."""
    if not isinstance(known, StockPoisson):
        written = np.rint(known.rate * RATE_ONE), np.ceil(known.start), np.minimum(np.ceil(known.stop), files.FOREVER)
        if all(np.all(words[name] == value) for name, value in zip(("rate", "start", "stop"), written, strict=True)):
            return known
        stop = np.where(words["stop"] == files.FOREVER, np.inf, words["stop"])
        return replace(known, rate=words["rate"] / RATE_ONE, start=words["start"], stop=stop)
    hertz = (words["hertz"] * RATE_ONE + (words["fraction"] >> 16)) % (1 << 32)
    stop = np.where(words["duration"] == files.FOREVER, np.inf, words["start"] + words["duration"])
    rate = np.where(hertz == known.hertz, known.rate, poisson_rate(hertz))
    return replace(known, hertz=hertz, rate=rate, start=words["start"], stop=stop)
