"""Machine code from LLVM's text. A small function takes milliseconds to compile, and is kept for later runs."""

import inspect
from collections.abc import Callable, Hashable
from functools import cache
from pathlib import Path
from typing import TypeVar

from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from rl_zoo.engine.cache import CacheFile, digest

Description = TypeVar("Description", bound=Hashable)
_addresses: dict[Hashable, int] = {}


@cache
def _compiler_and_linker() -> tuple[binding.TargetMachine, binding.ExecutionEngine]:
    triple, processor, features = cpu_target.target_context.codegen().magic_tuple()
    target = binding.Target.from_triple(triple)
    compiler, for_linker = (target.create_target_machine(processor, features, opt=2, jit=True) for _ in range(2))
    return compiler, binding.create_mcjit_compiler(binding.parse_assembly(""), for_linker)


@cache
def _version_of(writer: Callable[..., str]) -> str:
    return digest([path.read_bytes() for path in sorted(Path(inspect.getfile(writer)).parent.glob("*.py"))])


def link(description: Description, text_of: Callable[[Description, str], str]) -> int:
    """The address of the function that `text_of` writes for a description and a name."""
    if description not in _addresses:
        with global_compiler_lock:
            name = f"{text_of.__name__}_{digest((_version_of(text_of), description))}"
            (compiler, linker), file = _compiler_and_linker(), CacheFile(f"{name}.gz", Path(__file__).parent)
            if (code := file.read()) is None:
                module = binding.parse_assembly(text_of(description, name))
                module.triple, module.data_layout = compiler.triple, str(compiler.target_data)
                file.write(code := compiler.emit_object(module))
            linker.add_object_file(binding.ObjectFileRef.from_data(code))
            linker.finalize_object()
            _addresses[description] = linker.get_function_address(name)
    return _addresses[description]
