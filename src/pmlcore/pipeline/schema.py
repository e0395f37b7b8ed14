"""Check a config against workflow/schemas/config.schema.yaml, in the user's terms."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

import yaml
from jsonschema import Draft202012Validator, ValidationError, validators

from pmlcore.errors import DataError, PmlError, listing, shown, suggestion
from pmlcore.families import FAMILIES
from pmlcore.inference import find_method
from pmlcore.pipeline.bundle import ROOT
from pmlcore.pipeline.document import Document
from pmlcore.pipeline.kinds import KINDS, loss_of_folds, named_loss
from pmlcore.pipeline.studies import study_names
from pmlcore.priors import PRIORS, SCALE_PRIORS

# What the pipeline itself writes beside the folders that users name.
_TAKEN = {"studies", "index.html", "report.html", "columns.csv", "simulated.csv", "truth.csv"}
_COMMA = "Put quotes around a value that holds a comma."
_KINDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "indented `name: value` lines",
}


def _check_folder_names(names: Iterable[str]) -> None:
    """Each name becomes a folder, which must be its own on any file system."""
    seen: dict[str, str] = {}
    for name in names if isinstance(names, dict) else ():
        folded = unicodedata.normalize("NFKC", name).casefold()
        letters = "".join(c for c in name if not unicodedata.category(c).startswith("M"))
        if not re.fullmatch(r"\w[\w .+()-]*(?<!\.)", letters) or len(name.encode()) > 100:
            raise DataError(
                f"{name!r} cannot name a folder of results. Start with a letter or digit, and use "
                "at most 100 bytes of letters, digits, spaces and _ - + . ( )"
            )
        if folded in _TAKEN:
            raise DataError(f"pmlcore's own results use the name {name!r}. Choose another.")
        if seen.setdefault(folded, name) != name:
            raise DataError(
                f"{seen[folded]!r} and {name!r} would share a folder where case is ignored. "
                "Rename one."
            )


def _check_kind(kind: Any) -> None:
    if kind not in KINDS:
        raise DataError(f"There is no kind of model {kind!r}. {suggestion(kind, KINDS)}")


# What `format:` means in the schema. The registries hold the choices, so the schema lists none.
FORMATS: dict[str, Callable[[Any], object]] = {
    "family": FAMILIES.resolve,
    "prior": PRIORS.resolve,
    "scale prior": SCALE_PRIORS.resolve,
    "method": find_method,
    "kind": _check_kind,
    "loss": named_loss,
    "loss of folds": loss_of_folds,
    "folder names": _check_folder_names,
    "study": study_names,
}


@cache
def schema() -> dict[str, Any]:
    return yaml.safe_load((ROOT / "workflow/schemas/config.schema.yaml").read_bytes())


def validate(document: Document) -> None:
    """Raise the first fault. A misspelt key comes first, since it explains a missing one."""
    validator = validators.extend(Draft202012Validator, {"format": _format})(document.schema)
    errors = validator.iter_errors(document.values or {})
    error = min(errors, key=lambda e: e.validator != "additionalProperties", default=None)
    if error is None:
        return
    if error.validator == "additionalProperties":
        known = _rules(error)["properties"]
        key = next(key for key in error.instance if key not in known)
        hint = suggestion(key, known)
        if error.instance[key] is None and re.search(r"[ ()+]", key):
            hint = _COMMA
        raise document.fault([*error.path, key], f"There is no setting {key!r}. {hint}")
    raise document.fault(error.path, _explain(error))


def _format(_: Any, name: str, value: Any, __: Any) -> Iterator[ValidationError]:
    try:
        FORMATS[name](value)
    except PmlError as error:
        yield ValidationError(str(error))
    except (TypeError, ValueError):
        yield ValidationError(
            f"{shown(value)} is not a {name}. Write name, or {{name: {{arguments}}}}."
        )


def _rules(error: ValidationError) -> Any:
    return error.schema


def _explain(error: ValidationError) -> str:
    rule: Any = error.validator_value
    given: Any = error.instance
    match error.validator:
        case "required":
            key = next(key for key in rule if key not in given)
            return f"`{key}` is missing: {_rules(error)['properties'][key]['description']}."
        case "type":
            kinds = " or ".join(map(_KINDS.__getitem__, [rule] if isinstance(rule, str) else rule))
            found = "nothing" if given is None else f"{given!r:.60}"
            hint = f" {_COMMA}" * (given is None and "string" in rule)
            return f"Expected {kinds}, but found {found}.{hint}"
        case "enum":
            return f"{shown(given)} is not a choice. {suggestion(given, rule)}"
        case "minimum":
            return f"This must be at least {rule:,}, not {given}."
        case "maximum":
            return f"This must be at most {rule:,}, not {given}."
        case "minProperties" | "minLength" | "minItems":
            return "This is empty."
        case "oneOf":
            keys = listing(f"`{option['required'][0]}`" for option in rule)
            return f"Give exactly one of {keys}."
    return error.message
