"""How loops are compiled and run.

They are serial and release the interpreter lock, and threads spread them over the cores.
Numba's own parallel mode is avoided: once it has run, forked workers that call it abort.
"""

from __future__ import annotations

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

from qiskit_magic_bounds.common.budget import chunks
from qiskit_magic_bounds.errors import MagicBoundsError

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Chunk = TypeVar("_Chunk")
_Result = TypeVar("_Result")

# The bytes of a machine that does not tell.
_USUAL_MEMORY = 8 * 2**30


def jit(function: _Function, **options: Any) -> _Function:
    """Compile ``function`` on first use. Import modules that hold such loops lazily."""
    import numba

    try:
        loop: Any = numba.njit(function, nogil=True, cache=True, **options)
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return cast(_Function, numba.njit(function, nogil=True, **options))
    if loop is not function:  # NUMBA_DISABLE_JIT leaves it as it is
        loop.compile = partial(_load_or_rebuild, loop, loop.compile)
    return cast(_Function, loop)


def _load_or_rebuild(loop: Any, load: Callable[[Any], Any], signature: Any) -> Any:
    """Compile a loop anew if its files in the cache cannot be read."""
    from numba.core.errors import NumbaError

    try:
        return load(signature)
    except NumbaError:
        raise
    except Exception:  # damaged files are pickles, and so can raise anything
        folder = Path(loop.stats.cache_path)
    try:
        for file in folder.glob(f"*.{loop.__name__}-*.nb[ic]"):
            file.unlink(missing_ok=True)
        return load(signature)
    except OSError as error:
        raise MagicBoundsError(
            f"The cache of compiled loops in {folder} is damaged and cannot be rebuilt ({error}). "
            "Delete its .nbi and .nbc files, or set NUMBA_CACHE_DIR to a writable folder."
        ) from None


@cache
def cores() -> int:
    """Count the cores that this process may use, within the limits that its environment sets."""
    import joblib  # it knows of affinity masks and of containers' quotas, but is slow to import

    count = joblib.cpu_count()
    for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        limit = os.environ.get(name, "").partition(",")[0].strip()  # OpenMP's may be a list
        if limit.isdecimal() and int(limit) > 0:
            count = min(count, int(limit))
    return count


@cache
def memory() -> float:
    """Count the floats that a simulation may hold: half of the memory that this process may use."""
    limits = []
    with suppress(AttributeError, ValueError, OSError):  # Windows has no sysconf
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for name in ("memory.max", "memory/memory.limit_in_bytes"):  # a container's limit
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits, default=_USUAL_MEMORY) / 2 / 8


def even_shares(count: int, work: float, most: float) -> Iterable[slice]:
    """Cut ``count`` items into as many slices for each core, of about ``most`` work at most."""
    calls = cores() * math.ceil(work / (cores() * most))
    return chunks(count, math.ceil(count / calls))


def on_all_cores(work: Callable[[_Chunk], _Result], parts: Iterable[_Chunk]) -> Iterator[_Result]:
    """Yield ``work(part)`` for each part, in order. Keep parts short: Ctrl-C waits for one.

    The calling thread takes parts too, so it never depends on a pool that is busy or shut down.
    """
    parts = list(parts)
    waiting: deque[tuple[Future[_Result], _Chunk]] = deque([(Future(), p) for p in parts[1:]])
    results = deque([result for result, _ in waiting])

    def run_next() -> bool:
        try:
            result, part = waiting.popleft()
        except IndexError:
            return False
        try:
            result.set_result(work(part))
        except Exception as error:
            result.set_exception(error)
        return True

    def run_all() -> None:
        while run_next():
            pass

    try:
        if results:
            # Python refuses once the main thread has ended, or if it can start no more threads.
            with suppress(RuntimeError):
                for _ in range(min(cores() - 1, len(results))):
                    _pool().submit(run_all)
        yield from map(work, parts[:1])
        while results:
            if results[0].done() or not run_next():
                yield results.popleft().result()
    finally:
        waiting.clear()


@cache
def _pool() -> ThreadPoolExecutor:
    """Keep the threads, since starting them takes longer than a small circuit does."""
    return ThreadPoolExecutor(cores() - 1)


if hasattr(os, "register_at_fork"):  # a child has none of the threads, and may get other cores
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=cores.cache_clear)
