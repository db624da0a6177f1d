"""Records the settings that a network's state was made under, and decides how they may change."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

from tidewalk.errors import Halt
from tidewalk.settings.worker import Settings


class StoredSettings(NamedTuple):
    """The settings that a network runs under, in the form in which they are stored."""

    kind: str
    input_topic: str
    options: dict[str, Any]  # every option of the engine
    given: list[str]  # the options that the user set; the others came from defaults

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "input_topic": self.input_topic,
            "options": self.options,
            "given": self.given,
        }


class Configuration:
    """A network's settings as this worker was given them, and the rules for stored ones.

    `model` is the pydantic model of the engine's options, whose `FIXED` names those that a state
    cannot follow. The options in `unstored` are left out.
    """

    def __init__(
        self, name: str, settings: Settings, model: Any, unstored: Collection[str] = ()
    ) -> None:
        network = settings.network(name)
        self._name, self._fixed = name, model.FIXED
        fields = {key: each for key, each in model.model_fields.items() if key not in unstored}
        self._defaults = _as_stored(
            {
                key: field.get_default(call_default_factory=True)
                for key, field in fields.items()
                if not field.is_required()
            }
        )
        self.for_new_network = StoredSettings(
            network.KIND,
            settings.input_topic(name),
            _as_stored({key: getattr(network, key) for key in fields}),
            sorted(network.model_fields_set & fields.keys()),
        )

    def read(self, stored: dict[str, Any]) -> StoredSettings:
        """Parse stored settings. An option that is newer than they are takes its default.

        Raises Halt if the user has set another value for something that cannot change.
        """
        wanted = self.for_new_network
        self._refuse_change("kind", stored["kind"], wanted.kind)
        self._refuse_change("input_topic", stored["input_topic"], wanted.input_topic)
        known = wanted.options | self._defaults | stored["options"]
        options = {key: known[key] for key in wanted.options}
        self._refuse_fixed_changes(options, wanted.given)
        return wanted._replace(options=options, given=stored["given"])

    def going_on_from(self, latest: StoredSettings) -> StoredSettings:
        """Return the settings under which a network goes on, given those that it last ran under.

        An option that the user gives neither now nor then keeps its stored value. One that the
        user has since removed goes back to its default. Raises Halt if a fixed option would change.
        """
        wanted = self.for_new_network
        given = {*wanted.given, *latest.given} & wanted.options.keys()
        self._refuse_fixed_changes(latest.options, given)
        return wanted._replace(options=latest.options | {key: wanted.options[key] for key in given})

    def changeable(self, settings: StoredSettings) -> dict[str, Any]:
        """Return the options that a stored state can follow."""
        return {key: value for key, value in settings.options.items() if key not in self._fixed}

    def _refuse_fixed_changes(self, stored: dict[str, Any], among: Collection[str]) -> None:
        for key in sorted(self._fixed.intersection(among)):
            self._refuse_change(key, stored[key], self.for_new_network.options[key])

    def _refuse_change(self, setting: str, old: Any, new: Any) -> None:
        if new != old:
            raise Halt(
                f"{self._name} has stored state with {setting} = {old!r}, which cannot become "
                f"{new!r}; set it back, give the network a new name, "
                f"or stop its workers and run `tidewalk reset {self._name}`"
            )


def _as_stored(options: dict[str, Any]) -> dict[str, Any]:
    """Pass options through JSON, so that they compare equal to their stored copy."""
    stored: dict[str, Any] = json.loads(json.dumps(options))
    return stored
