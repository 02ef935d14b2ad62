"""The sources keep to what docs/architecture.md says each folder may include, and every header
compiles by itself."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import SOURCE, run

SRC = SOURCE / "src"
SOURCES = sorted(p for p in SRC.rglob("*") if p.suffix in (".c", ".h", ".cu", ".cuh"))
STAGES = {"search": set(), "forces": set()} | {
    stage: {"search", "forces"} for stage in ("descriptor", "potential")
}
FOLDERS = {
    "common": {"model"},
    "model": {"common", "core"},
    "core": {"common", "model"},
    "cpu": {"common", "core", "model"},
    "cuda": {"common", "core", "model"},
}
# These take the vectors of whichever back end is being compiled.
SEAMS = {"common/wide.h", "common/env_mat/slot_ops.h"}
VARIANT = "-DEVM_REAL_BITS=64 -DEVM_NUMBER_BITS=32 -DEVM_VECTOR_BITS=128 -DEVM_VARIANT=any"
FLAGS = [f"-I{SRC}", f"-I{SOURCE / 'include'}", "-D_POSIX_C_SOURCE=200809L", *VARIANT.split()]


def includes(path):
    return re.findall(r'^#include "(.+)"', path.read_text(), re.M)


def test_includes_go_one_way():
    for path in SOURCES:
        name = path.relative_to(SRC)
        for included in (n for n in includes(path) if n != "envmat.h"):
            own, other = name.parts, included.split("/")
            if other[0] != own[0] and str(name) not in SEAMS:
                assert other[0] in FOLDERS[own[0]], (name, included)
            if own[0] == "model" and other[0] == "core":
                assert included == "base/error.h", name
            if own[1] in STAGES and other[1] in STAGES and other[1] != own[1]:
                assert other[1] in STAGES[own[1]], (name, included)
            if own[1] not in STAGES and own[1] not in ("host", "reference", "backend.c"):
                assert other[1] not in STAGES, (name, included)


def test_nothing_else_reaches_into_the_library():
    inner = {str(path.relative_to(SRC)) for path in SOURCES}
    for folder in ("bench", "examples", "integrations", "support"):
        for path in (SOURCE / folder).rglob("*.[ch]*"):
            if path.suffix in (".c", ".h", ".cpp"):
                assert not inner & set(includes(path)), path


def compile_each(headers, command, folder):
    def compile_one(header):
        unit = folder / str(header.relative_to(SRC)).replace("/", "_")
        unit.write_text(f'#include "{header}"\n')
        run(*command, *FLAGS, unit, "-o", f"{unit}.out")

    assert headers
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(compile_one, headers))


def test_each_c_header_compiles_alone(tmp_path):
    headers = [p for p in SOURCES if p.suffix == ".h" and "cuda" not in p.relative_to(SRC).parts]
    compile_each(headers, ["cc", "-std=c11", "-fopenmp", "-Werror=implicit", "-S", "-xc"], tmp_path)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
def test_each_cuda_header_compiles_alone(tmp_path):
    headers = [p for p in SOURCES if "cuda" in p.relative_to(SRC).parts]
    compile_each([p for p in headers if p.suffix == ".h"], ["nvcc", "-c", "-x", "c"], tmp_path)
    cuda = ["nvcc", "-std=c++17", "-arch=sm_90", "-ptx", "-Xcicc=-O0", "-x", "cu"]
    compile_each([p for p in headers if p.suffix == ".cuh"], cuda, tmp_path)
