"""The third-party notices of a bundle, gathered from the files that went into it."""

import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib import metadata
from itertools import takewhile
from pathlib import Path

LICENSES = Path(__file__).parent / "licenses"

_LICENSE_FILE = re.compile(r"licen[cs]e|copying|notice", re.IGNORECASE)
_QT_PACKAGES = {"pyside6-essentials", "shiboken6"}  # their wheels carry no licence text
_QT_NOTICE = """\
Qt, PySide6 and Shiboken6 are copyright The Qt Company Ltd. and other contributors, and are used here,
unmodified, under the GNU Lesser General Public License version 3, which follows with the GNU General Public
License that it supplements. They are separate shared libraries in _internal/PySide6 and _internal/shiboken6,
and you may replace them with your own builds.

Source code: https://download.qt.io/official_releases/qt/
             https://download.qt.io/official_releases/QtForPython/
Notices of the third-party code within Qt: https://doc.qt.io/qt-6/licenses-used-in-qt.html
"""

Section = tuple[str, str]


def notices(sources: Iterable[Path]) -> str:
    """Stops the build where something in the bundle has no notice to be found."""
    unclaimed = {source.resolve() for source in sources}
    sections = [*_packages(unclaimed), _python(unclaimed), *_system_libraries(unclaimed)]
    contents = "".join(f"  {title}\n" for title, _ in sections)
    texts = "".join(f"\n{'=' * 79}\n{title}\n{'=' * 79}\n\n{text.strip()}\n" for title, text in sections)
    return (
        f"This bundle of Arenascope contains the following, each under its own licence.\n\n{contents}{texts}"
    )


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")


def _packages(unclaimed: set[Path]) -> Iterator[Section]:
    installed = {package.name.lower().replace("_", "-"): package for package in metadata.distributions()}
    for name, package in sorted(installed.items()):
        files = {Path(str(file.locate())).resolve() for file in package.files or ()}
        # PyInstaller's launcher starts the bundle.
        is_bundled = name == "pyinstaller" or not files.isdisjoint(unclaimed)
        unclaimed -= files
        if name == "pyside6-essentials":
            texts = [_QT_NOTICE, _read(LICENSES / "LGPL-3.0.txt"), _read(LICENSES / "GPL-3.0.txt")]
            yield f"Qt, PySide6 and Shiboken6 {package.version}", "\n\n".join(texts)
            yield "ICU, as it comes with Qt", _read(LICENSES / "ICU.txt")
        if is_bundled and name not in {"arenascope", *_QT_PACKAGES}:
            own = sorted(file for file in files if any(part.endswith(".dist-info") for part in file.parts))
            texts = [_read(file) for file in own if _LICENSE_FILE.search(f"{file.parent.name}/{file.name}")]
            if name == "nvidia-ml-py":  # its licence is the comment that its one module opens with
                lines = _read(Path(str(package.locate_file("pynvml.py")))).splitlines()
                texts = ["\n".join(line.lstrip("#") for line in takewhile(str.strip, lines))]
            if not texts:
                sys.exit(f"{package.name} is in the bundle and has no licence file. Add it to {__file__}.")
            yield f"{package.name} {package.version}", "\n\n".join(dict.fromkeys(texts))


def _python(unclaimed: set[Path]) -> Section:
    library = Path(sysconfig.get_path("stdlib")).resolve()
    # On Windows the interpreter's folder also holds the libraries that its own licence file covers.
    home = library.parent if sys.platform == "win32" else library
    unclaimed -= {
        file for file in unclaimed if file.is_relative_to(home) or file.name.startswith("libpython")
    }
    return f"Python {platform.python_version()}", _read(next(home.glob("LICENSE*.txt")))  # conda renames it


def _system_libraries(unclaimed: set[Path]) -> Iterator[Section]:
    libraries = sorted(file for file in unclaimed if ".so" in file.suffixes)
    for package in sorted({_debian_package(library) for library in libraries}):
        text = _read(Path("/usr/share/doc", package, "copyright"))
        # Debian keeps the common licences in one place, and a notice only points there.
        common = sorted(
            {name.rstrip(".") for name in re.findall(r"/usr/share/common-licenses/[\w.-]+", text)}
        )
        yield package, "\n\n".join([text, *(_read(Path(name)) for name in common if Path(name).is_file())])


def _debian_package(library: Path) -> str:
    if shutil.which("dpkg-query"):
        found = subprocess.run(
            ["dpkg-query", "-S", f"*/{library.name}"], capture_output=True, text=True, check=False
        )
        if found.returncode == 0:
            return found.stdout.partition(":")[0]
    sys.exit(f"No notice is known for {library}. Build on Debian or Ubuntu, whose packages carry theirs.")
