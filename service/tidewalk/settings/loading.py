"""Reads the settings: `tidewalk.toml`, then `TIDEWALK_*` variables, then flags."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_settings import (
    BaseSettings,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
    TomlConfigSettingsSource,
)

from tidewalk.core.options import cause_of
from tidewalk.errors import InputError
from tidewalk.settings.worker import Settings

DEFAULT_FILE = Path("tidewalk.toml")


def load_settings(file: Path | None = None, **flags: Any) -> Settings:
    """Read the settings. A flag that is None was not given."""

    class FromFile(Settings, BaseSettings):
        model_config = SettingsConfigDict(env_prefix="TIDEWALK_", env_nested_delimiter="__")

        @classmethod
        def settings_customise_sources(
            cls, settings_cls: type[BaseSettings], *_: Any, **sources: Any
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            toml = TomlConfigSettingsSource(settings_cls, file or DEFAULT_FILE)
            return sources["init_settings"], sources["env_settings"], toml

    try:
        return FromFile(**{name: value for name, value in flags.items() if value is not None})
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{file or DEFAULT_FILE} is not valid TOML: {error}") from None
    except SettingsError as error:
        raise InputError(f"wrong TIDEWALK_ variable: {error}") from None
    except ValidationError as error:
        # The values stay out of the message, since one may be a secret.
        faults = "; ".join(_describe(fault) for fault in error.errors())
        raise InputError(f"wrong setting: {faults}") from None


def _describe(fault: Any) -> str:
    place = ".".join(str(part) for part in fault["loc"] if part != "[key]")
    if fault["type"] == "extra_forbidden":
        return f"there is no setting named {place}"
    cause = cause_of(fault)
    return f"{place}: {cause}" if place else cause
