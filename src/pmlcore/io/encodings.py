"""Which encoding a text file is in."""

import codecs
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, filterfalse, islice

import pandas as pd

from pmlcore.errors import DataError, shown
from pmlcore.io.alphabets import CODE_PAGES, are_signs, foreign_words, well_spelt
from pmlcore.io.cells import Flaw

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
_WESTERN = "cp1252"
_CASED = ("cp1251", "koi8-r", "cp1253")  # chardet knows little of their capitals.
_USE = {"cp1254": 1.5, "koi8-r": 0.2}  # Beside that of the other pages.
_JUDGED = 500  # The most cells from which a code page is told.
_WESTERN_ODDS = 1.4  # A lone Western word may score so much better as Czech or Lithuanian.
_ICELANDIC = set("ðþý")  # Read as Western, Turkish and the Baltic languages pass for it.
_ALSO_KOREAN = 0.7  # The share of Chinese characters whose bytes are a Korean syllable too.


@dataclass(frozen=True)
class Expected:
    """What a fit knows of new files: its own file's code page, and its names and labels."""

    encoding: str | None = None
    labels: Collection[Iterable[object]] = ()


def find_encodings(sample: bytes, expected: Expected) -> list[str]:
    """The encodings that some whole lines could be in, the likeliest first, if they are text."""
    if b"\0" in sample:
        return list(_confidences(sample, _UNICODE))[:1]
    candidates = _spelling_most(sample, expected)
    for encoding in ("utf-8", expected.encoding):
        if encoding in candidates and _decodes(sample, encoding):
            return [encoding]
    if are_signs(foreign_words(sample.decode(_WESTERN, "replace"))):
        return [_WESTERN]
    cells = dict.fromkeys(c for c in re.split(rb'[\r\n\t,;"]', sample) if not c.isascii())
    pages = [name for name in CODE_PAGES if name in candidates and _decodes(sample, name)]
    return _likely(b"\n".join([*islice(cells, _JUDGED), b""]), pages or [_WESTERN])


def _likely(cells: bytes, pages: list[str]) -> list[str]:
    """Weigh chardet's letter pairs by spelling. Alone, it takes a Western à for Cyrillic."""
    texts = {page: cells.decode(page, "replace") for page in pages}
    spelling = {page: well_spelt(foreign_words(text), page) for page, text in texts.items()}
    scores = {p: x * (spelling[p] ** 2 + 0.001) for p, x in _odds(cells, texts).items()}
    foreign = sum(byte > 127 for byte in cells)
    if spelling.get("cp949") == 1 and "gb18030" in scores:
        scores["gb18030"] *= _ALSO_KOREAN ** (foreign / 2)
    readings: dict[str, str] = {}  # Many pages agree on é and ü, and the likeliest speaks for all.
    for page in sorted(pages, key=scores.__getitem__, reverse=True):
        readings.setdefault(texts[page], page)
    best, *others = readings.values()
    # The fewer the letters to tell by, the clearer the lead must be. Garble never leads.
    least = scores[best] / (1.2 + 5 / foreign) if spelling[best] >= 0.5 else 0
    rivals = [page for page in others if scores[page] >= least]
    if spelling.get(_WESTERN, 0) >= 0.5 and _ICELANDIC.isdisjoint(texts[_WESTERN].lower()):
        western = readings[texts[_WESTERN]]
        if scores[western] * _WESTERN_ODDS >= scores[best]:
            return [_WESTERN]
        if spelling[_WESTERN] >= spelling[best] and western not in rivals:
            rivals.append(western)
    return [best, *rivals]


def _odds(cells: bytes, texts: dict[str, str]) -> dict[str, float]:
    """How likely each page's text is by its pairs of letters, and by how much the page is used."""
    found = _confidences(cells, list(texts))
    for page in (page for page in _CASED if page in texts):
        lower = _confidences(texts[page].lower().encode(page, "replace"), [page])
        found[page] = max(found.get(page, 0), lower.get(page, 0))
    return {page: (found.get(page, 0) + 0.001) * _USE.get(page, 1) for page in texts}


def refuse_doubtful(name: str, column: pd.Series, encoding: str, rivals: Sequence[str]) -> None:
    """Refuse a column whose name or cells one of the `rivals` would spell otherwise."""
    cells = column.dropna().unique() if column.dtype.kind == "O" else []
    for cell in filterfalse(str.isascii, [*cells, name]):
        for rival in rivals:
            if (other := cell.encode(encoding).decode(rival, "replace")) != cell:
                raise Flaw(
                    f"too few words show the file's encoding. Set encoding={encoding!r} if this "
                    f"is {shown(cell)}, or encoding={rival!r} if it is {shown(other)}, or save "
                    "the file in UTF-8",
                    cell.strip(),
                )


def code_page(encoding: str | None) -> str | None:
    """The encoding, unless it is Unicode, which any file shows for itself."""
    return None if encoding is None or encoding.startswith("utf") else encoding


def codec_name(encoding: str) -> str:
    """The name by which both Python and Arrow know an encoding, and pass over a UTF-8 mark."""
    try:
        "".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise DataError(
            f"{shown(encoding)} is no encoding. "
            "Give one such as 'utf-8', 'windows-1250' or 'shift-jis'."
        ) from None
    return codecs.lookup(encoding).name.removesuffix("-sig")


def _spelling_most(sample: bytes, expected: Expected) -> list[str]:
    """The encodings under which the sample holds the most words of the expected labels."""
    names = list(dict.fromkeys(["utf-8", expected.encoding or "utf-8", *CODE_PAGES]))
    if not (known := foreign_words(" ".join(map(str, chain(*expected.labels))).lower())):
        return names
    lines = b"\n".join({line for line in sample.splitlines()[:2000] if not line.isascii()})
    texts = {name: lines.decode(name, "replace").lower() for name in names}
    hits = {name: len(known & foreign_words(text)) for name, text in texts.items()}
    return [name for name in names if hits[name] == max(hits.values())]


def _decodes(sample: bytes, encoding: str) -> bool:
    try:
        codecs.getincrementaldecoder(encoding)().decode(sample)
    except UnicodeError:
        return False
    return True


def _confidences(sample: bytes, candidates: Sequence[str]) -> dict[str, float]:
    import chardet

    found = chardet.detect_all(
        sample, ignore_threshold=True, compat_names=False, include_encodings=[*candidates, _WESTERN]
    )
    named = {x["encoding"]: x["confidence"] for x in found if x["encoding"]}
    return {name.replace("big5hkscs", "cp950"): confidence for name, confidence in named.items()}
