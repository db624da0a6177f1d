"""The tables of docs/settings.md, from the settings' definitions. Run it to rewrite them."""

import json
import re
from pathlib import Path

from pydantic import SecretStr

from tidewalk.graph.options import GraphOptions
from tidewalk.settings.networks import GraphSettings, SpaceSettings
from tidewalk.settings.worker import Settings
from tidewalk.space.options import SpaceOptions

PAGE = Path(__file__).parent.parent / "docs" / "settings.md"


def table(fields):
    lines = ["| setting | default | meaning |", "|---|---|---|"]
    for name, field in fields.items():
        default = field.default
        default = default.get_secret_value() if isinstance(default, SecretStr) else default
        shown = "" if default in (None, {}) else f"`{json.dumps(default)}`"
        if field.description:
            lines.append(f"| `{name}` | {shown} | {field.description} |")
    return lines


def current_text():
    own = {
        name: field
        for settings, options in ((GraphSettings, GraphOptions), (SpaceSettings, SpaceOptions))
        for name, field in settings.model_fields.items()
        if name not in options.model_fields
    }
    fixed = {
        "a graph": [*sorted(GraphOptions.FIXED), "input_topic", "follows"],
        "a space": [*sorted(SpaceOptions.FIXED), "input_topic"],
    }
    blocks = {
        "worker": table(Settings.model_fields),
        "network": table(own),
        "fixed": [f"- Of {kind}: `{'`, `'.join(names)}`." for kind, names in fixed.items()],
    }
    return re.sub(
        r"(<!-- settings: (\w+) -->\n).*?(<!-- end -->)",
        lambda found: found[1] + "\n".join(blocks[found[2]]) + "\n" + found[3],
        PAGE.read_text(),
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    PAGE.write_text(current_text())
