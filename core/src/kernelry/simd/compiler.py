"""Compiles a kernel to an object file that runs without Numba and without Python."""

import pkgutil
from typing import Any

from llvmlite import binding as llvm
from llvmlite import ir
from numba import types
from numba.core import cgutils, compiler
from numba.core.codegen import CodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from kernelry.runtime.target import Target
from kernelry.simd.emitter import TARGET, TYPES, setting
from kernelry.simd.staging import ArgumentsType, KernelFunction
from kernelry.solvers import Kernel

_WORD = TYPES["int64"]


class _Listings(CodeLibrary):
    """Collects Numba's output. Its own libraries would optimise and assemble it for this machine,
    which takes as long again and rules out other targets."""

    def __init__(self, codegen: Any) -> None:
        super().__init__(codegen, "kernel")
        self.modules: list[ir.Module] = []
        self.helpers: list[CodeLibrary] = []

    def add_ir_module(self, ir_module: ir.Module) -> None:
        self.modules.append(ir_module)

    def add_linking_library(self, library: CodeLibrary) -> None:
        self.helpers.append(library)

    def finalize(self) -> None:
        self._finalized = True

    def get_function(self, name: str) -> ir.Function:
        return next(module.globals[name] for module in self.modules if name in module.globals)

    def get_llvm_str(self) -> str:
        return "\n".join(map(str, self.modules))

    def get_asm_str(self) -> str:
        raise NotImplementedError("the target is not known here")


def _lower(function: KernelFunction, first: types.Type) -> list[str]:
    """The LLVM listings of the kernel, with its `entry`, and of the Numba functions it calls."""
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_rewrites = True
    flags.error_model = "numpy"
    flags.nrt = False  # So a kernel that allocates arrays is refused: their allocator is Numba's.
    context = cpu_target.target_context
    library = _Listings(context.codegen())
    kinds = first, types.int64, types.int64
    result = compiler.compile_extra(
        cpu_target.typing_context, context, function, kinds, None, flags, {}, library
    )

    body = library.get_function(result.fndesc.mangled_name)
    body.attributes.add("alwaysinline")
    entry = ir.Function(body.module, ir.FunctionType(_WORD, [_WORD] * 3), "entry")
    builder, words = ir.IRBuilder(entry.append_basic_block()), list(entry.args)
    if isinstance(first, ArgumentsType):
        words[0] = builder.inttoptr(words[0], context.get_value_type(first))
    returns = result.signature.return_type
    _, value = context.call_conv.call_function(builder, body, returns, kinds, words)
    builder.ret(value if value.type == _WORD else _WORD(0))
    helpers = [helper.get_llvm_str() for helper in dict.fromkeys(library.helpers)]
    return [*map(str, library.modules), *helpers]


def optimised_module(kernel: Kernel, signature: Any, target: Target) -> llvm.ModuleRef:
    machine, target = target.machine(), target.computing_in(kernel.dtype)
    with global_compiler_lock, setting(TARGET, target):
        function = pkgutil.resolve_name(kernel.factory)(target, **dict(kernel.options))
        listings = _lower(function, types.int64 if signature is None else ArgumentsType(signature))
    module, *others = parts = [llvm.parse_assembly(cgutils.normalize_ir_text(t)) for t in listings]
    for part in parts:
        part.triple, part.data_layout = target.triple, str(machine.target_data)
        for symbol in (*part.functions, *part.global_variables):
            if (
                part is not module
                and not symbol.is_declaration
                and symbol.linkage.name == "external"
            ):
                symbol.linkage = "linkonce_odr"  # Two helpers may each bring a third.
    for other in others:
        module.link_in(other)
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != "entry":
            symbol.linkage = "internal"
    module.verify()

    options = llvm.create_pipeline_tuning_options(speed_level=2)
    # Kernels say where vectors and unrolling pay. Guessing at more only costs time and registers.
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_unrolling = options.loop_interleaving = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return module


def compile_kernel(kernel: Kernel, signature: Any, target: Target) -> bytes:
    """An object file whose only export is `int64 entry(int64, int64, int64)`."""
    return target.machine().emit_object(optimised_module(kernel, signature, target))
