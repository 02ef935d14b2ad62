"""Programs outside the checkout use envmat in each of the ways that docs/linking.md gives."""

import json
import os
import re
import shutil
import sys
import tarfile

import pytest
from support import BUILD, CACHED_IN_TMP, SOURCE, run

import envmat

ANSWER = "nearest H: 1.0363"


@pytest.fixture(scope="module", params=["cmake --install", "cpack"])
def prefix(request, tmp_path_factory):
    """An installation that has been moved."""
    folder = tmp_path_factory.mktemp("prefix")
    if request.param == "cpack":
        run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder / "archives")
        with tarfile.open(next(folder.glob("archives/*.tar.gz"))) as archive:
            archive.extractall(folder / "first", filter="tar")
        return next((folder / "first").iterdir()).rename(folder / "moved")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def build_consumer(folder, lines, target, *options):
    shutil.copy(SOURCE / "examples" / "minimal.c", folder)
    (folder / "CMakeLists.txt").write_text(f"""
cmake_minimum_required(VERSION 3.25)
project(consumer C)
{lines}
add_executable(consumer minimal.c)
target_link_libraries(consumer PRIVATE {target})
""")
    run("cmake", "-S", folder, "-B", folder / "build", *options)
    run("cmake", "--build", folder / "build", "-j", 2, **CACHED_IN_TMP)
    assert ANSWER in run(folder / "build" / "consumer").stdout


def test_what_is_installed(prefix):
    names = {path.name for path in prefix.rglob("*")}
    versioned = f"libenvmat.so.{envmat.__version__}"
    assert names >= {"envmat.h", "libenvmat.a", "libenvmat.so.0", versioned, "envmat.pc"}
    assert ("envmatplugin.so" in names) == (BUILD / "integrations/lammps/envmatplugin.so").exists()
    assert not [name for name in names if "example" in name or "test" in name]
    for path in [*prefix.rglob("*.cmake"), *prefix.rglob("*.pc")]:
        assert str(SOURCE) not in path.read_text() and "first" not in path.read_text()


@pytest.mark.parametrize("static", [False, True])
def test_find_package(prefix, static, tmp_path):
    find = f"find_package(envmat 0.1 REQUIRED {'static' * static})"
    target = "envmat::envmat" + "_static" * static
    build_consumer(tmp_path, find, target, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert ("libenvmat" in run("ldd", tmp_path / "build" / "consumer").stdout) != static


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="pkg-config is not installed")
@pytest.mark.parametrize("static", [False, True])
def test_pkg_config(prefix, static, tmp_path):
    folder = next(prefix.rglob("pkgconfig"))
    query = "pkg-config", "--cflags", "--libs", *["--static"] * static, "envmat"
    flags = run(*query, PKG_CONFIG_PATH=folder).stdout
    flags = flags.replace("-lenvmat", "-l:libenvmat.a") if static else flags
    run("cc", SOURCE / "examples" / "minimal.c", *flags.split(), "-o", tmp_path / "consumer")
    assert ANSWER in run(tmp_path / "consumer", LD_LIBRARY_PATH=folder.parent).stdout


@pytest.mark.parametrize("way", ["add_subdirectory", "FetchContent"])
def test_as_part_of_a_build(repository, way, tmp_path):
    lines = {
        "add_subdirectory": f"add_subdirectory({repository} envmat)",
        "FetchContent": f"""include(FetchContent)
FetchContent_Declare(envmat GIT_REPOSITORY file://{repository} GIT_TAG main)
FetchContent_MakeAvailable(envmat)""",
    }
    build_consumer(tmp_path, lines[way], "envmat::envmat", "-DENVMAT_CUDA=OFF")
    targets = run("cmake", "--build", tmp_path / "build", "--target", "help").stdout
    assert not [word for word in ("test", "sweep", "deepmd", "python") if word in targets]


def test_as_part_of_a_cuda_12_project(tmp_path):
    """It is only configured, since the kernels take minutes to compile."""
    if "ENVMAT_CUDA12" not in os.environ:
        pytest.skip("ENVMAT_CUDA12 does not name the folder of a CUDA 12 before 12.8")
    cuda = os.environ["ENVMAT_CUDA12"]
    (tmp_path / "own.cu").touch()
    (tmp_path / "CMakeLists.txt").write_text(f"""
cmake_minimum_required(VERSION 3.25)
project(consumer C CUDA)
add_subdirectory({SOURCE} envmat)
add_library(own own.cu)
""")

    def architectures(*options):
        """Of the project's own file, and of envmat's."""
        run("cmake", "-S", tmp_path, "-B", tmp_path / "build", *options)
        own, ours = set(), set()
        for entry in json.loads((tmp_path / "build" / "compile_commands.json").read_text()):
            found = re.findall(r"(?:compute|sm)_(\d+)", entry["command"])
            (own if entry["file"].endswith("own.cu") else ours).update(map(int, found))
        return own, ours

    default, choose = {70, 75, 80, 87, 90}, "-DCMAKE_CUDA_ARCHITECTURES="
    toolkit = (
        f"-DCMAKE_CUDA_COMPILER={cuda}/bin/nvcc",
        f"-DCUDAToolkit_ROOT={cuda}/targets/x86_64-linux",
    )
    assert architectures(*toolkit, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON") == ({52}, default)
    assert architectures(choose + "86") == ({86}, {86})
    assert architectures(choose + "60-real;75;90a") == ({60, 75, 90}, {70, 75, 90})
    assert architectures(choose + "all-major")[1] == default
    assert architectures(choose + "OFF") == (set(), default)
    flags = (
        "-DCMAKE_CUDA_FLAGS=-gencode arch=compute_61,code=sm_61 -gencode arch=compute_80,code=sm_80"
    )
    assert architectures(flags) == ({61, 80}, {70, 80})


def test_a_wheel_from_a_git_url(installed, tmp_path):
    code = """
import envmat
out = envmat.EnvMat(6, 0.5, [2, 4])([[0, 0, 0], [0.96, 0, 0]], [0, 1])
print(envmat.__file__, f"nearest H: {out.em[0, 2, 0]:.4f}")
"""
    printed = run(sys.executable, "-c", code, cwd=tmp_path, PYTHONPATH=installed).stdout
    assert printed == f"{installed}/envmat/__init__.py {ANSWER}\n"
    assert (installed / "envmat" / "py.typed").exists()
    info = run(installed / "bin" / "envmat", "info", PYTHONPATH=installed).stdout
    assert envmat.__version__ in info


def test_an_editable_install(repository, pip_install, tmp_path):
    pip_install("install", "--target", tmp_path, "-e", ".", cwd=repository)
    code = f"""
import site
site.addsitedir("{tmp_path}")
import envmat
out = envmat.EnvMat(6, 0.5, [2, 4])([[0, 0, 0], [0.96, 0, 0]], [0, 1])
print(envmat.__file__, f"nearest H: {{out.em[0, 2, 0]:.4f}}")
"""
    printed = run(sys.executable, "-c", code, cwd=tmp_path.parent, PYTHONPATH="").stdout
    assert printed == f"{repository}/python/envmat/__init__.py {ANSWER}\n"
