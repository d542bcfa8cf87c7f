"""Compiling, the thread team and vector lanes: the only code that touches numba."""
