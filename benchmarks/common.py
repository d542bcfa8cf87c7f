"""What the benchmarks share: timing side by side, and tables."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import joblib
import numpy as np

THREADS = joblib.cpu_count()


def race(*contestants: Callable[[], object], rounds: int = 3, budget: float = 20) -> list[float]:
    """Each contestant's best time. They take turns, so that a slow spell hits them all.

    One that has used up `budget` seconds is not run again.
    """
    times: list[list[float]] = [[] for _ in contestants]
    for _ in range(rounds):
        for contestant, own in zip(contestants, times, strict=True):
            if sum(own) < budget:
                start = time.perf_counter()
                contestant()
                own.append(time.perf_counter() - start)
    return [min(own) for own in times]


def peak_bytes() -> int:
    """On Linux. getrusage would report the parent's peak, which a child inherits."""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def in_new_process(module: str, call: str) -> list[float]:
    """Evaluate a call that returns numbers in a fresh interpreter, whose peak memory is its own."""
    code = f"from benchmarks.{module} import *; print(*{call})"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return [float(word) for word in done.stdout.splitlines()[-1].split()]


def geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))


def friedman(n: int, p: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Friedman's function of five columns, in random positions among p."""
    rng = np.random.default_rng(seed)
    X = rng.random((n, p), np.float32)
    a, b, c, d, e = X[:, rng.permutation(p)[:5]].T
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    return X, y + rng.standard_normal(n)


def table(header: list[str], rows: Iterable[Iterable[object]]) -> str:
    def cell(value: object) -> str:
        if value != value:
            return ""
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
        return f"{value:,}" if isinstance(value, int) else str(value)

    lines = [header, ["---"] * len(header), *([cell(value) for value in row] for row in rows)]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)
