"""The PyInstaller recipe for Linux and Windows. `release.py bundle` runs it."""

import re
import runpy
import sys
from pathlib import Path

from PyInstaller.utils.hooks import (
    collect_data_files,
    collect_delvewheel_libs_directory,
    collect_submodules,
    copy_metadata,
)

import arenascope_app
from arenascope_resources import ICONS

# A Vulkan driver is loaded into our process, and needs the system's C++ runtime, X11 and zlib: an older copy
# in the bundle would be found first and break it. So only these are taken from the system: what Python
# itself needs, and the helpers of Qt's X11 plugin that desktops often lack.
SYSTEM_LIBRARIES = re.compile(
    r"lib(python|ffi|bz2|lzma|ssl|crypto|uuid|mpdec|xkbcommon"
    r"|xcb-(cursor|icccm|image|keysyms|render-util|util|shape|xkb))"
)
# Qt's hooks bring along every plugin that could apply, each with the modules that it links to.
UNUSED = re.compile(
    r"Qt6(Qml|Quick|Pdf|Network|EglFS)|plugins.(egldevice|generic|tls)|q(vnc|eglfs|pdf|tiff|webp)"
    r"|virtualkeyboard|Qt.translations|direct_url",
    re.IGNORECASE,
)


def is_wanted(destination, source):
    from_system = (
        sys.platform == "linux" and source.startswith(("/lib", "/usr/lib")) and "python" not in source
    )
    return not UNUSED.search(destination) and (not from_system or SYSTEM_LIBRARIES.match(destination))


analysis = Analysis(
    [str(Path(arenascope_app.__file__).with_name("__main__.py"))],
    # On Windows onnx looks for its C++ runtime in a folder of its own, which would be left out.
    binaries=collect_delvewheel_libs_directory("onnx")[1],
    datas=[
        *collect_data_files("arenascope_resources"),
        *collect_data_files("chardet"),
        *collect_data_files("arenascope_shaders", excludes=["glsl"]),
        *collect_data_files("arenascope_app.ort.ort_child", include_py_files=True),  # for the user's Python
        *collect_data_files("arenascope_app.watching.probe", include_py_files=True),  # likewise
        *copy_metadata("arenascope", recursive=True),  # for the versions in a bug report
    ],
    # Operator modules are found by listing their package, and the others are loaded by name.
    hiddenimports=[
        *collect_submodules("arenascope"),
        *collect_submodules("arenascope_app.cli"),
        *collect_submodules("chardet"),
        *collect_submodules("ijson.backends"),
        "_cffi_backend",
    ],
    excludes=[
        "readline",
        "tkinter",
        "setuptools",
        "pkg_resources",
        "PySide6.QtNetwork",
        "pyqtgraph.examples",
    ],
)
binaries = [entry for entry in analysis.binaries if is_wanted(*entry[:2])]
datas = [entry for entry in analysis.datas if is_wanted(*entry[:2])]
modules = PYZ(analysis.pure)


def launcher(name, *, console):
    icon = str(ICONS / "arenascope.ico") if sys.platform == "win32" else None
    return EXE(
        modules, analysis.scripts, exclude_binaries=True, name=name, console=console, icon=icon, upx=False
    )


launchers = [launcher("arenascope", console=True)]
if sys.platform == "win32":
    launchers.append(launcher("arenascope-gui", console=False))
COLLECT(*launchers, binaries, datas, name="arenascope", upx=False)

notices = runpy.run_path(str(Path(SPECPATH, "notices.py")))["notices"]
sources = [Path(source) for _, source, kind in (*analysis.pure, *binaries) if source and kind != "SYMLINK"]
Path(DISTPATH, "arenascope", "THIRD-PARTY-NOTICES.txt").write_text(notices(sources), encoding="utf-8")
