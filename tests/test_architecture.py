"""The page on contributing lists the layers that the import check enforces."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_page_lists_every_module_after_those_that_it_may_import():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    height = {name: k for k, layer in enumerate(layers[::-1]) for name in layer.split(" | ")}
    page = (ROOT / "docs" / "contributing.md").read_text(encoding="utf-8")
    table = page.split("| Layer |")[1].split("\n\n")[0].splitlines()[1:]
    listed = [name for row in table for name in re.findall(r"`(\w+)`", row.split("|")[1])]
    assert set(listed) == set(height) - {"__main__"}
    assert listed == sorted(listed, key=height.get)
