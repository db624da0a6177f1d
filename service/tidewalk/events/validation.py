"""Validates one message at a time, and gives a reason for each event that is not valid."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import from_json

from tidewalk.errors import InputError
from tidewalk.events.kinds import EventKind

_MAX_SHOWN = 60


def events_in(message: bytes) -> Iterator[tuple[int | None, bytes]]:
    """Yield each event's place in the message's array, if it is one, and its text."""
    if message.lstrip().startswith(b"["):
        yield from enumerate(map(_as_json, _parsed(message)))
    else:
        yield None, message


def validated(text: bytes, kinds: Sequence[EventKind]) -> tuple[int, Any]:
    """Return the index of the kind that an event fits, and its fields. Raises InputError."""
    if not isinstance(parsed := _parsed(text), dict):
        raise InputError(f"an event is a JSON object, not {_shown(parsed)}")
    misfits = []
    for index, kind in enumerate(kinds):
        try:
            return index, kind.validate(text)
        except ValidationError as error:
            faults = error.errors(include_url=False)
            present = kind.required - sum(fault["type"] == "missing" for fault in faults)
            misfits.append((present, faults))
    # The event was most likely meant as the kind of which it has the most fields.
    raise InputError(_reason(max(misfits, key=lambda misfit: misfit[0])[1]))


def _parsed(text: bytes) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from None


def _as_json(event: Any) -> bytes:
    return _ANYTHING.dump_json(event)


def _shown(value: Any) -> str:
    text = _as_json(value).decode()
    return text if len(text) <= _MAX_SHOWN else text[:_MAX_SHOWN] + "…"


def _reason(faults: list[Any]) -> str:
    """Explain pydantic's errors in one clause a field, though a union reports several."""
    clauses: dict[str, str] = {}
    for fault in faults:
        path = [str(part) for part in fault["loc"]]
        member = path.pop() if _is_union_member(path[-1]) else ""
        name = ".".join(path)
        if fault["type"] == "missing":
            clauses[name] = f"{name} is missing"
            continue
        if member and fault["type"].endswith(("_type", "_parsing")):
            wanted = "a string or an integer" if "constrained" in member else "a number or ISO 8601"
            cause = f"should be {wanted}"
        else:
            cause = fault["msg"].removeprefix("Input ").removeprefix("String ")
        clauses.setdefault(name, f"{name} {cause}, but is {_shown(fault['input'])}")
    return "; ".join(clauses.values())


def _is_union_member(part: str) -> bool:
    return part in ("float", "constrained-str", "constrained-int") or part.startswith("function-")


_ANYTHING: TypeAdapter[Any] = TypeAdapter(Any, config=ConfigDict(ser_json_inf_nan="constants"))
