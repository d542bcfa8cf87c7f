"""Running fits on this machine's cores, or on a Dask cluster. Both give the same results."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

from quantboost.boosting.estimator import Booster
from quantboost.cv.trials import final_step
from quantboost.errors import InputError
from quantboost.kernels.team import thread_count
from quantboost.study.design import Design
from quantboost.study.fitting import Fit, Task, code_digest, fit_task
from quantboost.study.linear import Linear

_SMALL_DESIGN_BYTES = 48 << 20
_CONNECT_SECONDS = 5
_WAIT_FOR_WORKERS_SECONDS = 20


def run_locally(
    tasks: Mapping[str, Task], design: Design, n_jobs: int
) -> Iterator[tuple[str, Fit]]:
    """Our own small fits run side by side, one to a core. Others take turns with all cores."""
    cores = thread_count(n_jobs)
    is_small = design.X.nbytes <= _SMALL_DESIGN_BYTES and len(tasks) >= cores
    ours = {
        key: task
        for key, task in tasks.items()
        if isinstance(final_step(task.learner.estimator)[1], Booster | Linear)
    }
    # One BLAS thread, here as on Dask: their number changes how sums are rounded.
    with threadpool_limits(1, "blas"), threadpool_limits(cores, "openmp"):
        pool = ThreadPoolExecutor(cores)
        try:
            futures = {
                pool.submit(fit_task, task, design, 1): key
                for key, task in ours.items()
                if is_small
            }
            for future in as_completed(futures):
                if future.exception():  # report the earliest task that fails, not the quickest
                    for earlier in futures:
                        earlier.result()
                yield futures[future], future.result()
        finally:
            pool.shutdown(cancel_futures=True)
        for key, task in tasks.items():
            if not (is_small and key in ours):
                yield key, fit_task(task, design, cores)


@contextmanager
def connect(address: str | None) -> Iterator[Any]:
    """A Dask client with at least one worker, or None without an address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            '--scheduler needs Dask. In the checkout: pip install ".[dask]"'
        ) from error
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, "
            "or check the address."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS_SECONDS)
        except TimeoutError as error:
            raise InputError(
                f"The scheduler at {address} has no workers. Start one with `dask worker "
                f"{address}`."
            ) from error
        yield client


def _fit_on_worker(task: Task, design: Design, digest: str) -> Fit:
    if code_digest() != digest:
        raise InputError(
            "A Dask worker has other versions of quantboost or its libraries. Install the same "
            "on all machines."
        )
    threadpool_limits(1)  # never undone, since the worker's other threads are fitting too
    return fit_task(task, design, 1)


def run_on_dask(
    tasks: Mapping[str, Task], design: Design, client: Any
) -> Iterator[tuple[str, Fit]]:
    import distributed

    if not tasks:
        return
    # Every worker gets a copy, so losing one of them loses no data.
    [data] = client.scatter([design], broadcast=True, hash=False)
    futures = {
        client.submit(_fit_on_worker, task, data, code_digest(), pure=False): key
        for key, task in tasks.items()
    }
    for future in distributed.as_completed(futures, loop=client.loop):
        try:
            yield futures[future], future.result()
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise InputError(
                f"The Dask workers were lost ({error}). Restart them and run again: finished "
                "refits are kept."
            ) from error
