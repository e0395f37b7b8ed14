"""One HTML file with its style and figures inside it, and no script."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import count
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pmlcore.files import PathLike, replacing
from pmlcore.report.blocks import Block, Section, Slot

if TYPE_CHECKING:
    from pmlcore.report.canvas import Panel


def write_page(
    path: PathLike, title: str, sections: Sequence[Section], subtitle: str = "", opening: int = 0
) -> None:
    """Write the sections below a title. The table of contents follows the `opening` ones."""
    write_html(path, rendered(title, sections, subtitle, opening))


def rendered(title: str, sections: Sequence[Section], subtitle: str = "", opening: int = 0) -> str:
    numbers = count(1)

    def svg(panel: "Panel") -> Markup:
        from pmlcore.report.canvas import as_svg  # A page without figures needs no Matplotlib.

        return Markup(as_svg(panel, prefix=f"f{next(numbers)}-"))

    template = _environment().get_template("page.html")
    return template.render(
        title=title, subtitle=subtitle, sections=sections, opening=opening, svg=svg
    )


def filled(page: str, slots: Mapping[Slot, Sequence[Block]]) -> str:
    """A rendered page with blocks in its slots. They hold no figures."""
    macros: Any = _environment().get_template("blocks.html").module
    for slot, blocks in slots.items():
        page = page.replace(macros.Slot(slot), macros.each(blocks, 3))
    return page


def write_html(path: PathLike, page: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", newline="\n")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("pmlcore.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["address"] = lambda address: quote(address, safe="/#")
    return environment
