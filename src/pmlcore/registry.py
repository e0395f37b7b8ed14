"""Frozen dataclasses that can be named in a config, a command or a saved fit."""

import inspect
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, Generic, TypeVar, cast

import numpy as np

from pmlcore.errors import ModelError, listing, shown, suggestion

T = TypeVar("T")


class Registry(Generic[T]):
    """The classes of one kind by their `name`. An instance is written as {name: {arguments}}.

    `aliases` are other names that are accepted, and `synonyms` those that earn a suggestion.
    """

    def __init__(
        self,
        kind: str,
        *classes: type[T],
        aliases: Mapping[str, str] | None = None,
        synonyms: Mapping[str, str] | None = None,
    ) -> None:
        self.kind, self.aliases, self.synonyms = kind, aliases or {}, synonyms or {}
        self.classes = {cls.name: cls for cls in classes}  # type: ignore[attr-defined]

    def resolve(self, given: Any) -> T:
        """Take an instance, a name, or a mapping of one name to its arguments."""
        if isinstance(given, tuple(self.classes.values())):
            return cast(T, given)
        if isinstance(given, str):
            return self._build(given, {})
        if isinstance(given, Mapping) and len(given) == 1:
            ((name, arguments),) = given.items()
            return self._build(name, arguments or {})
        choices = listing((f"{cls.__name__}()" for cls in self.classes.values()), most=30)
        raise ModelError(f"{shown(given)} is not a {self.kind}. Use one of {choices}.")

    def to_plain(self, instance: Any) -> dict[str, dict[str, Any]]:
        """Write an instance as JSON values that `resolve` reads back."""
        given = (field.name for field in fields(instance) if field.init and field.repr)
        return {instance.name: {name: _plain(getattr(instance, name)) for name in given}}

    def _build(self, name: str, arguments: Any) -> T:
        if (name := self.aliases.get(name, name)) not in self.classes:
            hint = suggestion(name, [*self.classes, *self.aliases], self.synonyms)
            raise ModelError(f"There is no {self.kind} {shown(name)}. {hint}")
        cls = self.classes[name]
        try:
            inspect.signature(cls).bind(**arguments)
        except TypeError as error:
            link = isinstance(arguments, Mapping) and str(arguments.get("link"))
            hint = f" Did you mean {link!r}?" if link in self.classes else ""
            raise ModelError(f"The {self.kind} {name!r} cannot be made: {error}.{hint}") from None
        return cls(**arguments)


def _plain(value: Any) -> Any:
    if hasattr(value, "keys"):
        return {str(key): _plain(value[key]) for key in value.keys()}  # noqa: SIM118 (a Series)
    return np.asarray(value).tolist()
