"""From a PyTorch module and an example of its input to a network."""

from __future__ import annotations

import inspect
from dataclasses import replace
from typing import Any

import numpy as np

from nmc.errors import InputError, NmcError
from nmc.frontends.deep.assembly import Assembly
from nmc.frontends.deep.expressions import Neurons, needed_by
from nmc.ir.arrays import Array
from nmc.ir.network import Network
from nmc.ir.neurons import Input, Model

try:
    import torch
except ModuleNotFoundError:
    raise InputError("reading a PyTorch module needs PyTorch: pip install 'nmc[torch]'") from None

from nmc.frontends.torch.cell import Module
from nmc.frontends.torch.check import Check
from nmc.frontends.torch.outputs import Collector, chosen
from nmc.frontends.torch.tags import ANY, Frame, Tensor, to_numpy
from nmc.frontends.torch.tracer import Tracer

INPUT = "input"
CHECKED_STEPS = 12
"""How often a module that takes one step a call is called."""


def from_torch(
    module: Module, example: Any, *, time_axis: int | None = None, output: int | str = 0, decode: str | None = None
) -> Network:
    """Import a module of snnTorch, SpikingJelly, Norse, Sinabs or plain PyTorch, and check the import on `example`.

    `example` is one step's batch. With `time_axis` it is a whole sequence, of which `forward` runs all steps.
    A tuple holds the input and then the states that `forward` takes. `output` picks from a tuple or dict of results.
    `decode` says how you read a class from the steps, where `forward` leaves that to you; by default by their sum.
    """
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"from_torch takes a torch.nn.Module and then an example, not a {type(module).__name__}")
    given, *states = example if isinstance(example, tuple) else (example,)
    given = _as_input(module, given, time_axis)
    session = _Session(module, given, time_axis, output)
    with session.tracer.following(module):
        session.run(states)
        session.tracer.close()
    return session.network(decode)


def _as_input(module: Module, example: Any, time_axis: int | None) -> Tensor:
    """A tensor of the module's own type, as (samples, ...) or (steps, samples, ...)."""
    try:
        tensor = torch.as_tensor(example).detach()
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"the example must be a tensor or an array, not a {type(example).__name__}") from None
    axes = ("samples",) if time_axis is None else ("steps", "samples")
    if tensor.ndim <= len(axes) or not tensor.numel() or not tensor.isfinite().all():
        raise InputError(f"the example has shape {tuple(tensor.shape)}; it needs {', '.join(axes)} and finite values")
    if time_axis is not None:
        if not isinstance(time_axis, int) or not -tensor.ndim <= time_axis < tensor.ndim:
            raise InputError(f"time_axis is {time_axis!r}, but the example has {tensor.ndim} axes")
        if len(tensor := tensor.movedim(time_axis, 0)) < 2:
            raise InputError("an example of one step cannot show what depends on earlier ones; give at least 2")
    weight = next((each for each in module.parameters() if each.is_floating_point()), torch.zeros(0))
    return tensor.to(weight.device, weight.dtype)


class _Session:
    def __init__(self, module: Module, example: Tensor, time_axis: int | None, choice: int | str) -> None:
        self.module, self.example, self.time_axis, self.choice = module, example, time_axis, choice
        samples, *shape = example.shape if time_axis is None else example.shape[1:]
        self.input = Neurons(INPUT, tuple(shape), Input())
        self.tracer = Tracer(samples)
        self.collector = Collector(self.tracer)
        self.played: list[Array] = []
        """The input of each step, as (samples, size)."""
        self.notes: list[str] = []

    def run(self, states: list[Any]) -> None:
        if self.time_axis is not None:
            self._call(self.example, range(len(self.example)), states)
            return
        result = self._call(self.example[None], range(ANY, ANY + 1), states)
        if (steps := max((len(course.inputs) for course in self.tracer.courses), default=1)) > 1:
            self.played *= steps
            self.notes.append(f"the module repeats its input for {steps} steps; give the network inputs that do so")
            return
        is_stateless = not self.tracer.courses
        for step in range(1, 2 if is_stateless else CHECKED_STEPS):
            states = _carried(self.module, result, len(states))
            result = self._call(self.example.roll(step, 0)[None], range(step, step + 1), states)

    def _call(self, sequence: Tensor, steps: range, states: list[Any]) -> Any:
        tags = self.tracer.tags
        with self.tracer.paused():
            self.played += list(to_numpy(sequence).reshape(*sequence.shape[:2], -1))
            given = sequence[0] if self.time_axis is None else sequence.movedim(0, self.time_axis)
            given = given.clone(memory_format=torch.contiguous_format)
            frames = [Frame(self.input, step, sample) for step in steps for sample in range(self.tracer.samples)]
            by_step = given[None] if self.time_axis is None else given.movedim(self.time_axis, 0)
            tags.write(by_step, tags.make(frames, self.input.shape).reshape(by_step.shape))
        try:
            result = self.module(given, *states)
        except NmcError:
            raise
        except Exception as error:
            meaning = "one step's batch" if self.time_axis is None else f"a sequence along axis {self.time_axis}"
            raise InputError(
                f"the module fails on the example of shape {tuple(given.shape)}, given as {meaning} "
                f"({type(error).__name__}: {error})"
            ) from error
        with self.tracer.paused():
            for tensor in chosen(result, self.choice):
                self.collector.add(tensor, max(steps[-1], 0))
        return result

    def network(self, decode: str | None) -> Network:
        steps = len(self.played)
        output = self.collector.output(steps)
        assembly, needed = Assembly(output.expression), set(needed_by([output.expression]))
        courses = [course for course in self.tracer.courses if {course.neurons, course.voltage} & needed]
        for course in courses:
            if len(course.inputs) != steps:
                raise InputError(
                    f"{course.neurons.name!r} runs {len(course.inputs)} steps, but the input has {steps}; "
                    "check time_axis, and pass the state on from step to step"
                )
        if self.input not in needed:
            raise InputError("the module's output does not depend on its input through PyTorch's operations")
        lengths = {course.cell.dt for course in courses}
        network = assembly.network(lengths.pop() if len(lengths) == 1 else None)
        recorded = {assembly.names[self.input]: np.stack(self.played, axis=1)}
        recorded |= {assembly.names[each.neurons]: each.recorded() for each in courses if each.neurons in needed}
        check = Check(network, recorded, torch.finfo(self.example.dtype).eps)
        notes = check.layers()
        check.output(output)
        if not (decode := decode or output.decode) and _is_voltage(network[network.outputs[0]].model):
            notes.append(
                "the output is a voltage in each step, and a class is read from its sum; "
                'if you read its maximum or last step, give decode="max" or "last"'
            )
        return replace(network, notes=(*self.notes, *output.notes, *notes), decode=decode or "sum")


def _is_voltage(model: Model) -> bool:
    return not model.spiking and bool(np.any(model.parameters().get("membrane.decay", 0)))


def _carried(module: Module, result: Any, given: int) -> list[Any]:
    """The states for the next call: the last results, one for each state that `forward` takes."""
    further = list(inspect.signature(module.forward).parameters.values())[1:]
    taken = given or sum(parameter.default is None for parameter in further)
    return list(result[-taken:]) if taken and isinstance(result, tuple) and len(result) >= taken else []
