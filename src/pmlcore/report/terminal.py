"""A page's sections as plain text. Its figures are left out."""

from collections.abc import Iterator, Sequence
from textwrap import fill

from pmlcore.report.blocks import Answer, Block, Section, Table, Text, Verdict
from pmlcore.report.display import printable

WIDTH = 100
_PLAIN = str.maketrans({"\N{NO-BREAK SPACE}": " ", "\N{MINUS SIGN}": "-", "“": '"', "”": '"'})


def as_text(sections: Sequence[Section]) -> str:
    return "\n\n".join(part for section in sections for part in _paragraphs(section)) + "\n"


def _paragraphs(block: Block) -> Iterator[str]:
    match block:
        case Section(title, blocks):
            yield f"{_plain(title)}\n{'-' * len(title)}"
            yield from (part for inner in blocks for part in _paragraphs(inner))
        case Answer(headline, detail):
            yield _wrapped(f"{headline} {detail}")
        case Verdict(tone, headline, detail, _, points):
            yield _wrapped(f"{'Caution: ' * (tone in ('warning', 'bad'))}{headline} {detail}")
            yield from (_wrapped(f"{x.headline} {x.detail}", "- ") for x in points)
        case Text(text):
            yield _wrapped(text)
        case Table():
            yield "\n".join(_lines(block))
            yield from [_wrapped(block.caption)] * bool(block.caption)


def _lines(table: Table) -> Iterator[str]:
    columns = []
    for k, (name, cells) in enumerate(table.cells.reset_index(allow_duplicates=True).items()):
        texts = [_plain(x) for x in (name, *cells)]
        align = str.ljust if k == 0 or name in table.words else str.rjust
        columns.append([align(text, max(map(len, texts))) for text in texts])
    return ("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _wrapped(text: str, bullet: str = "") -> str:
    """A number stays on one line with its error."""
    kept, indent = bullet + _plain(text).replace(" ± ", "\0±\0"), " " * len(bullet)
    return fill(kept, WIDTH, subsequent_indent=indent, break_on_hyphens=False).replace("\0", " ")


def _plain(text: object) -> str:
    return printable(str(text).translate(_PLAIN))
