"""The sources keep to the rules in docs/architecture.md, and every header compiles by itself."""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import SOURCE, run

SRC = SOURCE / "src"
SOURCES = sorted(
    str(p.relative_to(SRC)) for p in SRC.rglob("*") if p.suffix in (".c", ".h", ".cu", ".cuh")
)
FAMILIES = {p.name for p in (SRC / "models").iterdir() if p.is_dir()}
# What each folder at the top may include, besides itself and base.
TOPS = {
    "base": set(),
    "file": {"models"},
    "tabulate": {"models"},
    "models": {"common", "file", "tabulate"},
    "common": {"models"},
    "api": {"common", "models"},
    "reference": {"api", "common", "models"},
    "cpu": {"api", "common", "models", "tabulate"},
    "cuda": {"api", "common", "models", "tabulate"},
}
# The same for the folders of kernels, in common, cpu and cuda. A family's may include any.
KERNELS = {
    "search": set(),
    "forces": set(),
    "dense": set(),
    "attention": {"dense"},
    "env_mat": {"search", "forces"},
    "edges": {"search", "forces", "potential"},
    "program": {"forces", "dense", "edges", "potential"},
    "moments": {"forces", "dense", "edges"},
    "potential": {"search", "forces", "dense", "edges"},
}
# These take the arithmetic of whichever back end is being compiled.
SEAMS = {"common/wide.h", "common/env_mat/slot_ops.h", "common/dense/activation.h"}
SEAMS |= {"common/attention/layers.h"}
# The tables of families and of engines.
REGISTERS = {"models/model.c", "models/model.h", "cpu/backend.c", "cuda/host/pack.c"} | {
    "cuda/potential/packed.h",
    "cuda/potential/engine.cuh",
    "cuda/potential/evaluate.cu",
    "reference/engine.h",
    "reference/evaluate.c",
}
# All that the reference shares with the fast paths: a call's arrays, and the model's.
FOR_THE_REFERENCE = (
    r"(reference|api|base)/.*|common/(job|record|view|layout)\.h"
    r"|models/(bounds|choice|family|head|network|potential|(\w+/)?model|\w+/part)\.h"
    r"|common/moments/columns\.h"
)
VARIANT = "-DEVM_REAL_BITS=64 -DEVM_NUMBER_BITS=32 -DEVM_VECTOR_BITS=128 -DEVM_VARIANT=any"
FLAGS = [f"-I{SRC}", f"-I{SOURCE / 'include'}", "-D_POSIX_C_SOURCE=200809L", *VARIANT.split()]


def includes(path):
    return [n for n in re.findall(r'^#include "(.+)"', path.read_text(), re.M) if n != "envmat.h"]


def test_includes_go_one_way():
    for name in SOURCES:
        for included in includes(SRC / name):
            own, other = name.split("/"), included.split("/")
            if name not in SEAMS:
                assert other[0] in TOPS[own[0]] | {own[0], "base"}, (name, included)
            if own[1] in KERNELS and other[1] in KERNELS:
                assert other[1] in KERNELS[own[1]] | {own[1]}, (name, included)
            assert len(own) == 2 or own[1] in {*KERNELS, *FAMILIES, "host"}, name


def test_only_a_familys_folders_and_the_tables_name_it():
    hosts = [p for p in (SOURCE / "integrations").rglob("*") if p.is_file()]
    hosts += [p for p in (SOURCE / "python").rglob("*.py") if "_convert" not in p.parts]
    hosts.remove(SOURCE / "python/envmat/_cli/params.py")  # it reads training scripts
    assert FAMILIES
    for family in FAMILIES:
        others = [SRC / n for n in SOURCES if n.split("/")[1] != family and n not in REGISTERS]
        assert not [p for p in others + hosts if family in p.read_text().lower()]


def test_the_reference_shares_no_code_with_the_fast_paths():
    seen = {name for name in SOURCES if name.startswith("reference/")}
    assert not [name for name in seen if "program" in (SRC / name).read_text()]
    waiting = list(seen)
    while waiting:
        for included in set(includes(SRC / (name := waiting.pop()))) - seen:
            assert re.fullmatch(FOR_THE_REFERENCE, included), (name, included)
            seen.add(included)
            waiting.append(included)


def test_the_fast_paths_define_each_activation_once():
    users = [n for n in SOURCES if "case ACTIVATION_SOFTPLUS" in (SRC / n).read_text()]
    assert users == ["common/dense/activation.h", "reference/network.c"]


def test_nothing_else_reaches_into_the_library():
    for folder in ("bench", "examples", "integrations", "support"):
        for path in (SOURCE / folder).rglob("*.[ch]*"):
            if path.suffix in (".c", ".h", ".cpp"):
                assert not set(SOURCES) & set(includes(path)), path


def compile_each(headers, command, folder):
    """Through the build's cache, if it has one."""
    launcher = os.environ.get("CMAKE_C_COMPILER_LAUNCHER", "").split()

    def compile_one(header):
        unit = header.replace("/", "_")
        (folder / unit).write_text(f'#include "{header}"\n')
        run(
            *launcher,
            *command,
            *FLAGS,
            "-c",
            unit,
            "-o",
            f"{unit}.o",
            cwd=folder,
            CCACHE_BASEDIR="",
        )

    assert headers
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(compile_one, headers))


def test_each_c_header_compiles_alone(tmp_path):
    headers = [n for n in SOURCES if n.endswith(".h") and not n.startswith("cuda/")]
    compile_each(headers, ["cc", "-std=c11", "-fopenmp", "-Werror=implicit", "-x", "c"], tmp_path)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
def test_each_cuda_header_compiles_alone(tmp_path):
    headers = [n for n in SOURCES if n.startswith("cuda/")]
    compile_each([n for n in headers if n.endswith(".h")], ["nvcc", "-x", "c"], tmp_path)
    cuda = ["nvcc", "-std=c++17", "-arch=compute_90", "-Xcicc=-O0", "-x", "cu"]
    compile_each([n for n in headers if n.endswith(".cuh")], cuda, tmp_path)
