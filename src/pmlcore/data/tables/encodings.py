"""Which encoding a text file is in."""

import codecs
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from pmlcore.errors import DataError, shown

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
_WESTERN = ("cp1252", "cp1254")  # Read as Western, Turkish passes for Icelandic.
_CODE_PAGES = [*_WESTERN, "cp1250", "cp1251", "cp1253", "cp1255", "cp1256", "cp1257", "cp874"]
_CODE_PAGES += ["cp932", "cp949", "gb18030", "cp950", "mac-roman"]

_WORD = re.compile(r"[^\x00-@\[-`{-\x7f]+")  # ASCII letters, and all that is not ASCII.
_SIGNS = "\xa0€£¥¢$§©®™°ºª±µ¹²³¼½¾×÷•«»“”„‘¿¡‰"  # noqa: RUF001
_JOINS = "\xa0’´–—·…"  # noqa: RUF001
# French, Germanic, Spanish, Portuguese, Italian with Catalan, and Icelandic.
_ACCENTS = ["[àâçéèêëîïôûüœ]|ù$", "[äöüßéåæøóšž]", "[áéíóúü]|ñ(?=[aeiouáéíóú])|^ñ$"]
_ACCENTS += ["[áâãàçéêíóôú]|õ(?=e)", "[àèéíòóúüïç]|[ìù]$", "[áéíóúýþæöð]"]
_WESTERN_ODDS = 2  # Mixed Western names score up to this much better as Polish or Baltic.


@dataclass(frozen=True)
class Expected:
    """What a fit knows of new files: its own file's code page, and its names and labels."""

    encoding: str | None = None
    labels: Collection[Iterable[object]] = ()


def find_encoding(sample: bytes, expected: Expected) -> str | None:
    """The encoding of some whole lines, or None if they are not text."""
    if b"\0" in sample:
        return _detect(sample, [*_UNICODE, "cp1252"])
    candidates = _spelling_most(sample, expected)
    for encoding in ("utf-8", expected.encoding):
        if encoding in candidates and _decodes(sample, encoding):
            return encoding
    # Alone, chardet takes a Western table with one à, ñ or £ for Cyrillic, Polish or Thai.
    western = [name for name in candidates if name in _WESTERN]
    if western and _in_one_western_language(_words(sample.decode("cp1252", "replace"))):
        return _detect(sample, western)
    cells = dict.fromkeys(c for c in re.split(rb'[\r\n\t,;"]', sample) if not c.isascii())
    return _detect(b"\n".join([*cells, b""]), candidates, _WESTERN_ODDS)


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
    names = list(dict.fromkeys(["utf-8", expected.encoding or "utf-8", *_CODE_PAGES]))
    if not (known := _words(" ".join(map(str, chain(*expected.labels))))):
        return names
    lines = b"\n".join({line for line in sample.splitlines()[:2000] if not line.isascii()})
    hits = {name: len(known & _words(lines.decode(name, "replace"))) for name in names}
    return [name for name in names if hits[name] == max(hits.values())]


def _words(text: str) -> set[str]:
    """The words that are not plain ASCII, in lower case."""
    return {word.lower() for word in set(_WORD.findall(text)) if not word.isascii()}


def _in_one_western_language(words: set[str]) -> bool:
    """Whether one alphabet spells all the words, which have signs only at their ends."""
    parts = {part.strip(_SIGNS) for word in words for part in re.split(f"[{_JOINS}]", word)}
    if any(len(part) > 1 and not re.search("[a-z]", part) for part in parts):
        return False
    return any(all(re.fullmatch(f"(?:[a-z]|{a})*", part) for part in parts) for a in _ACCENTS)


def _decodes(sample: bytes, encoding: str) -> bool:
    try:
        codecs.getincrementaldecoder(encoding)().decode(sample)
    except UnicodeError:
        return False
    return True


def _detect(sample: bytes, candidates: Sequence[str], western_odds: float = 1) -> str | None:
    import chardet

    found = chardet.detect_all(
        sample, ignore_threshold=True, compat_names=False, include_encodings=candidates
    )
    scores = {guess["encoding"]: guess["confidence"] for guess in found}
    return max(scores, key=lambda name: scores[name] * (western_odds if name == "cp1252" else 1))
