#!/usr/bin/env bash
# Run the kernels' tests with bounds checks, AddressSanitizer and UBSan. Needs gcc.
# PMLCORE_ISA picks the instruction set; the default is this processor's best.
set -euo pipefail
cd "$(dirname "$0")/.."

PMLCORE_ISA=$(python -c "from pmlcore._native import INSTRUCTION_SET; print(INSTRUCTION_SET)")
export PMLCORE_ISA
PMLCORE_SANITIZE=$PMLCORE_ISA python setup.py --quiet build \
    --build-lib build/sanitized --build-temp build/sanitized-objects

# The sanitizer must be loaded before Python, and it intercepts C++ exceptions, which SciPy throws.
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" \
ASAN_OPTIONS=detect_leaks=0 PYTHONPATH=build/sanitized OPENBLAS_NUM_THREADS=1 \
    python -m pytest --quiet --numprocesses auto --capture=sys \
    --ignore tests/native/test_instruction_sets.py \
    tests/native tests/test_random.py tests/losses tests/families tests/inference tests/mixtures \
    tests/survival tests/nonparametric
