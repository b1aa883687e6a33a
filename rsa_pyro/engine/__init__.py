"""Run a Pyro program many times over: batched, traced, compiled, and on every core."""

from rsa_pyro.engine.program import Program, UntraceableError, trace, trace_loop
from rsa_pyro.engine.workers import resolve_device

__all__ = ["Program", "UntraceableError", "resolve_device", "trace", "trace_loop"]
