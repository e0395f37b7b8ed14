"""A YAML file as plain values, typed by a schema and not by how they look.

YAML alone reads `no` as false, `007` as seven and `1e-3` as text, and keeps the last of two equal
keys. Here a key is always text, and a value is text wherever the schema asks for text.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from pmlcore.errors import DataError

Place = tuple[str | int, ...]

MAX_VALUES = 1_000_000  # Nested aliases let a short file stand for billions.
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Document:
    """`values` is the file's content, and `fault` blames a place in it."""

    def __init__(self, path: Path, schema: Mapping[str, Any]) -> None:
        self.path, self.schema = path, schema
        self.lines: dict[Place, int] = {}
        try:
            node = yaml.compose(path.read_bytes(), yaml.SafeLoader)
            self.values: Any = node and self._value(node, schema, ())
        except FileNotFoundError:
            raise DataError(f"There is no file {path}. `pmlcore init TABLE` writes one.") from None
        except OSError as error:
            raise DataError(f"Cannot read {path}: {error.strerror}.") from None
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            raise DataError(
                f"{path}, line {mark.line + 1 if mark else 1}: this is not YAML ({error.problem}). "
                "Indent and follow each colon with plain spaces, not tabs or non-breaking ones, "
                "and put single quotes around formulas and paths."
            ) from None
        except yaml.YAMLError:
            raise DataError(f"{path} is not text in UTF-8. Save it as that.") from None
        except RecursionError:
            raise DataError(f"{path} is nested too deeply, or refers to itself.") from None

    def fault(self, place: Sequence[str | int], problem: str) -> DataError:
        """An error that names the file, the line and the setting."""
        line = f", line {self.lines[tuple(place)]}" if tuple(place) in self.lines else ""
        setting = f" ({' > '.join(map(str, place))})" if place else ""
        return DataError(f"{self.path}{line}{setting}: {problem}")

    def override(self, settings: Mapping[str, Any]) -> None:
        """Replace top-level settings by those of `--config`, which leaves `true` as text."""
        for key, value in settings.items():
            self.values[key] = _TRUTHS.get(value, value) if isinstance(value, str) else value
            self.lines.pop((key,), None)

    def _value(self, node: yaml.Node, schema: Mapping[str, Any], place: Place) -> Any:
        if len(self.lines) > MAX_VALUES:
            raise self.fault((), f"It holds more than {MAX_VALUES:,} values. Split it.")
        self.lines.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, yaml.ScalarNode):
            return _scalar(node, schema.get("type", ()))
        if isinstance(node, yaml.SequenceNode):
            inner = schema.get("items", {})
            return [self._value(item, inner, (*place, i)) for i, item in enumerate(node.value)]

        settings, values = schema.get("properties", {}), {}
        for key, (line, child) in self._entries(node, place).items():
            self.lines[*place, key] = line
            inner = settings.get(key) or schema.get("additionalProperties") or {}
            value = self._value(child, inner, (*place, key))
            if value is not None or key not in settings:  # A setting left blank is not set.
                values[key] = value
        return values

    def _entries(self, node: yaml.Node, place: Place) -> dict[str, tuple[int, yaml.Node]]:
        """A mapping's lines and nodes by key, with those that `<<` merges into it."""
        if not isinstance(node, yaml.MappingNode):
            raise self.fault(place, "`<<` needs settings to merge, such as `<<: *common`.")
        own: dict[str, tuple[int, yaml.Node]] = {}
        merged: dict[str, tuple[int, yaml.Node]] = {}
        for key, child in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise self.fault(place, f"Line {line} needs quotes around its braces or brackets.")
            if key.tag.endswith(":merge"):
                for source in child.value if isinstance(child, yaml.SequenceNode) else [child]:
                    merged = self._entries(source, place) | merged
            elif (name := key.value.strip()) in own:
                twice = f"{name!r} is given twice, on lines {own[name][0]} and {line}."
                raise self.fault(place, f"{twice} Remove or rename one.")
            else:
                own[name] = line, child
        return merged | own


def _scalar(node: yaml.ScalarNode, wanted: str | Sequence[str]) -> Any:
    text, quoted = node.value.strip(), node.style is not None
    if node.tag.endswith(":null"):
        return None
    if wanted == "boolean":
        return _TRUTHS.get(text.lower(), text)
    counts = "integer" in wanted or "number" in wanted
    if wanted == "string" or (quoted and not counts):
        return text
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        number = float(text.replace(".inf", "inf"))
        return int(number) if wanted == "integer" and number.is_integer() else number
    return {"true": True, "false": False}.get(text.lower(), text)
