"""Follows a module as it runs. Operations come from PyTorch's dispatcher, and a neuron module counts as one."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from nmc.errors import InputError
from nmc.frontends.deep.expressions import Affine, Expression, Shape, Unsupported, delayed
from nmc.frontends.torch import from_norse, from_sinabs, from_snntorch, from_spikingjelly
from nmc.frontends.torch.cell import Cell, Drive, Module
from nmc.frontends.torch.decisions import Decisions
from nmc.frontends.torch.neurons import Course
from nmc.frontends.torch.operations import RULES, Call, alternative
from nmc.frontends.torch.tags import ANY, MEAN, Frame, Tags, Tensor, Untraceable, steady, to_numpy

FRAMEWORKS: tuple[ModuleType, ...] = (from_snntorch, from_spikingjelly, from_norse, from_sinabs)
_LIBRARIES = ("torch", "snntorch", "spikingjelly", "norse", "sinabs", "nmc", "contextlib")


class Tracer(TorchDispatchMode):
    def __init__(self, samples: int) -> None:
        super().__init__()
        self.tags, self.samples = Tags(), samples
        self.courses: list[Course] = []
        self.decisions = Decisions(self.tags)
        self._by_voltage: dict[Expression, Course] = {}
        self._cells: dict[Module, Cell] = {}
        self._modules: list[tuple[str, Module]] = [("", None)]
        self._paused = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or PyTorch imports its compiler, which takes seconds, only to turn it off."""
        return False

    @contextmanager
    def following(self, root: Module) -> Iterator[None]:
        """The module runs for inference and from a fresh state, and is left as it was found."""
        modules = list(root.named_modules())
        if any(isinstance(module, torch.jit.ScriptModule) for _, module in modules):
            raise InputError("TorchScript hides a module's neurons; pass the module as it was before torch.jit")
        saved = [{k: v.copy() if isinstance(v, dict | list) else v for k, v in vars(m).items()} for _, m in modules]
        try:
            root.eval()
            for path, module in modules:
                framework = next((each for each in FRAMEWORKS if each.is_neuron(module)), None)
                for each in FRAMEWORKS:
                    each.clear(module)
                vars(module)["forward"] = self._watched(path, module, framework)
            with torch.no_grad(), self:
                yield
        finally:
            for (_, module), attributes in zip(modules, saved, strict=True):
                vars(module).clear()
                vars(module).update(attributes)

    @contextmanager
    def paused(self) -> Iterator[None]:
        was_paused, self._paused = self._paused, True
        try:
            yield
        finally:
            self._paused = was_paused

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = operation(*args, **kwargs)
        if not self._paused and (operands := list(filter(self.tags.is_traced, tree_leaves((args, kwargs))))):
            self._follow(operation, _by_name(operation, args, kwargs), operands, result)
        return result

    def _follow(self, operation: Any, arguments: dict[str, Any], operands: list[Tensor], result: Any) -> None:
        name = operation.overloadpacket.__name__.removesuffix("_")
        results = [each for each in tree_leaves(result) if isinstance(each, torch.Tensor)]
        if not results and result is not None:
            raise InputError(
                f"nmc cannot import this model: {self._place()} reads a signal as a number; {alternative(name)}"
            )
        only_views = all(map(self.tags.is_traced, results)) and not operation._schema.is_mutable
        if only_views or torch.Tag.inplace_view in operation.tags or name.endswith("_like") or name.startswith("new_"):
            return
        try:
            if name not in RULES:
                raise Untraceable(f"uses {name.lstrip('_')}, which nmc does not import; {alternative(name)}")
            tags = RULES[name](Call(self.tags, self._name(name), operation, arguments, results[0]))
        except Untraceable as fault:
            unsupported = self._unsupported(fault, operands)
            self._spoil(results, unsupported)
            self.decisions.follow(name, arguments, results, unsupported)
        else:
            self.tags.write(results[0], tags)
            if len(results) > 1:
                reason = f"{self._place()} uses the indices or statistics of {name}; use its values only"
                self._spoil(results[1:], Unsupported(name, (1,), reason))

    def _unsupported(self, fault: Untraceable, operands: list[Tensor]) -> Unsupported:
        inputs = tuple(each for operand in operands for each in self.tags.expressions(self.tags.of(operand)))
        is_first = fault.args and not any(isinstance(each, Unsupported) for each in inputs)
        return Unsupported("", (1,), f"{self._place()} {fault}" if is_first else None, inputs)

    def _spoil(self, tensors: list[Tensor], unsupported: Unsupported) -> None:
        for tensor in tensors:
            if tensor.numel():
                self.tags.spoil(tensor, unsupported)

    def _name(self, operation: str) -> str:
        path, module = self._modules[-1]
        return (
            path if path and not module._modules else f"{path}.{operation.lstrip('_').partition('2d')[0]}".lstrip(".")
        )

    def _place(self) -> str:
        """The module that is running, and the line of the user's that led here."""
        path, module = self._modules[-1]
        place = f"{path!r} ({type(module).__name__})" if path else type(module).__name__
        frame = inspect.currentframe()
        while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
            frame = frame.f_back
        is_inside = frame and _is_within_forward(frame)
        return f"{place}, at {Path(frame.f_code.co_filename).name}:{frame.f_lineno}," if frame and is_inside else place

    def _watched(self, path: str, module: Module, framework: ModuleType | None) -> Any:
        forward = module.forward

        @wraps(forward)
        def watched(*args: Any, **kwargs: Any) -> Any:
            self._modules.append((path, module))
            try:
                if self._paused:
                    return forward(*args, **kwargs)
                if framework:
                    with self.paused():
                        return self._run_neurons(framework, forward, args, kwargs)
                if isinstance(module, torch.nn.LPPool2d) and module.norm_type == 1:
                    return _sum_pool(module, *args, **kwargs)
                return forward(*args, **kwargs)
            finally:
                self._modules.pop()

        return watched

    def _run_neurons(self, framework: ModuleType, forward: Any, args: Any, kwargs: Any) -> Any:
        module, given = self._modules[-1][1], (*args, *kwargs.values())[0]
        try:
            cell = self._cells[module] = self._cells.get(module) or framework.read(module)
        except Untraceable as fault:
            result = forward(*args, **kwargs)
            before = self.tags.expressions(self.tags.of(given)) if self.tags.is_traced(given) else ()
            self._spoil(_tensors(result), Unsupported("", (1,), f"{self._place()} {fault}", before))
            return result
        course = self._course_of(start := cell.voltage_before(*args, **kwargs))
        if not self.tags.is_traced(start) and not cell.is_at_rest(start):
            raise InputError(
                f"nmc cannot import this model: {self._place()} starts from a voltage that is not its resting one; "
                "start it from rest, and pass its state on from step to step"
            )
        result = forward(*args, **kwargs)
        output, *states = _tensors(result)
        reason = f"{self._place()} has a state besides its voltage that is used as a signal; use its output"
        self._spoil(states, Unsupported("", (1,), reason))
        inputs, outputs = _by_step(cell, given), _by_step(cell, output)
        try:
            course = course or self._begin(cell, tuple(inputs.shape[2:]), tuple(outputs.shape[2:]))
        except Untraceable as fault:
            raise InputError(f"nmc cannot import this model: {self._place()} {fault}") from None
        steps = range(len(course.inputs), len(course.inputs) + len(inputs))
        course.inputs += [self._input(each, step) for step, each in zip(steps, inputs, strict=True)]
        course.outputs += list(to_numpy(outputs).reshape(*outputs.shape[:2], -1).copy())
        for voltage in _tensors(cell.voltage_after(result)):
            self._tag(voltage, course.voltage, steps if voltage.ndim == outputs.ndim else steps[-1:], outputs.shape[1])
        self._tag(outputs, course.output, steps, outputs.shape[1])
        return result

    def _course_of(self, voltage: Any) -> Course | None:
        """A state that came from an earlier call makes this one a further step of the same neurons."""
        if not self.tags.is_traced(voltage) or not voltage.numel():
            return None
        return self._by_voltage.get(self.tags.frame(self.tags.of(voltage).flat[0]).expression)

    def _begin(self, cell: Cell, input_shape: Shape, shape: Shape) -> Course:
        path, module = self._modules[-1]
        course = Course.begin(path or type(module).__name__, cell, input_shape, shape)
        self.courses.append(course)
        self._by_voltage[course.voltage] = self._by_voltage[course.output] = course
        return course

    def _tag(self, tensor: Tensor, expression: Expression, steps: range, samples: int) -> None:
        frames = [Frame(expression, step, sample) for step in steps for sample in range(samples)]
        self.tags.write(tensor, self.tags.make(frames, expression.shape).reshape(tensor.shape))

    def _input(self, tensor: Tensor, step: int) -> Expression:
        shape = tuple(tensor.shape[1:])
        if not self.tags.is_traced(tensor):
            return Affine("constant", shape, (), to_numpy(tensor[0]).ravel().copy())
        try:
            frames = self.tags.read(self.tags.of(tensor), shape)
            if len(frames) != self.samples or any(f.sample not in (row, ANY) for row, f in enumerate(frames)):
                raise Untraceable(
                    f"does not get the example's {self.samples} samples on its batch axis; check time_axis"
                )
            if frames[0].step == MEAN or frames[0].step > step:
                raise Untraceable(
                    "takes its input from a later step, or starts afresh in each one; "
                    "check time_axis, and pass its state on from step to step"
                )
        except Untraceable as fault:
            return self._unsupported(fault, [tensor])
        return delayed(frames[0].expression, 0 if frames[0].step == ANY else step - frames[0].step)

    def close(self) -> None:
        """Give all neurons their input, which may include their own spikes. The module must still be followed."""
        for course in self.courses:
            given = steady(course.inputs, f"the input of {course.neurons.name!r}")
            course.close(self._through_cell(course, drive, given) if (drive := course.cell.drive) else given)

    def _through_cell(self, course: Course, drive: Drive, given: Expression) -> Expression:
        weights = (each for cell, known in self._cells.items() if known is course.cell for each in cell.parameters())
        like = next(weights, torch.zeros(0))

        def probe(expression: Expression, shape: Shape) -> Tensor:
            tensor = like.new_zeros((1, *shape))
            with self.paused():
                self.tags.write(tensor, self.tags.make([Frame(expression, 0, 0)], shape))
            return tensor

        def expression_of(tensor: Tensor) -> Expression:
            with self.paused():
                tags = self.tags.of(tensor)
                first = self.tags.frame(tags.flat[0]).expression
                return first if isinstance(first, Unsupported) else self.tags.read(tags, tensor.shape[1:])[0].expression

        def delay(tensor: Tensor) -> Tensor:
            return probe(delayed(expression_of(tensor), 1), tuple(tensor.shape[1:]))

        operands = probe(given, course.input_shape), probe(course.output, course.neurons.shape)
        return expression_of(drive(*operands, delay))


def _is_within_forward(frame: FrameType | None) -> bool:
    while frame and frame.f_globals is not globals():
        frame = frame.f_back
    return frame is not None


def _by_name(operation: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    declared = operation._schema.arguments
    defaults = {each.name: each.default_value for each in declared if each.has_default_value()}
    return defaults | {each.name: value for each, value in zip(declared, args, strict=False)} | kwargs


def _tensors(value: Any) -> list[Tensor]:
    """All that it holds, through any depth of tuples and lists."""
    if isinstance(value, tuple | list):
        return [tensor for each in value for tensor in _tensors(each)]
    return [value] if isinstance(value, torch.Tensor) else []


def _by_step(cell: Cell, tensor: Tensor) -> Tensor:
    """A view as (steps, samples, ...)."""
    return tensor[None] if cell.time_axis is None else cell.unfold(tensor).movedim(cell.time_axis, 0)


def _sum_pool(module: Module, input: Tensor) -> Tensor:
    """PyTorch computes this through a power, a sign and a magnitude, which cancel."""
    window = math.prod(np.broadcast_to(module.kernel_size, 2).tolist())
    return torch.nn.functional.avg_pool2d(input, module.kernel_size, module.stride, 0, module.ceil_mode) * window
