"""Durable A2A agents: steps, questions and timers that survive a crash.

An agent is an async function of a `Task`. When a task resumes, the function starts again from the
top, and the task's journal answers whatever already has an outcome. So put anything that has an
effect, or could come out differently, in a step.
"""

from ._app import Agent, agent
from ._content import Message, Part, Request
from ._errors import (
    Error,
    Fail,
    InternalError,
    Misuse,
    OutcomeUnknown,
    Reject,
    TimedOut,
    Transient,
)
from ._facts import CanceledTask
from ._step import Step
from ._task import Task

__all__ = [
    "Agent",
    "CanceledTask",
    "Error",
    "Fail",
    "InternalError",
    "Message",
    "Misuse",
    "OutcomeUnknown",
    "Part",
    "Reject",
    "Request",
    "Step",
    "Task",
    "TimedOut",
    "Transient",
    "agent",
]
