"""Compiles the runtime's per-frame loops. The rest of the build is defined in pyproject.toml.

A module is compiled if it imports `cython`. PAR_EDGE_BOUNDS_CHECK=1 builds with index checks.
"""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

SOURCE_DIRECTORY = Path("runtime")
SHARED_MODULE = "par_runtime._cython_shared"  # holds the memoryview code once for all modules
CHECKS_BOUNDS = os.environ.get("PAR_EDGE_BOUNDS_CHECK") == "1"
BUILD_DIRECTORY = Path("build", "checked" if CHECKS_BOUNDS else "release")
# Without fused multiply-add, every CPU architecture rounds alike. The last two allow vectorization.
GCC_FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
COMPILER_FLAGS = [] if sys.platform == "win32" else GCC_FLAGS


def create_extension(name: str, source: Path) -> Extension:
    return Extension(name, [source.as_posix()], extra_compile_args=COMPILER_FLAGS)


extensions = [
    create_extension(".".join(path.relative_to(SOURCE_DIRECTORY).with_suffix("").parts), path)
    for path in sorted(SOURCE_DIRECTORY.rglob("*.py"))
    if "import cython" in path.read_text(encoding="utf-8").splitlines()
]
BUILD_DIRECTORY.mkdir(parents=True, exist_ok=True)
extensions.append(create_extension(SHARED_MODULE, BUILD_DIRECTORY / "_cython_shared.c"))

setup(
    ext_modules=cythonize(
        extensions,
        build_dir=str(BUILD_DIRECTORY),
        include_path=[str(SOURCE_DIRECTORY)],
        shared_utility_qualified_name=SHARED_MODULE,
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKS_BOUNDS,
            "initializedcheck": CHECKS_BOUNDS,
            "wraparound": False,
            "cdivision": True,
            "cpow": True,
        },
    ),
    options={
        "build": {"build_base": str(BUILD_DIRECTORY)},
        "build_ext": {"parallel": os.cpu_count()},
    },
)
