"""Build the Cython kernels. The package's metadata is in pyproject.toml.

Each kernel is translated to C once and compiled once per instruction set, into
a folder `<set>/` beside its source. `pmlcore._native` picks the folder when it is imported.

PMLCORE_SANITIZE=<set> builds that set alone, with bounds checks, AddressSanitizer and UBSan.
"""

import os
import platform
import shutil
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup
from setuptools.command.build import build
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

NATIVE = Path("src/pmlcore/_native")
SANITIZE = os.environ.get("PMLCORE_SANITIZE")
GENERATED = Path("build", "checked" if SANITIZE else "cython")

INSTRUCTION_SETS: dict[str, list[str]] = {"baseline": []}
if platform.machine() == "x86_64":
    INSTRUCTION_SETS["avx2"] = ["-march=x86-64-v3"]
    INSTRUCTION_SETS["avx512"] = ["-march=x86-64-v4", "-mprefer-vector-width=512"]
if SANITIZE:
    INSTRUCTION_SETS = {SANITIZE: INSTRUCTION_SETS[SANITIZE]}

# Loops vectorize once they may ignore errno and traps. -ffast-math would change the answers.
COMPILE = [
    "-O3",
    "-g0",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-ffp-contract=fast",
    "-fno-wrapv",
]
CHECKS = ["-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if SANITIZE else []


def translate() -> dict[str, Path]:
    """Turn every .pyx file into C, with Cython's memoryview code in one shared module."""
    shared = "pmlcore._native._cyutility"
    sources = [
        Extension(".".join(path.with_suffix("").parts[1:]), [str(path)])
        for path in NATIVE.rglob("*.pyx")
    ]
    modules = cythonize(
        [*sources, Extension(shared, sources=[])],
        build_dir=str(GENERATED),
        include_path=["src"],
        shared_utility_qualified_name=shared,
        compiler_directives={
            "language_level": 3,
            "boundscheck": bool(SANITIZE),
            "initializedcheck": bool(SANITIZE),
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
            "binding": False,
        },
    )
    return {module.name: Path(module.sources[0]) for module in modules}


def extension(name: str, source: Path, instruction_set: str | None) -> Extension:
    """Describe one compilation of a kernel."""
    depends = [str(source), *map(str, NATIVE.glob("*.h"))]
    if instruction_set:
        # Object files are named after their sources, so each compilation needs its own.
        package, _, kernel = name.rpartition(".")
        name = f"{package}.{instruction_set}.{kernel}"
        alias = GENERATED / f"{name}.c"
        if not alias.exists():
            alias.write_text(f'#include "{source.relative_to(GENERATED).as_posix()}"\n')
        source = alias
    return Extension(
        name,
        [str(source)],
        depends=depends,
        include_dirs=[str(NATIVE), numpy.get_include()],
        library_dirs=[str(Path(numpy.__file__).parent / "random" / "lib")],
        libraries=["npyrandom", "m"],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=COMPILE + INSTRUCTION_SETS.get(instruction_set or "", []) + CHECKS,
        extra_link_args=CHECKS,
    )


def extensions() -> list[Extension]:
    """List every compilation. What runs before the set is chosen is compiled once, plainly."""
    kernels = translate()
    first = "pmlcore._native.cpu", "pmlcore._native._cyutility"
    plain = [extension(name, kernels.pop(name), None) for name in first]
    return plain + [extension(*kernel, s) for kernel in kernels.items() for s in INSTRUCTION_SETS]


class BuildKernels(build_ext):
    """Compile on every core, and make the instruction sets' folders for a build in place."""

    def run(self) -> None:
        self.parallel = self.parallel or os.cpu_count()
        if self.editable_mode:
            # pip offers a scratch folder. In the usual one, only what has changed is rebuilt.
            usual = build(self.distribution)
            usual.finalize_options()
            self.build_lib = usual.build_platlib
        if self.inplace:
            for kernel in self.extensions:
                Path("src", *kernel.name.split(".")[:-1]).mkdir(exist_ok=True)
        super().run()


class BundleWorkflow(build_py):
    """Copy the workflow into the built package, so that `pmlcore run` needs no checkout."""

    def run(self) -> None:
        super().run()
        if self.editable_mode:
            return
        bundled = Path(self.build_lib, "pmlcore", "bundled")
        shutil.rmtree(bundled, ignore_errors=True)
        for folder in ("workflow", "profiles"):
            shutil.copytree(folder, bundled / folder, ignore=shutil.ignore_patterns("__pycache__"))
        for file in ("Snakefile", "environment.yml"):
            shutil.copy(file, bundled)


setup(
    packages=find_packages("src"),
    package_dir={"": "src"},
    package_data={"": ["py.typed", "*.pyi", "templates/*"]},
    include_package_data=False,
    ext_modules=extensions(),
    cmdclass={"build_ext": BuildKernels, "build_py": BundleWorkflow},
)
