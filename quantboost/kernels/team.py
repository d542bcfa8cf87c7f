"""Threads that share the work of one kernel call.

A tree takes a dozen short parallel stages, too short to hand over through Python one by one. So
every thread of a team runs the same kernel, and each stage in it is a loop:

    for task in tasks(seat, n_tasks):
        ...

Tasks go to whoever asks first, and nobody leaves a stage before all of its tasks are done. A thread
that starts late, or that the system holds up between tasks, is never waited for. Two rules keep
this right: `n_tasks` and the path through the kernel may depend only on values that do not change
once written, and results may not depend on which thread ran a task.
"""

import contextlib
import functools
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Self, TypeVar

import joblib
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model

from quantboost.kernels.compiled import inline

T = TypeVar("T")
R = TypeVar("R")

# Waking a thread costs about as much as this many simple operations.
_WORK_PER_THREAD = 80_000
_SPINS_BEFORE_YIELD = 2_000
_LINE = 16  # counters two cache lines apart do not disturb each other
_DONE = 0
_NEXT_TASK, _STAGE_START, _HOLDING, _UNREPORTED = 0, 8, 9, 10


class Seat(NamedTuple):
    """A thread's place in a team."""

    board: np.ndarray  # the tasks done, then each thread's counters
    number: int


def _cell(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [args[1]])


@intrinsic
def _read(_: Any, board: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_cell(context, builder, signature, args), "acquire", 8)

    return types.int64(board, types.intp), generate


@intrinsic
def _exchange(_: Any, board: Any, index: Any, expected: Any, new: Any) -> Any:
    """Write `new` if the counter still holds `expected`, and say whether it did."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cell = _cell(context, builder, signature, args)
        return builder.extract_value(builder.cmpxchg(cell, args[2], args[3], "seq_cst"), 1)

    return types.boolean(board, types.intp, types.int64, types.int64), generate


@intrinsic
def _yield_core(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
        kind = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [])

    return types.void(), generate


def _next_task(seat: Seat, n_tasks: int) -> int:
    """Finish this thread's task and claim another, or wait for the stage to end and return -1.

    Tasks are numbered on from stage to stage. Each thread has a share of a stage, which it does
    first because those rows are in its cache; then it helps with the others' shares.
    """
    board, size = seat.board, len(seat.board) // _LINE - 1
    own = (1 + seat.number) * _LINE
    start = board[own + _STAGE_START]
    board[own + _UNREPORTED] += board[own + _HOLDING]
    for offset in range(size):
        share = (seat.number + offset) % size
        first = start + count_blocks(share * n_tasks, size)
        stop = start + count_blocks((share + 1) * n_tasks, size)
        counter = (1 + share) * _LINE + _NEXT_TASK
        seen = _read(board, counter)
        while max(seen, first) < stop:
            if _exchange(board, counter, seen, max(seen, first) + 1):
                board[own + _HOLDING] = 1
                return max(seen, first) - start
            seen = _read(board, counter)
    while board[own + _UNREPORTED]:
        done = _read(board, _DONE)
        if _exchange(board, _DONE, done, done + board[own + _UNREPORTED]):
            board[own + _UNREPORTED] = 0
    board[own + _HOLDING], stage_end = 0, start + n_tasks
    spins = 0
    while _read(board, _DONE) < stage_end:
        spins += 1
        if spins > _SPINS_BEFORE_YIELD:
            _yield_core()
    board[own + _STAGE_START] = stage_end
    return -1


class _Stage(types.SimpleIteratorType):
    """numba's type for what `tasks` returns: a seat and a number of tasks."""

    def __init__(self, seat: Any) -> None:
        self.seat = seat
        super().__init__(f"Stage({seat})", types.intp)


@register_model(_Stage)
class _StageModel(models.StructModel):
    def __init__(self, manager: Any, stage: _Stage) -> None:
        super().__init__(manager, stage, [("seat", stage.seat), ("n_tasks", types.intp)])


@intrinsic
def tasks(_: Any, seat: Any, n_tasks: Any) -> Any:
    """Iterate over the tasks of one stage that fall to this thread. Never break out of it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.make_anonymous_struct(builder, args)

    return _Stage(seat)(seat, types.intp), generate


@lower_builtin("iternext", _Stage)
@iternext_impl(RefType.UNTRACKED)
def _iterate(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    call = types.intp(signature.args[0].seat, types.intp)
    task = context.compile_internal(
        builder, _next_task, call, cgutils.unpack_tuple(builder, args[0], 2)
    )
    result.yield_(task)
    result.set_valid(builder.icmp_signed(">=", task, task.type(0)))


@inline
def count_blocks(size: int, block: int) -> int:
    return (size + block - 1) // block


@inline
def block_bounds(task: int, block: int, size: int) -> tuple[int, int]:
    return min(task * block, size), min((task + 1) * block, size)


_cores = functools.cache(joblib.cpu_count)


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` stands for, within this process's share of the cores."""
    cores = _cores()
    # joblib and Dask tell their workers their share through this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, cores)
    available = min(cores, int(share)) if share.isdigit() and int(share) else cores
    return 1 if n_jobs is None else max(available + 1 + n_jobs, 1)


def _serve(jobs: "queue.SimpleQueue[Callable[[], object] | None]") -> None:
    for job in iter(jobs.get, None):
        # A kernel fails only to compile or to start, and then it fails for its caller too.
        with contextlib.suppress(Exception):
            job()


class Team:
    """The calling thread and its helpers, which live only as long as the `with` block."""

    def __init__(self, size: int = 1) -> None:
        self.size = size
        self._helpers: list[threading.Thread] = []
        self._jobs: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._pool = ThreadPoolExecutor(size)  # it starts threads only when given work

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        for _helper in self._helpers:
            self._jobs.put(None)
        for helper in self._helpers:
            helper.join()

    def _hand_out(self, number: int, job: Callable[[], object]) -> None:
        if len(self._helpers) < number:
            self._helpers.append(threading.Thread(target=_serve, args=[self._jobs], daemon=True))
            self._helpers[-1].start()
        self._jobs.put(job)

    def run(self, kernel: Any, work: float, *args: Any) -> None:
        """Call `kernel(seat, *args)` on as many threads as `work` simple operations deserve."""
        size = min(self.size, 1 + int(work // _WORK_PER_THREAD))
        board = np.zeros((1 + size) * _LINE, np.int64)
        for number in range(1, size):
            self._hand_out(number, functools.partial(kernel, Seat(board, number), *args))
        kernel(Seat(board, 0), *args)

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Apply a Python function to independent items, side by side."""
        items = list(items)
        if self.size == 1 or len(items) < 2:
            return list(map(function, items))
        return list(self._pool.map(function, items))
