"""Seeded random networks that between them use every feature of the back end, and cores small enough to split them."""

import json

import numpy as np

import nmc
from nmc.ir.arrays import owners

SMALL_CORES = {"core.compartments": 48, "core.delay_slots": 384, "core.input_axons": 128}


def spikes(shape, rate=0.2, seed=0):
    return (np.random.default_rng(seed).random(shape) < rate).astype(np.uint8)


def layer(model, weight=None, size=8, inputs=12, seed=0, **more):
    """One population behind dense synapses."""
    builder = nmc.NetworkBuilder()
    weight = np.random.default_rng(seed).integers(-3, 8, (size, inputs)) / 16 if weight is None else weight
    source, target = builder.input("in", np.shape(weight)[1]), builder.add("out", len(weight), model)
    builder.dense(source, target, weight, **more)
    return builder.build(target)


def recurrent(seed):
    """What nengo-loihi's emulator can follow: one compartment a neuron, and no delays."""
    random, builder = np.random.default_rng(seed), nmc.NetworkBuilder()
    channels = int(random.choice([2, 8]))
    image = builder.input("image", (channels, 9, 9))
    floor = random.choice([0.0, -1.0, -np.inf])
    features = builder.add("features", (8, 5, 5), nmc.LIF(random.uniform(0.7, 1), floor=floor, bias=0.02))
    deeper = builder.add("deeper", (4, 3, 3), nmc.IF(test=">=", initial=0.3))
    model = nmc.CubaLIF(
        random.uniform(0, 0.8),
        random.choice([0.8, 0.9, 0.95], 40),
        random.uniform(0.8, 1.6, 40),
        refractory=random.integers(0, 5, 40),
        input_bias=random.normal(0, 0.03, 40),
    )
    pool = builder.add("pool", 40, model)
    builder.conv(image, features, random.normal(0.05, 0.2, (8, channels, 3, 3)), stride=2, padding=1)
    builder.conv(features, deeper, random.normal(0.02, 0.1, (4, 8, 3, 3)))
    builder.dense(deeper, pool, random.normal(0.03, 0.2, (40, 36)))
    builder.sparse(pool, pool, *random.integers(0, 40, (2, 200)), -random.random(200) / 3, delay=1)
    return builder.build(pool), spikes((1, 60, channels, 9, 9), seed=seed)


def varied(seed):
    """Skip paths, delays, two receptors, every reset, Poisson sources, grouped convolutions and a readout."""
    random, builder = np.random.default_rng(seed), nmc.NetworkBuilder()
    image, noise = builder.input("image", (4, 6, 6)), builder.add("noise", 10, nmc.Poisson(rate=0.3, seed=seed))
    reset = str(random.choice(["value", "subtract", "subtract-late"]))
    features = builder.add("features", (4, 6, 6), nmc.CubaLIF(random.choice([0, 0.5]), 0.9, reset=reset, bias=0.01))
    pool = builder.add("pool", 30, nmc.CubaLIF(0.3, 0.9, current2_decay=random.choice([0.3, 0.7])))
    readout = builder.add("readout", 3, nmc.Integrator(random.choice([0.9, 1.0])))
    groups = int(random.choice([1, 2, 4]))
    builder.conv(image, features, random.normal(0.1, 0.2, (4, 4 // groups, 3, 3)), padding=1, groups=groups)
    pre, post = random.integers(0, 144, 300), random.integers(0, 30, 300)
    builder.sparse(features, pool, pre, post, random.random(300) / 3, delay=random.integers(0, 9, 300))
    builder.dense(noise, pool, -random.random((30, 10)) / 40, receptor=1, delay=int(random.integers(0, 20)))
    builder.dense(pool, readout, random.normal(0.3, 1, (3, 30)))
    builder.sparse(image, readout, [0, 5, 5], [0, 1, 1], [0.5, -0.25, 1.0])
    return builder.build(readout), spikes((2, 40, 4, 6, 6), seed=seed)


def edit(path, change):
    """Let `change` alter the tables of one emitted file."""
    tables = json.loads(path.read_text())
    change(tables)
    path.write_text(json.dumps(tables))


def stdp(**changes):
    rule = {"pre_decay": 0.9, "post_decay": 0.85, "potentiation": 0.02, "depression": 0.025, "strongest": 0.25}
    return nmc.STDP(**rule | changes)


def learning(*rules, seed=0, size=12, model=None, delay=1):
    """One input of 30 neurons for each rule, and one with fixed synapses that keeps the cells firing."""
    random, builder = np.random.default_rng(seed), nmc.NetworkBuilder()
    cells = builder.add("cells", size, model or nmc.CubaLIF(0.5, 0.9, threshold=6.0))
    for number, rule in enumerate(rules):
        weight = rule.weakest + random.random((size, 30)) * (rule.strongest - rule.weakest)
        builder.dense(builder.input(f"in{number}", 30), cells, weight, delay=delay, plasticity=rule)
    builder.dense(builder.input("drive", 30), cells, random.random((size, 30)) / 3, delay=1)
    return builder.build(cells), spikes((2, 150, 30 * len(rules) + 30), rate=0.08, seed=seed)


def matrix(projection):
    """(targets, sources)"""
    sparse, weight = projection.to_sparse(), np.zeros(projection.sizes[::-1])
    np.add.at(weight, (sparse.post, owners(sparse.start)), sparse.weight)
    return weight
