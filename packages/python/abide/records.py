"""What the harness tells of itself."""

import base64
from dataclasses import dataclass, field
from typing import Any, Generic

from pydantic import ValidationError
from typing_extensions import TypeVar

from ._values import Json, Time, parse
from .errors import Unanswered

T = TypeVar("T", default=Any)


@dataclass(frozen=True, slots=True)
class Answer(Generic[T]):
    """The reply that ended a run."""

    id: str
    """Its entry, at which the conversation can be forked."""
    text: str
    cut: bool
    """Whether the model's output limit cut it short."""
    value: T
    """The checked value, if the input had an `output` type."""


def _answer(answer: Json, output: Any = None) -> Answer[Any]:
    try:
        return Answer(answer["id"], answer["text"], answer["cut"], parse(output, answer.get("value")))
    except ValidationError as error:
        raise Unanswered(f"the answer fits the schema, but not the type: {error}", "invalid_answer") from error


@dataclass(frozen=True, slots=True)
class Entry:
    """A part of a transcript."""

    id: str
    kind: str
    text: str
    at: Time | None = None
    author: str | None = None
    metadata: Any = None
    data: Any = None
    messages: list[Json] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Image:
    data: bytes
    media_type: str = "image/png"


def _image_json(image: Image) -> Json:
    return {"media_type": image.media_type, "bytes": base64.b64encode(image.data).decode()}


@dataclass(frozen=True, slots=True)
class ToolUse:
    """A call as the model or another tool made it."""

    id: str
    tool: str
    arguments: Any


@dataclass(frozen=True, slots=True)
class Approval:
    """A call that waits for a person."""

    id: str
    conversation: str
    tool: str
    arguments: Any
    reason: str
    expires_at: Time
    place: Json = field(default_factory=dict)
    """Where it would run."""


@dataclass(frozen=True, slots=True)
class Form:
    message: str
    fields: list[Json] = field(default_factory=list)
    url: str | None = None


@dataclass(frozen=True, slots=True)
class Question:
    """What a tool has asked a person."""

    id: str
    conversation: str
    tool: str
    question: Form
    expires_at: Time


@dataclass(frozen=True, slots=True)
class Summary:
    """A conversation in a list."""

    id: str
    title: str
    created_at: Time
    active_at: Time
    name: str | None = None
    busy: bool = False
    shared: bool = False
    archived: bool = False


@dataclass(frozen=True, slots=True)
class Page:
    items: list[Summary]
    next: str | None
    """Give it as `before` for the next page."""


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens, and their cost in dollars."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: float = 0.0


@dataclass(frozen=True, slots=True)
class Spending:
    models: dict[str, Usage] = field(default_factory=dict)
    tools: dict[str, Usage] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class UsageRow:
    usage: Usage
    day: str | None = None
    person: str | None = None
    conversation: str | None = None
    model: str | None = None
    tool: str | None = None


@dataclass(frozen=True, slots=True)
class Hit:
    """An entry that a search has found."""

    id: str
    conversation: str
    kind: str
    at: Time
    excerpt: tuple[str, str, str]
    """What comes before the match, the match, and what follows it."""
    author: str | None = None


@dataclass(frozen=True, slots=True)
class Wake:
    """What ended a sleep or a wait."""

    deadline: bool = False
    signal: str | None = None
    value: Any = None
    tasks: list[str] = field(default_factory=list)
