"""The options that commands share, and their values as the library takes them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pmlcore.errors import DataError, ModelError

if TYPE_CHECKING:
    from pmlcore.pipeline.tables import Table

_FORMATS = {
    *(".csv", ".tsv", ".tab", ".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".xml"),
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".html", ".htm", ".pdf", ".docx", ".png"),
    *(".parquet", ".parq", ".pq", ".feather", ".arrow", ".orc", ".nc", ".h5", ".npy", ".npz"),
    *(".dta", ".sav", ".zsav", ".sas7bdat", ".xpt", ".rds", ".rdata", ".pkl", ".db", ".sqlite"),
    *(".gz", ".bz2", ".xz", ".zst", ".zip"),
}


def text(metavar: str, help: str, *names: str) -> Any:
    """An option that the help shows as `--name METAVAR`."""
    return Option(*names, metavar=metavar, help=help, show_default=False)


FitPath = Annotated[Path, Argument(metavar="FIT", help="A fit.nc, or the folder that holds it.")]
TablePath = Annotated[
    Path,
    Argument(metavar="TABLE", help="A file, a folder of Parquet files, or - for standard input."),
]
Sheet = Annotated[str | None, text("NAME", "A workbook's sheet. Default: the first table.")]
Encoding = Annotated[str | None, text("NAME", "Such as windows-1250. Default: detected.")]
Decimal = Annotated[str | None, text(".|,", "The decimal mark, where 1,234 could be either.")]
Dayfirst = Annotated[
    bool | None,
    Option("--dayfirst/--monthfirst", help="How to read 01/02/2024.", show_default=False),
]
Case = Annotated[str | None, text("merge|keep", "For labels such as North and north.")]
LastYear = Annotated[int | None, text("YEAR", "The latest year that two digits can mean.")]
Na = Annotated[str | None, text("missing|label", "For a word such as NA among labels.")]
Types = Annotated[
    list[str] | None, text("COLUMN=TYPE", "number, date or factor. Repeat for more columns.")
]
Level = Annotated[float, Option(metavar="P", help="The probability of the intervals.")]


def given(**options: Any) -> dict[str, Any]:
    """The options that were set."""
    return {name: value for name, value in options.items() if value is not None}


def table_at(path: Path, types: list[str] | None = None, **options: Any) -> "Table":
    from pmlcore.pipeline.tables import Table

    kinds = {}
    for pair in types or []:
        column, _, kind = pair.rpartition("=")
        if not column:
            raise DataError(f"--types takes COLUMN=TYPE, such as zip=factor, not {pair!r}.")
        kinds[column] = kind.strip()
    return Table(path.expanduser(), given(types=kinds or None, **options))


def named(choice: str | None) -> Any:
    """Read `name`, or `name(argument=value, ...)`, as what a registry resolves."""
    import ast

    if choice is None or "(" not in choice:
        return choice
    try:
        match ast.parse(choice.strip(), mode="eval").body:
            case ast.Call(func=ast.Name(id=name), args=[], keywords=keywords):
                return {name: {str(k.arg): ast.literal_eval(k.value) for k in keywords}}
    except (SyntaxError, ValueError, TypeError):
        pass
    raise ModelError(
        f"Cannot read {choice!r}. Write a name, or name each argument: normal(mean=0, sd=2.5)."
    )


def times(given: list[str] | None) -> float | list[float] | None:
    """One time, or a list of several. Each value may itself list some, with commas."""
    parts = [part for value in given or () for part in value.split(",")]
    try:
        found = [float(part) for part in parts]
    except ValueError:
        raise ModelError(
            f"--time takes numbers, such as 365,730, not {','.join(parts)!r}."
        ) from None
    return found[0] if len(found) == 1 else found or None


def refuse_overwriting(output: Path | None, *inputs: Path) -> None:
    if output and any(output.expanduser().resolve() == x.expanduser().resolve() for x in inputs):
        raise DataError(f"--out {output} would overwrite an input. Choose another name.")


def refuse_other_format(output: Path | None, written: str, *suffixes: str) -> None:
    """A name must not promise another format than the one that is `written`."""
    if output is None or output.expanduser().is_dir():
        return
    if (suffix := output.suffix.lower()) in _FORMATS and suffix not in suffixes:
        raise DataError(
            f"--out {output} names a {suffix} file, but this command writes {written}. "
            f"Give a name such as {output.stem.partition('.')[0]}{''.join(suffixes[:1])}."
        )
