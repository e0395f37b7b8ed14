"""Linear predictors, expected responses and their summaries, along each row's draws."""

from pmlcore._native import compiled_folder

__path__.insert(0, compiled_folder(__file__))
