"""Checks of a transform's options, and of what a saved fit says that it learned."""

from typing import Any

from pmlcore.formula.limits import MAX_DEGREE


def require(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)


def are_numbers(values: Any) -> bool:
    return isinstance(values, list) and all(
        type(value) in (int, float) and abs(value) < 1e308 for value in values
    )


def are_labels(values: Any) -> bool:
    return (
        isinstance(values, list)
        and len(values) > 0
        and all(isinstance(value, str | int | float) for value in values)
    )


def is_whole(value: Any, least: int, most: int) -> bool:
    return type(value) is int and least <= value <= most


def require_degree(degree: Any, least: int) -> None:
    message = f"the degree must be a whole number from {least} to the limit of {MAX_DEGREE}"
    require(is_whole(degree, least, MAX_DEGREE), message)
