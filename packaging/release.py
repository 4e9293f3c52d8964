"""Builds what is shipped, into dist/.

    python packaging/release.py wheel     a wheel for any system with Python 3.11 or later
    python packaging/release.py bundle    a folder, and its archive, that runs on this system with no Python

It uses the standard library alone: each build installs its own tools in a temporary environment.
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]


def environment(folder: Path) -> Path:
    """The Python of a new environment. Only what the lock file names gets into it, and so into a bundle."""
    venv.create(folder, with_pip=True, symlinks=os.name != "nt")
    return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, cwd=ROOT, env={**os.environ, "PIP_DISABLE_PIP_VERSION_CHECK": "1"})


def build_wheel(output: Path, scratch: Path) -> Path:
    python = environment(scratch / "venv")
    run(python, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", output, ".")
    return output / f"arenascope-{VERSION}-py3-none-any.whl"


def build_bundle(output: Path, scratch: Path) -> Path:
    python = environment(scratch / "venv")
    run(python, "-m", "pip", "install", "--quiet", "--no-compile", "-c", "requirements-dev.txt", ".[bundle]")
    places = ("--distpath", output, "--workpath", scratch / "work")
    quietly = ("--noconfirm", "--log-level", "WARN")
    run(python, "-m", "PyInstaller", *quietly, *places, "packaging/arenascope.spec")
    name = f"arenascope-{VERSION}-{platform.system()}-{platform.machine()}".lower()
    kind = "zip" if os.name == "nt" else "gztar"
    return Path(shutil.make_archive(str(output / name), kind, output, "arenascope"))


def main() -> int:
    builds = {"wheel": build_wheel, "bundle": build_bundle}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=builds)
    parser.add_argument("--output", type=Path, default=ROOT / "dist", metavar="FOLDER", help="default: dist/")
    options = parser.parse_args()
    print(f"Building the {options.what} of Arenascope {VERSION}", file=sys.stderr, flush=True)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            print(builds[options.what](options.output.resolve(), Path(scratch)))
    except subprocess.CalledProcessError as error:
        print(f"This step failed; its messages are above: {' '.join(map(str, error.cmd))}", file=sys.stderr)
        return error.returncode
    return 0


if __name__ == "__main__":
    sys.exit(main())
