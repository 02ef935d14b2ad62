"""set_up.py FOLDER: installs the packages that the Python tests need, unless they are there."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

REQUIREMENTS = Path(__file__).with_name("requirements.txt")
# Other releases: DeePMD-kit's older signatures, and builds of LAMMPS that the plugin must refuse.
# The workflow tools only write scripts, for which they need few of their many dependencies.
OTHERS = {
    "older": ["deepmd-kit==3.1.3", "lammps==2024.8.29.3.0"],
    "later": ["lammps==2025.7.22.4.0"],
    "workflows": ["dpgen==0.14.0", "dpti==0.1.3"],
}


def main(folder):
    stamp, wanted = folder / "installed", f"{sys.version} {OTHERS}\n{REQUIREMENTS.read_text()}"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing the tests' Python packages, about 8 GB, in {folder}", flush=True)
    venv.create(folder / "python", with_pip=True, symlinks=True)
    pip = [folder / "python" / "bin" / "python", "-m", "pip", "install", "-q", "--no-compile"]
    subprocess.run([*pip, "-r", REQUIREMENTS], check=True)
    for name, packages in OTHERS.items():
        shutil.rmtree(folder / name, ignore_errors=True)
        subprocess.run([*pip, "--no-deps", "--target", folder / name, *packages], check=True)
    stamp.write_text(wanted)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
