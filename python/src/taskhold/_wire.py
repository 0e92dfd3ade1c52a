"""The types and the JSON encoding of the lines that a worker exchanges with taskhold."""

import json
from datetime import timedelta
from typing import Any, TypeAlias

import pydantic_core

Json: TypeAlias = dict[str, Any]

Key: TypeAlias = tuple[str, int]
"""Identifies a call in the journal, by its name and a number that is unique for that name."""

Duration: TypeAlias = float | timedelta
"""A length of time. A plain number is in seconds."""

MAX_LINE_MIB = 16

_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def encode(line: Json, *, is_plain: bool = False) -> bytes:
    """Encode a line as JSON, or raise ValueError if taskhold would not accept it.

    The error's text starts with "is", so that the caller can put the name of the value before it.

    `is_plain` says that the type of each value has been checked. Pydantic's encoder is then used,
    which is three times as fast, but would let NaN, a set or a date pass.
    """
    try:
        encoded = pydantic_core.to_json(line) if is_plain else _encoder.encode(line).encode()
    except TypeError as error:
        raise ValueError(
            f"is not JSON: {error}. Convert it first, as with "
            '`model.model_dump(mode="json")` or `dataclasses.asdict`.'
        ) from error
    except (ValueError, RecursionError) as error:
        raise ValueError(f"is not JSON: {error}") from error
    if len(encoded) > MAX_LINE_MIB << 20:
        raise ValueError(f"is larger than {MAX_LINE_MIB} MiB")
    return encoded + b"\n"


def key_of(line: Json) -> Key:
    name, occurrence = line["key"]
    return name, occurrence
