"""numba's compiler, less the work that buys a kernel nothing.

Left to itself, numba optimises each subkernel and generates its machine code, then does both again for every caller up
to the kernel, though only that last copy ever runs.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from numba.core import config
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags

_ENVIRONMENT_PREFIX = "_ZN08NumbaEnv"
_ROOMY_STACK_WORDS = 1 << 16


class _Kernel(JITCodeLibrary):  # type: ignore[misc]
    """A kernel with all that it calls, optimised as one."""

    def _optimize_functions(self, module: Any) -> None:
        """Only take records apart and drop their unused fields, which leaves a fraction of the code to optimise."""
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_aggressive_dce_pass()
        passes.add_simplify_cfg_pass()
        passes.add_instruction_combine_pass()
        passes.run(module, self._builder())

    def _optimize_final_module(self) -> None:
        """Reference counts that cancel are removed after inlining, as they would hinder all that follows."""
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_simplify_cfg_pass()
        passes.add_refprune_pass()
        passes.run(self._final_module, self._builder())
        builder = self._builder()
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)

    def _builder(self) -> Any:
        tuning = llvm.create_pipeline_tuning_options(int(config.OPT))
        tuning.loop_vectorization = config.LOOP_VECTORIZE
        tuning.slp_vectorization = config.SLP_VECTORIZE
        # Most loops here are short, and vector loops are interleaved anyway. Unrolling doubles the time to compile.
        tuning.loop_unrolling = False
        return llvm.create_pass_builder(self._codegen._tm, tuning)


class _Subkernel(_Kernel):
    """Code that is only ever linked into other code."""

    def _optimize_final_module(self) -> None:
        """The kernel that takes this code in optimises it."""

    def _finalize_final_module(self) -> None:
        """Set the code aside for its callers. Only the variable in which numba puts its environment is loaded."""
        self._finalized = True
        variables = [variable.name for variable in self._get_module_for_linking().global_variables]
        lines = [f'@"{name}" = common global ptr null' for name in variables if name.startswith(_ENVIRONMENT_PREFIX)]
        self._final_module = llvm.parse_assembly("\n".join(lines))
        super()._finalize_final_module()


class _Flags(Flags):  # type: ignore[misc]
    """numba compares flags whenever it types an operator, and its own way of doing so reads every option twice."""

    __hash__ = Flags.__hash__

    def values(self) -> dict[str, Any]:
        given: dict[str, Any] = self._values
        return _DEFAULT_FLAGS | given


_DEFAULT_FLAGS: dict[str, Any] = Flags().values()


def _on_roomy_stack(work: Callable[[Any], Any], argument: Any) -> Any:
    """CPython keeps frames in blocks of 16 kB, and maps and unmaps a block for each call that crosses an end.

    numba's deep recursion does that 100,000 times in a first run. A huge frame makes it take one large block instead.
    """
    return work(argument)


_on_roomy_stack.__code__ = _on_roomy_stack.__code__.replace(co_stacksize=_ROOMY_STACK_WORDS)


class _Compiler(Compiler):  # type: ignore[misc]
    library: type[_Kernel]

    def __init__(self, typing: Any, target: Any, library: Any, args: Any, result: Any, flags: Any, local: Any) -> None:
        super().__init__(typing, target, library, args, result, _Flags(flags), local)

    def define_pipelines(self) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        return super().define_pipelines()


class KernelCompiler(_Compiler):
    library = _Kernel

    def compile_extra(self, function: Any) -> Any:
        return _on_roomy_stack(super().compile_extra, function)


class SubkernelCompiler(_Compiler):
    library = _Subkernel
