"""Labels of factors and of yes/no columns: which spellings are one level."""

import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pmlcore.errors import listing
from pmlcore.io.cells import (
    VOID,
    Flaw,
    Texts,
    among,
    is_marker,
    matches,
    refuse_cells,
    text_of,
    texts_of,
)

_ROUNDED = r"\d[.,]\d{5}E\+\d\d"
# Each "yes" with its "no". The words are paired since T beside N is tumour beside normal.
_ANSWERS = [("yes", "no"), ("y", "n"), ("true", "false"), ("t", "f"), ("ja", "nein")]
_ANSWERS += [("oui", "non"), ("sí", "no"), ("wahr", "falsch"), ("vrai", "faux"), ("sì", "no")]
_ANSWERS += [("si", "no"), ("sim", "não"), ("ja", "nee"), ("ja", "nej"), ("ja", "nei")]
_ANSWERS += [("tak", "nie"), ("да", "нет"), ("是", "否"), ("はい", "いいえ"), ("waar", "onwaar")]
_ANSWERS += [("verdadero", "falso"), ("verdadeiro", "falso"), ("vero", "falso")]
_YES, _NO = (frozenset(words) for words in zip(*_ANSWERS, strict=True))
_WORDS = frozenset({"yes", "no", "true", "false"})


def label_key(label: object) -> str:
    """What is left of a label when case, width, spacing and a closing full stop are set aside."""
    text = str(label)
    with suppress(UnicodeError):  # Where files in two encodings were joined, ZÃ¼rich is Zürich.
        text = text.encode("cp1252").decode()
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return " ".join(words).removesuffix(".")


def is_yes(label: object) -> bool:
    """Whether a label of a yes/no column is its "yes"."""
    return label_key(label) in _YES


def is_answer(label: object) -> bool:
    """Whether a label is a "yes" or a "no" in some language."""
    return label_key(label) in _YES | _NO


def are_yes_no(labels: Iterable[object]) -> bool:
    """Whether these labels are all ways to say yes and no."""
    keys = set()
    for label in labels:
        keys.add(label_key(label))
        if not keys <= _YES | _NO:
            return False
    paired = any(yes in keys and no in keys for yes, no in _ANSWERS)
    return paired or (bool(keys) and keys <= _WORDS)


def parse_labels(
    column: pd.Series, case: str | None, means_missing: Callable[[str, float, Texts], bool]
) -> pd.Categorical:
    """A categorical with sorted levels.

    `means_missing` judges a label such as NA, given its share of the rows and the other labels.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, spellings = column.array.codes, column.cat.categories
    else:
        codes, spellings = pd.factorize(column.map(text_of) if column.dtype == object else column)
    labels = _composed(pa.chunked_array(texts_of(spellings.to_series())).combine_chunks())
    if pc.any(matches(labels[:100], _ROUNDED)).as_py():
        fault = "is a long ID that a spreadsheet has rounded"
        refuse_cells(labels, matches(labels, _ROUNDED), fault, "Export it as text")

    void, marker = among(labels, VOID), is_marker(labels)
    if pc.any(among(labels, ["+", "++"])).as_py():
        marker = pc.and_not(marker, among(labels, ["-", "--", "\N{EN DASH}"]))  # A test's result.
    words = labels.filter(pc.invert(pc.or_(void, marker)))
    yes_no = len(words) < 50 and are_yes_no(words.to_pylist())
    answered = yes_no and len({is_yes(word) for word in words.to_pylist()}) == 2
    missing = [
        labels[code].as_py()
        for code in pc.indices_nonzero(marker).to_pylist()
        if answered or means_missing(labels[code].as_py(), np.mean(codes == code), words)
    ]
    labels = pc.if_else(among(labels, [*VOID, *missing]), pa.scalar(None, labels.type), labels)

    if yes_no and (case != "keep" or answered):
        keys = pa.array([_answer(label) for label in labels.to_pylist()], pa.string())
        labels = _merged(labels, keys, codes, "merge")
    elif case != "keep":
        labels = _merged(labels, _keys(labels), codes, case)

    levels = _sorted(pc.unique(labels).drop_null())
    recode = np.concatenate([pc.index_in(labels, levels).fill_null(-1).to_numpy(), [-1]])
    recode = recode.astype(np.min_scalar_type(-len(levels) - 2))
    categories = pd.Index(levels.to_pandas(), dtype="str")
    if yes_no and categories.str.lower().isin(["true", "false"]).all():
        categories = pd.Index(categories.str.lower() == "true")
    factor = pd.Categorical.from_codes(recode[codes], categories, validate=False)
    yes_first = yes_no and len(categories) == 2 and is_yes(categories[0])
    return factor.reorder_categories(categories[::-1]) if yes_first else factor


def _answer(label: str | None) -> str | None:
    if label is None or not is_answer(label):
        return label
    return "yes" if is_yes(label) else "no"


def _rewritten(labels: pa.Array, mask: pa.Array, rewrite: Callable[[str], str]) -> pa.Array:
    """Python sees only the labels under the mask, which are few even in a column of IDs."""
    new = pa.array([rewrite(label) for label in labels.filter(mask).to_pylist()], labels.type)
    return pc.replace_with_mask(labels, mask, new) if len(new) else labels


def _composed(labels: pa.Array) -> pa.Array:
    """An accent stored apart makes the same letter, and a no-break space is a space."""
    foreign = pc.invert(pc.string_is_ascii(labels))
    return _rewritten(
        labels, foreign, lambda label: unicodedata.normalize("NFC", label).replace("\xa0", " ")
    )


def _keys(labels: pa.Array) -> pa.Array:
    lower = pc.ascii_lower(labels)
    odd = pc.or_(pc.invert(pc.ascii_is_printable(lower)), pc.ends_with(lower, "."))
    return _rewritten(lower, pc.or_(odd, pc.match_substring(lower, "  ")), label_key)


def _merged(labels: pa.Array, keys: pa.Array, codes: np.ndarray, case: str | None) -> pa.Array:
    """Give labels with one key their commonest spelling, or refuse if that was not asked for."""
    if keys.equals(labels) or pc.count_distinct(keys) == pc.count_distinct(labels):
        return labels
    counts = np.bincount(codes[codes >= 0], minlength=len(labels))
    table = pd.DataFrame({"label": labels.to_pandas(), "key": keys.to_pandas(), "rows": counts})
    uses = table.groupby(["key", "label"]).rows.sum().reset_index()
    uses = uses.sort_values(["rows", "label"], ascending=False)
    rarer = uses[uses.key.duplicated() & ~uses.key.isin(_WORDS)]
    if case is None and len(rarer):
        alike = uses.label[uses.key == rarer.key.iloc[0]]
        raise Flaw(
            f"the labels {listing(map(repr, alike))} differ only in case or in how they are typed. "
            "Set case='merge' to make them one level, or case='keep' to keep them apart",
            alike.iloc[-1],
        )
    commonest = uses.drop_duplicates("key").set_index("key").label
    return pa.array(table.key.map(commonest), from_pandas=True).cast(labels.type)


def _sorted(levels: pa.Array) -> pa.Array:
    """The levels in alphabetical order, or in numerical order if they are numbers."""
    levels = levels.sort()
    if pc.all(matches(levels[:100], r"-?\d+(\.\d+)?")).as_py():
        with_numbers = pd.to_numeric(levels.to_pandas(), errors="coerce").to_numpy()
        return levels.take(np.argsort(with_numbers, kind="stable"))
    return levels
