"""tidy.py BUILD PASSED: runs clang-tidy on a build's C and C++ files. The folder PASSED remembers
those that passed, by their content and that of all that they include.

Version 14 cannot parse CUDA 13's headers, so .cu files are left out."""

import hashlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]
# Sources that are compiled many times are checked in two ways that cover every branch but AVX2's.
SKIPPED_VARIANTS = ("=avx2", "=avx512_f32", "=baseline_f64", "EVM_VARIANT=f32")


def fingerprint(entry: dict[str, str]) -> str:
    words = shlex.split(entry["command"])
    del words[words.index("-o") : words.index("-o") + 2]
    rule = subprocess.check_output([*words, "-M"], cwd=entry["directory"], text=True)
    included = [Path(entry["directory"], name) for name in rule.replace("\\\n", "").split()[1:]]
    digest = hashlib.sha256(entry["command"].replace(str(SOURCE), "").encode())
    digest.update(subprocess.check_output(["clang-tidy", "--dump-config", entry["file"], "--"]))
    for path in included:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def check(entry: dict[str, str], passed: Path) -> bool:
    mark = passed / fingerprint(entry)
    if mark.exists():
        return True
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "compile_commands.json").write_text(json.dumps([entry]))
        command = ["clang-tidy", "-quiet", "-p", folder, entry["file"]]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        print(done.stdout + done.stderr, flush=True)
        return False
    mark.touch()
    return True


def main(build: Path, passed: Path) -> int:
    entries = [
        entry
        for entry in json.loads((build / "compile_commands.json").read_text())
        if not entry["file"].endswith(".cu")
        and not any(variant in entry["command"] for variant in SKIPPED_VARIANTS)
    ]
    passed.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda entry: check(entry, passed), entries))
    print(f"clang-tidy passes {sum(results)} of {len(results)} files")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
