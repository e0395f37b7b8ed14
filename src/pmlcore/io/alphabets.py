"""How well the words of a text are spelt, if it was decoded by the right code page."""

# ruff: noqa: RUF001

import re
from collections.abc import Collection

_WORD = re.compile(r"[^\x00-@\[-`{-\x7f]+")  # ASCII letters, and all that is not ASCII.
_BEFORE, _AFTER = "€¥§©±÷¼½¾«»“„‘¿¡", "€¥¢§©®™ºª±÷¹²³¼½¾«»“”‘‰"  # The signs at a word's ends.
_JOINS = re.compile("£(?!\\w{3})|[\xa0\xad’´–—·•…°µ×∕・\u3000-\u303f！％（），／：；？～]")
# Between letters, the last few are as likely to be letters of another page.
_PUNCTUATION = re.compile("[\xa0†•…’€™©®°×÷§¶¬«»µ·‰]|(?<![a-z])[–—±‘“”„]|[–—±‘“”„](?![a-z])")
_UNIT = re.compile("[A-Za-z]{0,2}[²³ºª]|[£¼½¾][A-Za-z]{0,2}|£[mb]illion|[àØ]")
_VOWEL = "[aeiouyáéíóúýäěůąęėįųūāēī]"


def _latin(*accents: str) -> list[str]:
    return [f"(?=.*[a-z]|.$)(?:[a-z]|{letters})++" for letters in accents]


def _consonants(letters: str) -> str:
    """A pattern for these letters beside a vowel, or beside an r or an l that serves as one."""
    return f"(?:(?<={_VOWEL})|(?<=[^aeiou][rl])|(?=.{_VOWEL}|.[rl]))[{letters}]"


# Each language's letters, with the places in a word where they can stand.
_WESTERN = _latin(
    "[éô]|[àù]$|è(?=[^aeiou]+e|s$)|ç(?=[aou])|œ(?=[uil])|(?<=[aeiou])[ëïü]"  # French and Dutch
    "|ê|â(?=[cflmnpqtv]|[bg][elr])|î(?=[cmt]|le|n[eé])|û(?=[ctnr]|le|$)",
    "[äöüßéåóøšž]|æ(?![aoáí])",  # German and Nordic
    "[áéíóúü]|ñ(?=[aeiouáéíóú])|^ñ$",  # Spanish and Irish
    "[áéêíóôú]|^à|â(?=m|n[^aeou])|ã(?=[eos]|$)|ç(?=[aouãõáóú])|õ(?=e)",  # Portuguese
    "[àéíóúü]|(?<![aeo])[èò](?![aouáí])|[ìù]$|ç(?=[aouà]|$)|(?<=[aeiou])ï",  # Italian and Catalan
    "[áéíóúýö]|æ(?!$)|^þ(?!e)|þ(?=[óúr])|(?<=[aeiouyáéíóúýæörfg])ð",  # Icelandic
)
_CYRILLIC = ["(?![ыь])(?=.*[аеёиоуыэюяіїєъ]|.{1,4}$)[а-яёіїєґђјљњћџўѓќѕ]+"]
_LANGUAGES = {
    "cp1252": _WESTERN,
    "mac-roman": _WESTERN,
    "cp1254": _latin("[çıİöşüâ]|[îû]$|(?<=[aeıioöuü])ğ"),
    "cp1250": _latin(
        "[áéíóúäôšžľ]|ý(?=ch|[mš]|$)|(?<=[blmrtv])ý|"  # Czech and Slovak
        "(?<=[bfmnptv])ě|dě(?!$)|(?<=.)ů(?=.)|(?<=[bcklntvřz])ů"
        f"|{_consonants('čřďťň')}|^č",
        "[óąęłśźż]|(?<=[aeiouyąęóś])[ćń](?![aeiouy])|^ć",  # Polish
        "[áéíóöőúüű]",  # Hungarian
        "[ăâîşţ]",  # Romanian
        f"[šž]|{_consonants('čćđ')}",  # Croatian and Slovene
    ),
    "cp1257": _latin(
        f"[āēīūšž]|{_consonants('čņķ')}|[ļģ](?={_VOWEL})|(?<![ao])ļ",  # Latvian
        f"[šųūž]|^į|(?<![aeiou])ė|[ąę](?=[jsšž])|{_consonants('č')}",  # Lithuanian
        "[äöüõšž]",  # Estonian
    ),
    "cp1251": _CYRILLIC,
    "koi8-r": _CYRILLIC,
    "cp1253": ["(?-i:(?!.*ς.|.*σ$|[Α-ω][α-ω]{4,}$))[ΐά-ώ]+"],
    "cp1255": ["(?!.*[ךםןףץ].|.+[כמנצ]$)[\u05b0-\u05f4]+"],
    "cp1256": ["(?!.*ة[ء-ي])[،؟ء-\u06d2]+"],
    "cp874": ["[ก-ฮเ-ไ][ก-\u0e4e]*"],
    "cp932": ["[ぁ-ヿ一-鿿]+|[\uff66-\uff9f]{3,}"],
    "cp949": ["[가-힣]+"],
    "gb18030": ["[一-鿿]+"],
    "cp950": ["[一-鿿]+"],
}
# Most pairs of bytes mean something in these. Everyday text keeps to an older and smaller set.
_EVERYDAY = {"cp949": "iso2022_kr", "gb18030": "gb2312"}

CODE_PAGES = tuple(_LANGUAGES)


def foreign_words(text: str) -> set[str]:
    """The words that are not plain ASCII."""
    return {word for word in set(_WORD.findall(text)) if not word.isascii()}


def are_signs(words: Collection[str]) -> bool:
    """Whether words of a Western text leave ASCII only for punctuation, or as m² and £k do."""
    parts = (part for word in words for part in _PUNCTUATION.split(word))
    return all(part.isascii() or _UNIT.fullmatch(part) for part in parts)


def well_spelt(words: Collection[str], code_page: str) -> float:
    """From 0 to 1. A word counts fully in the text's main language, and half in another."""
    languages = _LANGUAGES[code_page]
    spelt = [{word for word in words if _spells(word, x, code_page)} for x in languages]
    return (max(map(len, spelt)) + len(set().union(*spelt))) / (2 * len(words))


def _spells(word: str, language: str, code_page: str) -> bool:
    everyday = _EVERYDAY.get(code_page, code_page)
    parts = (part.lstrip(_BEFORE).rstrip(_AFTER) for part in _JOINS.split(word))
    return all(
        re.fullmatch(language, part, re.IGNORECASE)
        and (part.isupper() or not any(c.isupper() and c > "z" for c in part[1:]))
        and part.encode(everyday, "ignore").decode(everyday) == part
        for part in parts
        if not part.isascii()
    )
