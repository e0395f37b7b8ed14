"""How a text file is written: its encoding, separator and quotes."""

import csv
import io
import re
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from pmlcore.errors import DataError
from pmlcore.io.contents import Content, reading
from pmlcore.io.encodings import Expected, codec_name, find_encodings
from pmlcore.io.sheets import HEAD, Record, is_blank, is_value

_DELIMITERS = "\t;|,"  # A comma comes last because it also stands inside numbers.
_SAMPLE = 1 << 18  # The bytes from which the encoding is judged.
_QUOTED = r'"(?:[^"]|"")*"'


@dataclass(frozen=True)
class Text:
    """A file and its dialect.

    `has_quotes` says whether a cell could span lines. `bare_na` says that R has quoted all text, so
    that an unquoted NA is missing. `titles` counts the lines of prose at the top. `rivals` are
    other encodings that the file could as well be in.
    """

    content: Content
    encoding: str
    has_quotes: bool
    rivals: Sequence[str] = ()
    delimiter: str = ","
    bare_na: bool = False
    titles: int = 0

    def lines(self) -> Generator[str]:
        """The decoded lines, with their ends."""
        with (
            reading(self.content.title, "text"),
            io.TextIOWrapper(_open(self.content), self.encoding, newline="") as stream,
        ):
            try:
                for number, line in enumerate(stream):
                    yield line.lstrip("\ufeff") if number >= self.titles else "\n"
            except UnicodeError:
                raise DataError(
                    f"{self.content.title} is not text in {self.encoding} throughout. Save it as "
                    "CSV in UTF-8, or set the `encoding` option, as in encoding='windows-1250'."
                ) from None

    def records(self) -> Iterator[Record]:
        """The rows that are not blank, with their lines."""
        held: list[str] = []

        def lines() -> Iterator[str]:
            for line in self.lines():
                held.append(line)
                yield line.strip(" \r\n") + "\n" if self.delimiter == " " else line

        start, title = 1, self.content.title
        edge = re.escape(self.delimiter)
        na = re.compile(rf"({_QUOTED})|(?<![^{edge}])NA(?![^{edge}\r\n])")
        try:
            for row in self._rows(lines()):
                if len(held) > 1 or (row and row[-1].endswith("\n")):
                    # A stray quote would swallow the rows up to the next one.
                    list(self._rows(iter(held), strict=True))
                if len(held) > 1 and self._are_rows(held, len(row)):
                    raise DataError(
                        f"{title}, line {start}: a quote here and one on line "
                        f"{start + len(held) - 1} join the rows between them into one. Write out "
                        'what a ditto mark stands for, and a quote inside a cell as "".'
                    )
                if self.bare_na and "NA" in row:
                    marked = na.sub(lambda match: match[1] or "#N/A", "".join(held).strip(" "))
                    row = next(self._rows(iter([marked])))[: len(row)]
                if not is_blank(row) and not re.match(r"```\w*\s*$|sep=.\s*$", held[0]):
                    yield start, row
                start += len(held)
                held.clear()
        except csv.Error as error:
            if len(held) == 1 and len(held[0]) > csv.field_size_limit():
                limit = f"a cell is longer than {csv.field_size_limit():,} characters"
                raise DataError(f"{title}, line {start}: {limit}. Shorten it.") from error
            raise DataError(
                f"{title}, line {start}: a quote opens here and is not closed where its cell "
                'ends. Close it, and write a quote inside a cell as "".'
            ) from error

    def count_lines(self) -> int:
        return sum(1 for _ in self.lines())

    def has_padded_cell(self) -> bool:
        """Whether a cell may start as 007 or 0x1F does. Of UTF-16 the bytes do not tell."""
        if self.encoding.startswith(("utf-16", "utf-32")):
            return True
        edge, block = self.delimiter.encode()[-1:], b"\n"
        with self.content.stream() as raw:
            while len(block := block[-2:] + raw.read(1 << 17)) > 2:
                # Whatever can end a cell comes no later than the comma in ASCII.
                data = np.frombuffer(block.replace(edge, b",") if edge > b"," else block, np.uint8)
                zeros = (data[:-2] <= ord(",")) & (data[1:-1] == ord("0"))
                if (zeros & (data[2:] >= ord("0"))).any():
                    return True
        return False

    def _are_rows(self, lines: list[str], width: int) -> bool:
        """Whether a record's lines are rows, but for a stray quote in the first and the last."""
        mark = re.escape(self.delimiter)
        edge = mark + "+" * (self.delimiter == " ")
        whole = re.compile(rf"(?:^|(?<={mark})) *{_QUOTED}(?={edge}|$)")
        bare = [whole.sub("text", line.strip(" \r\n")) for line in lines if line.strip()]
        rows = [re.split(edge, line) for line in bare]
        if not len(rows[0]) == len(rows[-1]) == width:
            return False
        pairs = [(a.strip(), b.strip()) for a, b in zip(rows[0], rows[-1], strict=True)]
        if ('"', '"') in pairs or (len(rows) > 2 and {*map(len, rows)} == {width} != {1}):
            return True
        # In an address, a space follows each comma, as it does none of those between the cells.
        before, _, opened = bare[0].partition('"')
        closed, _, after = bare[-1].rpartition('"')
        spaced = f"{self.delimiter} "
        within = opened + closed
        prose = (
            within.count(spaced) == within.count(self.delimiter) and spaced not in before + after
        )
        alike = [is_value(a) == is_value(b) for a, b in pairs if a and b and '"' not in a + b]
        return bool(alike) and all(alike) and not prose

    def _rows(self, lines: Iterator[str], strict: bool = False) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=strict)


def open_text(content: Content, encoding: str | None, expected: Expected) -> Text:
    """Find a file's dialect."""
    text = _survey(content, encoding, expected)
    with closing(text.lines()) as stream:
        lines = list(islice(stream, HEAD))
    titles = _count_titles(lines)
    delimiter = _delimiter(lines[titles:])
    bare_na = _quotes_all_text(lines[titles:], delimiter)
    return replace(text, delimiter=delimiter, bare_na=bare_na, titles=titles)


def _open(content: Content) -> io.BufferedReader:
    return io.BufferedReader(content.stream(), 1 << 16)


def _survey(content: Content, encoding: str | None, expected: Expected) -> Text:
    """Look through the whole file, since the encoding shows only where the text leaves ASCII."""
    sample, has_quotes = b"", False
    with reading(content.title, "text"), _open(content) as raw:
        while not (has_quotes and len(sample) >= _SAMPLE) and (block := raw.read(1 << 16)):
            if len(sample) < _SAMPLE and (not block.isascii() or b"\0" in block[:100]):
                block += raw.readline(1 << 16)
                sample += block
            has_quotes = has_quotes or b'"' in block
    if not (found := find_encodings(sample, expected) if encoding is None else [encoding]):
        raise DataError(
            f"{content.title} is not text, nor in another format that pmlcore reads. "
            "Export its table as CSV."
        )
    return Text(content, codec_name(found[0]), has_quotes, found[1:])


def _count_titles(lines: list[str]) -> int:
    """The number of title lines above the header.

    In "Loans, by branch" above "x,y", the space shows that the comma separates nothing.
    """
    cut = [i for i, line in enumerate(lines) if re.search(r"[\t;|]|,(?! )", line)]
    if not cut or not any(", " in line for line in lines[: cut[0]]):
        return 0
    header, *body = ([c.strip() for c in re.split(f"[{_DELIMITERS}]", lines[i])] for i in cut)
    recurs = any(a == b != "" for row in body for a, b in zip(header, row, strict=False))
    table = 2 * len(body) >= sum(bool(line.strip()) for line in lines[cut[0] :])
    return cut[0] if table and not recurs and not any(map(is_value, header)) else 0


def _delimiter(lines: list[str]) -> str:
    """The separator that cuts the most lines into equally many cells."""
    if lines and (stated := re.fullmatch(r"sep=(.)\s*", lines[0])):
        return stated[1]
    lines = [line.strip(" \r\n") for line in lines if line.strip()]

    def regularity(delimiter: str) -> float:
        try:
            rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            return 0
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            return 0
        width, count = widths.most_common(1)[0]
        top = next(row for row in rows if len(row) > 1)
        # One column of 1,5 or of "Smith, J" has a header that the separator does not cut.
        if len(rows[0]) == 1 and all(map(is_value, top)) and width == 2:
            return 0
        if delimiter == " " and not (len(rows[0]) > 1 and any(map(is_value, rows[-1]))):
            return 0
        return count + 0.5 * any(width - 1 <= len(row) > 1 for row in rows[:1])

    best = max(_DELIMITERS, key=regularity)
    if regularity(best) * 3 > len(lines):
        return best
    if int(regularity(" ")) >= 0.75 * len(lines) > 0:
        return " "
    return best if regularity(best) and best in lines[0] else "\x1f"


def _quotes_all_text(lines: list[str], delimiter: str) -> bool:
    """Whether the file is written as R writes: names and labels in quotes, the rest bare."""
    bare = re.split(f"[{re.escape(delimiter)}\r\n]", re.sub(_QUOTED, "", "".join(lines)))
    plain = all(is_value(cell) or cell in ("", "TRUE", "FALSE", "Inf", "-Inf") for cell in bare)
    return plain and len(lines) > 1 and lines[0].startswith('"')
