"""Saves a step's result as JSON, and reads it back as the same Python value.

A value that is plain JSON is saved as it is. Any other is saved as `{"$python": ...}`, in which
each part that JSON lacks is an object whose member `$` says what it is. This form is stored, so
every later release must read it.
"""

import base64
import dataclasses
import math
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import lru_cache, partial
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import BaseModel, TypeAdapter

from ._classes import all_classes_named, classes_named, name_of
from ._objects import fields_of, restore, shape_of
from ._ordered_sets import OrderedFrozenSet, OrderedSet
from ._wire import Json

_WRAPPER = "$python"
_TAG = "$"


class Unreadable(Exception):
    """A saved object's class is not loaded, or has changed so that the object does not fit it."""


def _base64(value: bytes) -> str:
    return base64.b64encode(value).decode()


def _datetime_text(moment: datetime) -> str:
    zone = moment.tzinfo.key if isinstance(moment.tzinfo, ZoneInfo) else None
    return f"{moment.isoformat()} {zone}" if zone else moment.isoformat()


def _datetime(text: str) -> datetime:
    stamp, _, zone = text.partition(" ")
    moment = datetime.fromisoformat(stamp)
    return moment.astimezone(ZoneInfo(zone)) if zone else moment


# Each tag has its class, and how to save and read one. A subclass uses the first that it fits.
_SCALARS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], object]]] = {
    "float": (float, float.__repr__, float),
    "text": (
        str,
        lambda text: _base64(text.encode(errors="surrogatepass")),
        lambda saved: base64.b64decode(saved).decode(errors="surrogatepass"),
    ),
    "bytes": (bytes, _base64, base64.b64decode),
    "bytearray": (bytearray, _base64, lambda saved: bytearray(base64.b64decode(saved))),
    "datetime": (datetime, _datetime_text, _datetime),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "timedelta": (
        timedelta,
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda saved: timedelta(*saved),
    ),
    "decimal": (Decimal, str, Decimal),
    "fraction": (Fraction, str, Fraction),
    "complex": (complex, str, complex),
    "uuid": (UUID, str, UUID),
    "path": (PurePath, str, Path),
}
_COLLECTIONS: dict[str, tuple[type[Any], Callable[[Any], object]]] = {
    "tuple": (tuple, tuple),
    "set": (set, OrderedSet),
    "frozenset": (frozenset, OrderedFrozenSet),
    "deque": (deque, deque),
}
_MAPPINGS: dict[str, Callable[[dict[Any, Any]], object]] = {
    "dict": dict,
    "Counter": Counter,
    "OrderedDict": OrderedDict,
    **{f"defaultdict {it.__name__}": partial(defaultdict, it) for it in (dict, int, list, set)},
}


def to_json(value: object, *, is_exact: bool = True) -> Any:
    """Return the form in which a value is saved, or raise ValueError if it has none.

    Without `is_exact`, a tuple becomes a list and a dict's numeric key a string, as in JSON.
    """
    writer = _Writer()
    try:
        saved = writer.write(value, is_exact)
    except RecursionError:
        raise ValueError("contains itself, or is nested too deeply.") from None
    return {_WRAPPER: saved} if writer.has_tags else saved


def from_json(saved: Any, body: object = None, *, is_lenient: bool = False) -> Any:
    """Return the value that `to_json` saved. `body` is the function that returned it.

    With `is_lenient`, an object that cannot be read comes back as a dict of its fields.
    """
    if isinstance(saved, dict) and len(saved) == 1 and _WRAPPER in saved:
        return _Reader(body, is_lenient).read(saved[_WRAPPER])
    return saved


def savable(attributes: Iterable[tuple[str, object]]) -> Json:
    """Return the attributes whose values can be saved, in a form that is cheap to save again."""
    kept = {}
    for name, value in attributes:
        with suppress(ValueError, RecursionError):
            writer = _Writer()
            kept[name] = _Written(writer.write(value), writer.has_tags)
    return kept


@dataclasses.dataclass(slots=True)
class _Written:
    """A value that is already in its saved form."""

    form: object
    has_tags: bool


class _Writer:
    has_tags = False

    def write(self, value: Any, is_exact: bool = True) -> Any:
        kind: type = type(value)
        if value is None or kind is bool or kind is int or (kind is str and value.isascii()):
            return value
        if kind is _Written:
            self.has_tags |= value.has_tags
            return value.form
        if isinstance(value, Enum):
            return self._tag("enum", self.write(value.value), kind)
        if isinstance(value, str) and _is_unicode(value):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        if kind.__name__ in ("NaTType", "NAType"):  # These are pandas' missing values.
            return None
        if isinstance(value, list) or (kind is tuple and not is_exact):
            return [self.write(item, is_exact) for item in value]
        if isinstance(value, dict):
            return self._write_dict(value, is_exact)
        if tag := _scalar_tag(kind):
            return self._tag(tag, _SCALARS[tag][1](value))
        return self._write_object(value, kind, is_exact)

    def _write_dict(self, value: Mapping[Any, Any], is_exact: bool) -> Any:
        def is_plain(key: object) -> bool:
            if type(key) is str:
                return key != _TAG and key != _WRAPPER and _is_unicode(key)
            return not is_exact and (key is None or isinstance(key, str | int | float))

        tag = _mapping_tag(value)
        if tag == "dict" and all(map(is_plain, value)):
            return {key: self.write(item, is_exact) for key, item in value.items()}
        pairs = [[self.write(key), self.write(item, is_exact)] for key, item in value.items()]
        return self._tag(tag, pairs)

    def _write_object(self, value: Any, kind: type, is_exact: bool) -> Any:
        if isinstance(value, BaseModel):
            # The class `Page[Item]` exists only once something has used it, and `Page` always does.
            kind = value.__pydantic_generic_metadata__["origin"] or kind
            fields = {name: it for name, it in vars(value).items() if name in fields_of(kind)}
            saved = self._tag("object", self.write(fields | (value.model_extra or {})), kind)
            unset = [name for name in fields if name not in value.model_fields_set]
            private = self.write(savable((value.__pydantic_private__ or {}).items()))
            return saved | {"shape": shape_of(kind), "unset": unset, "private": private}
        if dataclasses.is_dataclass(kind) or (isinstance(value, tuple) and fields_of(kind)):
            fields = {name: getattr(value, name) for name in fields_of(kind)}
            others = (it for it in getattr(value, "__dict__", {}).items() if it[0] not in fields)
            saved = self._tag("object", self.write(fields | savable(others)), kind)
            return saved | {"shape": shape_of(kind)}
        for tag, (collection, _) in _COLLECTIONS.items():
            if isinstance(value, collection):
                return self._tag(tag, [self.write(item, is_exact) for item in value])
        if isinstance(value, Mapping):
            return self._write_dict(value, is_exact)
        if kind.__module__ == "numpy" and getattr(value, "shape", None) == ():
            # NumPy gives a time in nanoseconds as a plain number.
            is_time = value.dtype.kind in "mM"
            return self.write(
                (value.astype(f"{value.dtype.kind}8[us]") if is_time else value).item()
            )
        if hasattr(kind, "get_secret_value"):
            return self._tag("other", self.write(value.get_secret_value()), kind)
        if hasattr(kind, "__get_pydantic_core_schema__") or kind.__module__ == "ipaddress":
            return self._tag("other", adapter_of(kind).dump_python(value, mode="json"), kind)
        name = name_of(kind).removeprefix("builtins:")
        raise ValueError(
            f"holds a value of type {name}, which cannot be saved. Return plain data, a dataclass "
            "or a Pydantic model."
        )

    def _tag(self, tag: str, value: object, kind: type | None = None) -> Json:
        self.has_tags = True
        return {_TAG: tag, "value": value} | ({"class": name_of(kind)} if kind else {})


class _Reader:
    def __init__(self, body: object, is_lenient: bool) -> None:
        self._body = body
        self._is_lenient = is_lenient
        self._classes: dict[tuple[str, int | None], type | None] = {}

    def read(self, saved: Any) -> Any:
        if isinstance(saved, list):
            return [self.read(item) for item in saved]
        if not isinstance(saved, dict):
            return saved
        if (tag := saved.get(_TAG)) is None:
            return {key: self.read(item) for key, item in saved.items()}
        if tag in _SCALARS:
            return _SCALARS[tag][2](saved["value"])
        value = saved["value"] if tag == "other" else self.read(saved["value"])
        if tag in _MAPPINGS:
            return _MAPPINGS[tag](dict(value))
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag][1](value)
        try:
            return self._build(saved, value)
        except Unreadable:
            if self._is_lenient:
                return value
            raise

    def _build(self, saved: Json, value: Any) -> object:
        name, shape = key = saved["class"], saved.get("shape")
        if key not in self._classes:
            self._classes[key] = self._find(name, shape)
        if (kind := self._classes[key]) is None:
            raise Unreadable(
                f"its class {name} is not at hand. Import or define that at the top of a module, "
                "or pass it to the step"
            )
        try:
            if shape == shape_of(kind):
                return restore(kind, value, saved.get("unset", []), self.read(saved.get("private")))
            return adapter_of(kind).validate_python(value, by_name=True)
        except Exception as problem:
            raise Unreadable(f"it no longer fits the class {name}") from problem

    def _find(self, name: str, shape: int | None) -> type | None:
        if near := [*classes_named(name, self._body)]:
            return next((it for it in near if shape_of(it) == shape), near[0])
        # Of several classes that fit, any could be that of another task.
        fitting = [it for it in all_classes_named(name) if shape in (None, shape_of(it))]
        return fitting[0] if len(fitting) == 1 else None


def _mapping_tag(value: Mapping[Any, Any]) -> str:
    tag = type(value).__name__
    if isinstance(value, defaultdict):
        tag += f" {getattr(value.default_factory, '__name__', '')}"
    return tag if tag in _MAPPINGS else "dict"


@lru_cache(maxsize=1024)
def adapter_of(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)


@lru_cache(maxsize=1024)
def _scalar_tag(kind: type) -> str | None:
    return next((tag for tag, (base, _, _) in _SCALARS.items() if issubclass(kind, base)), None)


def _is_unicode(text: str) -> bool:
    """Whether the text has no half of a surrogate pair, which UTF-8 cannot encode."""
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False
