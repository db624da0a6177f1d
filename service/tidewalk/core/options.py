"""Checks an engine's options, both when it is new and when it goes on from a stored state."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from tidewalk.core.restoring import StateReader
from tidewalk.core.state import State
from tidewalk.errors import InputError

Options = TypeVar("Options", bound=BaseModel)


def checked_options(model: type[Options], given: dict[str, Any]) -> Options:
    """The given options and the defaults of the rest. An InputError names each one that is bad."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        causes = (f"{'.'.join(map(str, each['loc']))}: {cause_of(each)}" for each in error.errors())
        raise InputError("; ".join(causes)) from error


def cause_of(fault: Any) -> str:
    """The message of one of pydantic's errors, without the words that it puts before our own."""
    return str(fault["msg"]).removeprefix("Value error, ")


def restored_options(
    model: type[BaseModel], fixed: frozenset[str], state: State, given: dict[str, Any]
) -> dict[str, Any]:
    """The options with which a stored engine goes on. Those in `fixed` may not change.

    An option that is not given keeps its stored value, whatever its default has become. One that
    the state lacks, because it is newer than the state, takes its default.
    """
    values = StateReader(state).value("options", dict[str, Any])
    try:
        stored = checked_options(model, values)
    except InputError as error:
        raise state.damaged(f"its options are not valid ({error})") from error
    options = checked_options(model, values | given)
    for name in sorted(fixed):
        if (old := getattr(stored, name)) != (new := getattr(options, name)):
            kind = state.meta["kind"]
            raise InputError(
                f"this {kind} was saved with {name} {old}, and cannot go on with {new}"
            )
    return dict(options)
