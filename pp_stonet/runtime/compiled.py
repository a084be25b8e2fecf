"""How every function of ours is compiled, and the threads that run compiled code on a CPU."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import jax

from pp_stonet.runtime.code_keys import key_of
from pp_stonet.runtime.kept_code import Code, kept
from pp_stonet.runtime.stored_code import file_for

# On a CPU, LLVM's higher levels unroll the many small loops of a network. The longer code runs
# a fifth slower. Wide vectors, where the processor has them, gain about a tenth.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 1,
    "xla_cpu_prefer_vector_width": 512,
}
_BRIEF_OPTIONS: dict[str, Any] = {"xla_cpu_parallel_codegen_split_count": 1}
if jax.__version__.startswith("0.10."):  # XLA refuses an option that it does not know
    _BRIEF_OPTIONS["xla_cpu_use_fusion_emitters"] = False
    # Only products go to YNNPACK. Its sums are ten times slower where the last axis has length 1,
    # as it has in every average over a single row's latents or groups.
    _CPU_OPTIONS["xla_cpu_experimental_ynn_fusion_type"] = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
_first_process: list[int] = []


class _Carrying(NamedTuple):
    numbers: Any
    argument: Any


def with_numbers_apart(static: int, args: Sequence[Any]) -> tuple[Any, ...]:
    """The arguments, with a static program's `numbers` moved into the first one that is traced.

    Programs that differ in nothing else then share their compiled code.
    """
    for own in args[:static]:
        if (numbers := getattr(getattr(own, "program", own), "numbers", None)) is not None:
            rest = _Carrying(numbers, args[static]), *args[static + 1 :]
            return *(_attached(x, None) for x in args[:static]), *rest
    return tuple(args)


def _attached(static: Any, numbers: Any) -> Any:
    if hasattr(static, "program"):
        return replace(static, program=static.program.with_numbers(numbers))
    return static.with_numbers(numbers) if hasattr(static, "with_numbers") else static


class Compiled:
    """`jax.jit` of `fn`, whose first `static` arguments are hashable. It cannot be nested.

    Code that runs only for a `brief` time is compiled in a third of the time, and without vectors.
    Making one starts no JAX backend, which would forbid `jax.distributed.initialize`.
    """

    def __init__(
        self, fn: Callable[..., Any], static: int, brief: bool = False, **placement: Any
    ) -> None:
        self.plain, self._static, self._brief, self._placement = fn, static, brief, placement

    def __call__(self, *args: Any) -> Any:
        if jax.config.values["jax_disable_jit"]:
            return self.plain(*args)
        args = with_numbers_apart(self._static, args)
        return self.code(*args).executable()(*args[self._static :])

    def code(self, *args: Any, brief: bool = False) -> Code:
        """The function for these arguments, whose numbers are already apart."""
        require_own_process()
        brief = brief or self._brief
        static, traced = args[: self._static], args[self._static :]
        key = key_of((self.plain, brief, accelerated(), *static), traced)

        def make() -> Code:
            file = file_for(key.parts) if key.portable else None
            return Code(lambda: self.jitted(*static, brief=brief).lower(*traced), file)

        return kept(key.parts, make)

    def jitted(self, *static: Any, brief: bool = False) -> Any:
        """A new function each time, since JAX keeps code for as long as its function lives."""

        def precise(*args: Any) -> Any:
            own = static
            if args and isinstance(first := args[0], _Carrying):
                own = tuple(_attached(x, first.numbers) for x in static)
                args = first.argument, *args[1:]
            # A GPU would round the factors of a product to 10 bits, above small noise levels.
            with jax.default_matmul_precision("highest"):
                return self.plain(*own, *args)

        precise.__name__ = getattr(self.plain, "__name__", "precise")
        options = _CPU_OPTIONS | (_BRIEF_OPTIONS if brief else {})
        on_cpu = jax.default_backend() == "cpu"
        return jax.jit(precise, compiler_options=options if on_cpu else {}, **self._placement)


def require_own_process() -> None:
    """Raise in a process that was forked after JAX's threads began, where it would hang."""
    if not _first_process:
        _first_process.append(os.getpid())
    if _first_process[0] != os.getpid():
        raise RuntimeError(
            "This process was forked from one that had used a fit, and JAX cannot run in it. Start "
            "workers with multiprocessing.get_context('spawn'), or with joblib."
        )


def compiled(static: int, brief: bool = False) -> Callable[[Callable[..., Any]], Compiled]:
    return lambda fn: Compiled(fn, static, brief)


def accelerated() -> bool:
    """Whether to work in few, large operations. The setting lets a CPU rehearse a GPU's route."""
    return jax.default_backend() != "cpu" or os.environ.get("PP_STONET_BATCHED") == "1"


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def together(*jobs: Callable[[], Any]) -> list[Any]:
    """The results of some functions. Where that is safe, one compiles while another runs."""
    if jax.process_count() > 1 or not threads_share_code():
        return [job() for job in jobs]
    with ThreadPoolExecutor(cores()) as pool:
        return [own.result() for own in [pool.submit(job) for job in jobs]]


def threads_share_code() -> bool:
    """Whether another thread has this one's JAX settings, and so would trace nothing again.

    A block such as `with jax.enable_x64():` sets them for its own thread alone.
    """
    own = dict(jax.config.values)
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(lambda: dict(jax.config.values)).result()
    return own == other and not own["jax_disable_jit"]
