import fcntl
import gc
import os
import re
import shutil
import sys

import pytest

pytest.register_assert_rewrite("support", "potential_support")

from support import BUILD, CACHED_IN_TMP, SOURCE, need_gpu, run  # noqa: E402

import envmat  # noqa: E402

# For each word of ENVMAT_REQUIRE, the reasons for a skip that it turns into a failure.
REQUIRED = {
    "gpu": r"no GPU",
    "models": r"ENVMAT_SHARED|ENVMAT_DEEPMD_WATER",
    "tools": r"not installed|could not import '(?!cupy)|not built"
    r"|ENVMAT_(OLD|OTHER|CUDA12|WORKFLOWS|CONDA)",
}


def pytest_configure():
    gc.set_threshold(50000)  # with the usual 700, large imports and files spend long in collections
    if unknown := set(required()) - set(REQUIRED):
        raise pytest.UsageError(f"ENVMAT_REQUIRE has {unknown}; it takes {', '.join(REQUIRED)}")


def required():
    return os.environ.get("ENVMAT_REQUIRE", "").replace(",", " ").split()


def failed_if_required(report):
    reason = report.longrepr[2] if report.skipped and isinstance(report.longrepr, tuple) else ""
    for word in required():
        if re.search(REQUIRED[word], reason):
            report.outcome, report.longrepr = "failed", f"ENVMAT_REQUIRE has {word}. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return failed_if_required((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return failed_if_required((yield))


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENVMAT_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("ENVMAT_PRECISION", raising=False)
        yield


@pytest.fixture(params=["numpy", "torch", "torch-cuda", "cupy"])
def put(request):
    """Moves a NumPy array to the framework and device under test."""
    if request.param in ("torch-cuda", "cupy"):
        need_gpu()
    module = pytest.importorskip(request.param.removesuffix("-cuda"))
    if request.param == "torch-cuda":
        return lambda array: module.as_tensor(array, device="cuda")
    return module.asarray


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """The working tree as a git repository outside the checkout."""
    if not (SOURCE / ".git").exists():
        pytest.skip("not a git checkout")
    folder = tmp_path_factory.mktemp("repository")
    git = ["git", f"--git-dir={folder}/.git", "-c", "user.name=test", "-c", "user.email=test@test"]
    run("git", "init", "-q", "-b", "main", folder)
    run(*git, "--work-tree=.", "add", "-A", cwd=SOURCE)
    run(*git, "--work-tree=.", "commit", "-qm", "test", cwd=SOURCE)
    run("git", "checkout", "-q", ".", cwd=folder)
    return folder


@pytest.fixture(scope="session")
def pip_install():
    """Builds without CUDA and without optimisation, which is quick."""
    pytest.importorskip("scikit_build_core")

    def pip(verb, *arguments, cwd=None):
        offline = ["--no-deps", "--no-build-isolation", "--no-index"]
        quick = {"SKBUILD_CMAKE_BUILD_TYPE": "None", "CMAKE_ARGS": "-DENVMAT_CUDA=OFF"}
        quick |= {"SKBUILD_BUILD_DIR": "build/pip", **CACHED_IN_TMP}
        run(sys.executable, "-m", "pip", verb, *offline, *arguments, cwd=cwd, **quick)

    return pip


@pytest.fixture(scope="session")
def installed(repository, pip_install, tmp_path_factory):
    """A folder with the wheel installed. All test files share one wheel of each working tree."""
    tree = run("git", "rev-parse", "HEAD^{tree}", cwd=repository).stdout.strip()
    wheels = BUILD / "wheel"
    with (BUILD / "wheel.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not list(wheels.glob(f"{tree}/*.whl")):
            shutil.rmtree(wheels, ignore_errors=True)
            pip_install("wheel", "-w", wheels / tree, f"git+file://{repository}")
    (wheel,) = wheels.glob(f"{tree}/envmat-{envmat.__version__}-py3-none-linux_*.whl")
    target = tmp_path_factory.mktemp("site")
    pip_install("install", "--target", target, wheel)
    return target
