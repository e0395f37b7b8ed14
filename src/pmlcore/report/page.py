"""One HTML file with its style and figures inside it, and no script."""

from collections.abc import Sequence
from functools import cache
from itertools import count
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pmlcore.files import PathLike, replacing
from pmlcore.report.blocks import Section
from pmlcore.report.canvas import Panel, as_svg


def write_page(
    path: PathLike, title: str, sections: Sequence[Section], subtitle: str = "", opening: int = 0
) -> None:
    """Write the sections below a title. The table of contents follows the `opening` ones."""
    numbers = count(1)

    def svg(panel: Panel) -> Markup:
        return Markup(as_svg(panel, prefix=f"f{next(numbers)}-"))

    template = _environment().get_template("page.html")
    page = template.render(
        title=title, subtitle=subtitle, sections=sections, opening=opening, svg=svg
    )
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
