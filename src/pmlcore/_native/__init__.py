"""The compiled kernels: arrays in, arrays out, with the GIL released.

Every kernel is built once per instruction set. Each package here puts the best folder that
the processor can run on its path, so nothing else needs to know which it is. The environment
variable PMLCORE_ISA names a lower one.
"""

import os
from pathlib import Path

from pmlcore._native.cpu import instruction_sets

INSTRUCTION_SET = os.environ.get("PMLCORE_ISA") or instruction_sets()[-1]
if INSTRUCTION_SET not in instruction_sets():
    raise ImportError(f"PMLCORE_ISA must be one of {instruction_sets()} on this processor.")


def compiled_folder(init_file: str) -> str:
    """Where the kernels of the package with this `__init__.py` are built for the processor."""
    return str(Path(init_file).parent / INSTRUCTION_SET)


__path__.insert(0, compiled_folder(__file__))
