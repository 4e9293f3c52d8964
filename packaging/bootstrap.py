"""Sets up a checkout, then opens the window or runs the tests.

    python3 packaging/bootstrap.py run [ARGUMENT...]     the arguments go to arenascope
    python3 packaging/bootstrap.py test [ARGUMENT...]    the arguments go to pytest

It uses the standard library alone, and says what it installs before it does so.
"""

import ctypes
import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
LOCK = ROOT / "requirements-dev.txt"
OLDEST_ONNXRUNTIME = "onnxruntime==1.23.2"  # the first release whose arena can be read

# Debian and Ubuntu packages, by the library that shows them to be present. Without the icccm or keysyms
# libraries Qt aborts, and blames xcb-cursor.
LIBRARIES = {
    "libvulkan.so.1": "libvulkan1",
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libdbus-1.so.3": "libdbus-1-3",
    "libfontconfig.so.1": "libfontconfig1",
    "libxkbcommon.so.0": "libxkbcommon0",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
    "libX11-xcb.so.1": "libx11-xcb1",
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-image.so.0": "libxcb-image0",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-randr.so.0": "libxcb-randr0",
    "libxcb-render-util.so.0": "libxcb-render-util0",
    "libxcb-shape.so.0": "libxcb-shape0",
    "libxcb-xkb.so.1": "libxcb-xkb1",
}
VULKAN_FOLDERS = [Path(folder) for folder in ("/usr/share/vulkan", "/usr/local/share/vulkan", "/etc/vulkan")]


def say(text: str) -> None:
    print(f"arenascope: {text}", file=sys.stderr, flush=True)


def can_load(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def has_vulkan_file(pattern: str) -> bool:
    return any(any(folder.glob(pattern)) for folder in VULKAN_FOLDERS)


def missing_packages(testing: bool) -> list[str]:
    present = {package: can_load(library) for library, package in LIBRARIES.items()}
    driver_chosen = "VK_DRIVER_FILES" in os.environ or "VK_ICD_FILENAMES" in os.environ
    present["mesa-vulkan-drivers"] = driver_chosen or has_vulkan_file("icd.d/*.json")
    present["fonts-dejavu-core"] = any(Path("/usr/share/fonts").rglob("*.[ot]tf"))
    present[f"python3.{sys.version_info.minor}-venv"] = importlib.util.find_spec("ensurepip") is not None
    if testing:
        present["vulkan-validationlayers"] = has_vulkan_file("explicit_layer.d/*khronos_validation*.json")
        present["desktop-file-utils"] = shutil.which("desktop-file-validate") is not None
    return [package for package, found in present.items() if not found]


def install_system_packages(packages: list[str]) -> None:
    names = " ".join(packages)
    as_root = [] if hasattr(os, "geteuid") and os.geteuid() == 0 else ["sudo"]
    if not all(shutil.which(program) for program in ("apt-get", *as_root)):
        say(f"these are missing, by their Debian names; install them if the next steps fail: {names}")
        return
    say(f"installing system packages with {' '.join([*as_root, 'apt-get'])}: {names}")
    apt = [*as_root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    # One unreachable package source fails the update, and need not stop the install.
    subprocess.run([*apt, "update"], check=False)
    subprocess.run([*apt, "install", "-y", "--no-install-recommends", *packages], check=True)


def make_paths_relative(environment: Path) -> None:
    """The editable install names this folder in UTF-8, which Python 3.11 on Windows reads as cp1252."""
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))
    for file in site_packages.glob("*arenascope*.pth"):
        folders = (site_packages / line for line in file.read_text(encoding="utf-8").splitlines())
        file.write_text("".join(f"{os.path.relpath(each, site_packages)}\n" for each in folders), "utf-8")


def install_python_packages(testing: bool) -> None:
    wanted = hashlib.sha256(
        (ROOT / "pyproject.toml").read_bytes() + LOCK.read_bytes() + bytes(ROOT)
    ).hexdigest()
    stamp = ENVIRONMENT / ("ready-to-test" if testing else "ready-to-run")
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    say(f"installing Arenascope and its {'development ' * testing}dependencies into {ENVIRONMENT}")
    venv.create(ENVIRONMENT, with_pip=True, clear=not PYTHON.exists())
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    extra = "dev" if testing else "onnxruntime"
    subprocess.run([*pip, "-c", str(LOCK), "-e", f".[{extra}]"], cwd=ROOT, check=True)
    make_paths_relative(ENVIRONMENT)
    if testing:  # beside the locked one, for tests/ort
        place = ["--no-deps", "--upgrade", "--target", str(ENVIRONMENT / "oldest-onnxruntime")]
        subprocess.run([*pip, *place, OLDEST_ONNXRUNTIME], check=True)
    stamp.write_text(wanted)


def main(arguments: list[str]) -> int:
    if arguments[:1] not in (["run"], ["test"]):
        print(__doc__, file=sys.stderr)
        return 2
    if sys.version_info < (3, 11):  # noqa: UP036 - this script is what meets an older Python
        say(f"Python 3.11 or later is needed, and this is {sys.version.split()[0]}.")
        return 2
    testing = arguments[0] == "test"
    try:
        if sys.platform == "linux" and (packages := missing_packages(testing)):
            install_system_packages(packages)
        install_python_packages(testing)
    except subprocess.CalledProcessError as error:
        say(f"this step failed; its messages are above: {' '.join(error.cmd)}")
        return error.returncode
    if testing:
        return subprocess.call([str(PYTHON), "-m", "pytest", "-q", "-n", "auto", *arguments[1:]], cwd=ROOT)
    return subprocess.call([str(PYTHON), "-m", "arenascope_app", *arguments[1:]])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
