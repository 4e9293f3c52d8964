"""Add Arenascope to the Linux desktop's menu and "Open with", for this user, or take it out again."""

import argparse
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import platformdirs

from arenascope import InputError
from arenascope_app.cli import console
from arenascope_app.monitor.atomic import atomic_write
from arenascope_app.monitor.failures import Exit
from arenascope_resources import ICONS

_ENTRY = """\
[Desktop Entry]
Type=Application
Name=Arenascope
GenericName=GPU memory monitor
Comment=See how much GPU memory an ONNX model needs
Exec={command} gui %f
Icon=arenascope
Terminal=false
Categories=Development;Profiling;
Keywords=ONNX;GPU;Vulkan;memory;leak;
MimeType=application/x-onnx;
StartupWMClass=Arenascope
"""
_FILE_TYPE = """\
<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-onnx">
    <comment>ONNX model</comment>
    <icon name="arenascope"/>
    <glob pattern="*.onnx"/>
  </mime-type>
</mime-info>
"""
_CACHES = {"update-mime-database": "mime", "update-desktop-database": "applications"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("install", "remove"))


def execute(options: argparse.Namespace) -> Exit:
    if platform.system() != "Linux":
        raise InputError("Desktop entries are for Linux. On Windows, make a shortcut to arenascope-gui.exe.")
    home = platformdirs.user_data_path()
    for name, content in _files().items():
        path = home / name
        if options.action == "install":
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(path) as file:
                file.write(content)
            console.say(f"Installed {path}")
        elif path.exists():
            path.unlink()
            console.say(f"Removed {path}")
    _refresh_caches(home)
    return Exit.OK


def _files() -> dict[str, bytes]:
    # -P: a folder that a model is opened from must not be searched for Python modules.
    program = (
        [sys.executable] if getattr(sys, "frozen", False) else [sys.executable, "-P", "-m", "arenascope_app"]
    )
    return {
        "applications/arenascope.desktop": _ENTRY.format(command=" ".join(map(_quoted, program))).encode(),
        "icons/hicolor/scalable/apps/arenascope.svg": (ICONS / "arenascope.svg").read_bytes(),
        "icons/hicolor/256x256/apps/arenascope.png": (ICONS / "arenascope.png").read_bytes(),
        "mime/packages/arenascope.xml": _FILE_TYPE.encode(),
    }


def _quoted(argument: str) -> str:
    """An entry's Exec line is unescaped twice: as a value, and then as a command."""
    if re.fullmatch(r"[\w./-]+", argument):
        return argument
    for_command = re.sub(r'["`$\\]', r"\\\g<0>", argument).replace("%", "%%")
    return '"' + for_command.replace("\\", "\\\\").replace("\n", "\\n") + '"'


def _refresh_caches(home: Path) -> None:
    for tool, folder in _CACHES.items():
        if not (home / folder).is_dir():
            continue
        found = shutil.which(tool)
        if not found or subprocess.run([found, home / folder], capture_output=True, check=False).returncode:
            console.warn([f'{tool} is missing or failed, so "Open with" may not show the change.'])
    if (icons := home / "icons" / "hicolor").is_dir():
        icons.touch()  # desktops reload a theme whose folder has changed
