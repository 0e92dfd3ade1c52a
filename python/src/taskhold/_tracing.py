"""Makes the spans that a worker's code starts part of the task's trace."""

from collections.abc import Mapping
from contextvars import Context, copy_context
from importlib.util import find_spec
from typing import Any

_HAS_OPENTELEMETRY = bool(find_spec("opentelemetry") and find_spec("opentelemetry.context"))


def context_in_trace(carrier: Mapping[str, Any]) -> Context:
    """Copy the current context, and join the trace of `traceparent` if OpenTelemetry is installed.

    The agent's code and its steps' bodies inherit that context.
    """
    copy = copy_context()
    if _HAS_OPENTELEMETRY and "traceparent" in carrier:
        copy.run(_join_trace, carrier)
    return copy


def _join_trace(carrier: Mapping[str, Any]) -> None:
    from opentelemetry import context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    context.attach(TraceContextTextMapPropagator().extract(carrier, context.get_current()))
