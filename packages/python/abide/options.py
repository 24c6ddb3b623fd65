"""The keyword arguments that several functions take."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal

from typing_extensions import TypedDict

from .records import Image

Builtin = Literal["files", "shell", "project", "subagent", "history", "code", "web", "memory", "schedules", "date"]


class Budget(TypedDict, total=False):
    tokens: int
    dollars: float


class Allowance(TypedDict, total=False):
    """How much work one input may set off."""

    requests: int
    subagents: int
    runs: int


class Limits(TypedDict, total=False):
    rounds: int
    shared_rounds: int
    allowance: Allowance
    guest_allowance: Allowance
    guest_budget: Budget
    """For each author in shared conversations, for each day."""
    daily_budget: Budget
    """For the whole store."""
    parallel_calls: int
    approval_seconds: int
    retry_seconds: int


class Sandbox(TypedDict, total=False):
    shared: bool
    own: bool
    network: bool


class Web(TypedDict, total=False):
    allow: Sequence[str]
    searxng_url: str


class McpServer(TypedDict, total=False):
    """It has either `command` or `url`."""

    command: Sequence[str]
    env: Mapping[str, str]
    cwd: str | PathLike[str]
    url: str
    headers: Mapping[str, str]
    tools: Sequence[str]
    replay_safe: Sequence[str]
    harmless: Sequence[str]


class HostOptions(TypedDict, total=False):
    """What holds for every conversation."""

    instructions: str
    fallback_models: Sequence[str]
    providers: Mapping[str, Mapping[str, Any]]
    """By name, with the keys that a provider has in the configuration file."""
    builtins: Sequence[Builtin]
    mcp: Mapping[str, McpServer]
    web: Web
    time_zone: str
    require_approval: Sequence[str]
    allow_when_shared: Sequence[str]
    allow_commands: Sequence[str]
    sandbox: Sandbox
    shared_directories: str | PathLike[str]
    limits: Limits
    resume: bool
    """Whether interrupted work goes on at once. By default it does."""


class Settings(TypedDict, total=False):
    """A conversation's settings. `None` goes back to the default."""

    model: str | None
    fallback_models: Sequence[str] | None
    thinking: Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"] | None
    instructions: str | None
    tools: Sequence[str] | None
    needs_approval: Sequence[str] | None
    cwd: str | PathLike[str] | None
    sandbox: bool | None
    sequential_tools: bool | None
    steers: Literal["one", "all"] | None
    follow_ups: Literal["one", "all"] | None
    max_rounds: int | None
    manual_compaction: bool | None
    budget: Budget | None


class InputOptions(TypedDict, total=False):
    request_id: str | None
    """An input with the same id is the same input, and has the same answer."""
    author: str | None
    metadata: Any
    """Tools and hooks see it. The model does not."""
    images: Sequence[Image]
    when_busy: Literal["follow_up", "steer", "reject"]
    traceparent: str | None
    """The caller's span, as the header of that name has it. The run's spans go under it."""
