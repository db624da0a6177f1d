"""The code that the recipes show."""

import re
from pathlib import Path

RECIPES = Path(__file__).parents[1] / "docs" / "recipes"


def block(page, language):
    (found,) = re.findall(rf"```{language}\n(.*?)```", (RECIPES / page).read_text(), re.DOTALL)
    return found
