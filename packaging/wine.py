"""Runs the tests under Wine, then builds the Windows bundle there and starts it. For Debian and Ubuntu.

    python3 packaging/wine.py                     both
    python3 packaging/wine.py test [ARGUMENT...]  the arguments go to pytest
    python3 packaging/wine.py bundle

It needs micromamba, for a Python that was built for Windows. All that it makes lies in build/wine.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from bootstrap import LOCK, ROOT, install_system_packages, missing_packages, say

HOME = ROOT / "build" / "wine"
DRIVE = HOME / "prefix" / "drive_c"
PYTHON = DRIVE / "Python"
COPY = DRIVE / "Jürgen" / "src"  # a name that cp1252 and UTF-8 spell differently
PYTHON_VERSION = "3.11"  # the oldest that is supported, and the last to read .pth files as cp1252
QT_VERSION = "6.9.3"  # later ones need Windows' own icuuc.dll, which Wine lacks
PROGRAMS = {"wine": ["wine", "wine64", "fonts-dejavu-core"], "xvfb-run": ["xvfb", "xauth"]}
BUNDLE_TESTS = ["-n0", "-m", "slow", "-k", "bundle", "tests/install"]
PATIENCE = ["-o", "faulthandler_timeout=900", "-o", "faulthandler_exit_on_timeout=true"]

ENVIRONMENT = {
    **os.environ,
    "LC_ALL": "C.UTF-8",
    "WINEPREFIX": str(DRIVE.parent),
    "WINEPATH": r"C:\Python\Library\bin",  # where PyInstaller finds the libraries that this Python needs
    "WINEDEBUG": "-all",
    # Nothing may wait for a click, and numpy needs the C runtime that comes with Python.
    "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe,winemenubuilder.exe=;ucrtbase=n,b",
    "WINEQT_QPA_FONTDIR": r"C:\Fonts",  # Wine drops variables that start with QT_
    "ARENASCOPE_VALIDATION": "0",  # Wine passes no Vulkan layer through
}


def wine(*command: str | Path) -> int:
    """Through a pipe, as Python for Windows cannot use every kind of stream that Linux may hand it."""
    whole = ["xvfb-run", "--auto-servernum", "wine", *command]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(whole, cwd=COPY, env=ENVIRONMENT, **streams) as process:
        while chunk := process.stdout.read1():
            sys.stdout.buffer.write(chunk)
            sys.stdout.flush()
    return process.returncode


def install() -> None:
    absent = [name for program, names in PROGRAMS.items() if not shutil.which(program) for name in names]
    if packages := [*absent, *missing_packages(testing=False)]:
        install_system_packages(packages)
    COPY.mkdir(parents=True, exist_ok=True)
    (DRIVE / "Fonts").mkdir(exist_ok=True)
    for font in ("DejaVuSans.ttf", "DejaVuSans-Bold.ttf"):  # of a whole folder, Qt takes a font for formulas
        shutil.copy(Path("/usr/share/fonts/truetype/dejavu", font), DRIVE / "Fonts")
    if not (PYTHON / "python.exe").exists():
        say(f"installing Python {PYTHON_VERSION} for Windows into {PYTHON}")
        create = ["micromamba", "create", "--yes", "--quiet", "--platform", "win-64", "-c", "conda-forge"]
        subprocess.run([*create, "--prefix", str(PYTHON), f"python={PYTHON_VERSION}"], check=True)
        shutil.rmtree(PYTHON / "lib", ignore_errors=True)  # it would hide Lib
    if not (system := DRIVE / "windows" / "system32").exists():
        wine("wineboot")
    shutil.copy(PYTHON / "ucrtbase.dll", system)  # for the bundle, which has none beside its launchers


def copy_checkout() -> None:
    """The files as they are now. The copy keeps its environment from one time to the next."""
    for old in COPY.iterdir():
        if old.name != ".venv":
            (shutil.rmtree if old.is_dir() else Path.unlink)(old)
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in map(os.fsdecode, subprocess.check_output(listing, cwd=ROOT).split(b"\0")):
        if (ROOT / name).is_file():
            (COPY / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, COPY / name)
    pins = re.sub(r"(?m)^(pyside6-essentials|shiboken6)==\S+", rf"\1=={QT_VERSION}", LOCK.read_text("utf-8"))
    (COPY / LOCK.name).write_text(pins, "utf-8")


def main(arguments: list[str]) -> int:
    match arguments:
        case []:
            steps = [[], BUNDLE_TESTS]
        case ["test", *chosen]:
            steps = [chosen]
        case ["bundle"]:
            steps = [BUNDLE_TESTS]
        case _:
            print(__doc__, file=sys.stderr)
            return 2
    if not shutil.which("micromamba") and not PYTHON.exists():
        say("micromamba is not on the path. Install it first: it fetches Python for Windows.")
        return 2
    try:
        install()
        copy_checkout()
    except subprocess.CalledProcessError as error:
        say(f"this step failed; its messages are above: {' '.join(error.cmd)}")
        return error.returncode
    try:
        bootstrap = (PYTHON / "python.exe", "packaging/bootstrap.py", "test")
        return max(wine(*bootstrap, *PATIENCE, *step) for step in steps)
    finally:  # a test that hung may have left a process in this prefix
        subprocess.run(["wineserver", "--kill"], env=ENVIRONMENT, check=False)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
