"""From expressions to a network: linear layers fold into projections, and the others become populations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nmc.errors import InputError, bulleted
from nmc.frontends.deep.expressions import Affine, Expression, Largest, Neurons, Rectified, Term, Unsupported, needed_by
from nmc.frontends.files import shared_or_each
from nmc.frontends.linear import Gain, Linear, Scattered, compose, fold, to_scipy
from nmc.frontends.paths import CONSTANT, Path, projections, to_dense
from nmc.ir.arrays import Array
from nmc.ir.network import Network, Population
from nmc.ir.neurons import IF, LIF, MAX_RECEPTORS, Integrator, Maximum, Model, Neuron
from nmc.ir.projections import Conv, Projection, Sparse
from nmc.ir.vocabulary import BINARY

OUTPUT = "output"
_FREE_SYNAPSES = 2_000_000
"""Few chips hold a stateless population, so two layers always fold into one projection of this size."""
_MOST_GROWTH = 4
"""Beyond that, they fold only if that multiplies their synapses by no more than this."""
_MOST_PATHS = 64


def refuse_unsupported(outputs: Sequence[Expression]) -> None:
    found = (each.reason for each in needed_by(outputs) if isinstance(each, Unsupported) and each.reason)
    if reasons := list(dict.fromkeys(found)):
        raise InputError(f"nmc cannot import this model:{bulleted(reasons)}")


class Assembly:
    def __init__(self, output: Expression) -> None:
        refuse_unsupported([output])
        self.names: dict[Expression, str] = {}
        """Of the expressions that have a population."""
        self._populations: dict[str, Population] = {}
        self._projections: list[Projection] = []
        self._paths: dict[Expression, list[Path]] = {}
        self._output = output

    def network(self, dt: float | None = None) -> Network:
        needed = needed_by([self._output])
        for expression in needed:
            if isinstance(expression, Neurons):
                self._add(expression, expression.model)
        for expression in needed:
            if isinstance(expression, Neurons):
                for receptor, drive in enumerate(expression.drives):
                    self._connect(self.names[expression], self.paths(drive), receptor)
        output = self._population_of(self._output, OUTPUT)
        populations = [self._populations[self.names[each]] for each in needed if each in self.names]
        if any(projection.source == CONSTANT for projection in self._projections):
            populations.append(Population(CONSTANT, (1,), LIF(0.0, bias=2.0)))
        return Network(tuple(populations), tuple(self._projections), (output,), dt)

    def paths(self, expression: Expression) -> list[Path]:
        if expression in self.names:
            return [Path(self.names[expression], Gain.identity(expression.size))]
        match expression:
            case Affine() if expression in self._paths:
                return self._paths[expression]
            case Affine():
                self._paths[expression] = self._summed(expression)
                if len(self._paths[expression]) > _MOST_PATHS:
                    self._population_of(expression)
            case Rectified():
                self._feed(expression, Integrator(decay=0.0, floor=0.0), self.paths(expression.operand))
            case Largest():
                self._pool(expression)
            case _:
                raise InputError(f"{expression.name!r} has no value that nmc can compute")
        return self.paths(expression)

    def _summed(self, expression: Affine) -> list[Path]:
        paths = [path for term in expression.terms for path in self._through(term)]
        if expression.bias is not None:
            paths.append(Path(CONSTANT, expression.bias[:, None]))
        constants: dict[int, Array] = {}
        for path in paths:
            if path.source == CONSTANT:
                delay = 0 if expression.biased_from_start else path.delay
                constants[delay] = constants.get(delay, 0) + to_dense(path.linear).astype(np.float64)
        biases = [Path(CONSTANT, bias, delay) for delay, bias in constants.items() if bias.any()]
        return [path for path in paths if path.source != CONSTANT] + biases

    def _through(self, term: Term) -> list[Path]:
        paths = []
        for path in self.paths(term.operand):
            linear = _product(term.linear, path.linear, at_any_size=path.source == CONSTANT)
            if linear is None:
                return [Path(self._population_of(term.operand), term.linear, term.delay)]
            paths.append(Path(path.source, linear, path.delay + term.delay))
        return paths

    def _population_of(self, expression: Expression, name: str | None = None) -> str:
        """One that puts out this expression. It is stateless if it has to be added."""
        match self.paths(expression):
            case [Path(source, Gain(is_identity=True), 0)]:
                return source
            case paths:
                return self._feed(expression, Integrator(decay=0.0), paths, name)

    def _pool(self, pooled: Largest) -> None:
        match self.paths(pooled.operand):
            case [Path(source, Gain(is_identity=True), delay)] if self._is_binary(source):
                self._feed(pooled, IF(threshold=0.5), [Path(source, pooled.windows, delay)])
            case _:
                self._pool_values(pooled)

    def _pool_values(self, pooled: Largest) -> None:
        source, matrix = self._population_of(pooled.operand), to_scipy(pooled.windows)
        sizes = np.diff(matrix.indptr)
        if sizes.max() > MAX_RECEPTORS:
            raise InputError(
                f"{pooled.name!r} takes the maximum of {sizes.max():,} values, but the limit is {MAX_RECEPTORS}; "
                "pool in two stages"
            )
        target, outputs = self._add(pooled, Maximum(ways=int(sizes.max()))), np.arange(pooled.size)
        for way in range(sizes.max()):
            # A window that the border cuts short repeats its last input.
            inputs = matrix.indices[matrix.indptr[:-1] + np.minimum(way, sizes - 1)]
            ends = {"source": source, "target": target, "receptor": way}
            self._projections.append(Sparse.from_edges(matrix.shape[::-1], inputs, outputs, **ends))

    def _is_binary(self, name: str) -> bool:
        return self._populations[name].model.signal == BINARY

    def _add(self, expression: Expression, model: Model, name: str | None = None) -> str:
        wanted = name = name or expression.name
        copies = 1
        while name in self._populations:
            copies += 1
            name = f"{wanted}#{copies}"
        self.names[expression] = name
        self._populations[name] = Population(name, expression.shape or (1,), model)
        return name

    def _feed(self, expression: Expression, model: Model, paths: list[Path], name: str | None = None) -> str:
        name = self._add(expression, model, name)
        self._connect(name, paths, 0)
        return name

    def _connect(self, name: str, paths: list[Path], receptor: int) -> None:
        population, links = self._populations[name], []
        for path in paths:
            if path.source == CONSTANT and not path.delay and isinstance(population.model, Neuron):
                bias = {f"synapses.{receptor}.bias": shared_or_each(path.linear)}
                self._populations[name] = replace(population, model=population.model.with_parameters(bias))
            else:
                links.append(path)
        # A copy, so that further training leaves the network as it is, and in the order that the simulator reads.
        self._projections += [
            replace(p, weight=p.weight.copy("F"), receptor=receptor) for p in projections(name, links)
        ]


def _synapses(linear: Linear) -> int:
    match linear:
        case Conv():
            return linear.synapses
        case Scattered():
            return int(linear.matrix.nnz)
    return int(linear.size)


def _inputs(linear: Linear) -> int:
    match linear:
        case Conv():
            return linear.sizes[0]
        case Gain():
            return linear.size
    return int((linear.matrix if isinstance(linear, Scattered) else linear).shape[1])


def _product(outer: Linear, inner: Linear, at_any_size: bool) -> Linear | None:
    """None if the two are better kept apart."""
    if at_any_size:
        return compose(outer, inner)
    if isinstance(outer, np.ndarray) and isinstance(inner, Scattered):
        return np.asarray(outer @ inner.matrix)
    if (folded := fold(outer, inner)) is not None:
        allowed = max(_FREE_SYNAPSES, _MOST_GROWTH * (_synapses(outer) + _synapses(inner)))
        return folded if _synapses(folded) <= allowed else None
    expands = isinstance(outer, Conv) or isinstance(inner, Conv)
    entries = _synapses(outer) * _synapses(inner) / _inputs(outer)
    return None if expands and entries > _FREE_SYNAPSES else compose(outer, inner)
