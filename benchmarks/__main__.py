"""Run groups of benchmarks and save their results, or put saved results on the speed page."""

import argparse
import os
import sys
import time
import traceback

from benchmarks import page, peers
from benchmarks.groups import GROUPS, run_group
from benchmarks.measuring import ROOT, isolated

ONE_THREAD = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    "RAYON_NUM_THREADS": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all of: {', '.join(GROUPS)}")
    parser.add_argument("--quick", action="store_true", help="try the harness on tiny sizes")
    parser.add_argument("--page", action="store_true", help="put saved results in docs/speed.md")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in GROUPS]:
        parser.error(f"There is no group {unknown[0]!r}. Choose from {', '.join(GROUPS)}.")
    folder = ROOT / "results/bench"
    if options.page:
        if not any(folder.glob("*.json")):
            parser.error("No results are saved. Run the benchmarks first.")
        page.publish(folder, ROOT / "benchmarks/published.json", ROOT / "docs/speed.md")
        return 0
    if not peers.PYTHON.exists():
        parser.error("The peers are not installed. Run `make bench`.")
    for package in sorted(peers.R_PACKAGES - {*peers.r_versions()}):
        print(f"Skipping {package}: it or R is not installed.")

    os.environ.update(ONE_THREAD)
    failed = []
    for name in options.names or GROUPS:
        print(f"\n{name}", flush=True)
        started = time.perf_counter()
        try:
            isolated(run_group, name, options.quick, folder / f"{name}.json")
        except Exception:
            traceback.print_exc()
            failed.append(name)
        print(f"  {time.perf_counter() - started:.0f} s", flush=True)
    if failed:
        print(f"\nThese groups failed: {', '.join(failed)}", file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
