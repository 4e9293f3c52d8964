import configparser
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from arenascope_app.cli import main

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="desktop entries are for Linux")


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    return tmp_path


def entry_in(home):
    parser = configparser.RawConfigParser()
    parser.read(home / "applications" / "arenascope.desktop")
    return parser["Desktop Entry"]


def test_the_entry_its_icon_and_its_file_type_come_and_go_together(home):
    (home / "applications").mkdir()
    (home / "applications" / "other.desktop").write_text("[Desktop Entry]\nType=Application\nName=Other\n")
    assert main(["desktop", "install"]) == 0
    entry = entry_in(home)
    file_type = ElementTree.parse(home / "mime" / "packages" / "arenascope.xml").getroot()[0]
    assert entry["MimeType"] == file_type.get("type") + ";"
    assert file_type.find("{*}glob").get("pattern") == "*.onnx"
    assert {icon.suffix for icon in home.glob(f"icons/hicolor/*/apps/{entry['Icon']}.*")} == {".png", ".svg"}
    assert entry["Exec"].endswith(" -m arenascope_app gui %f")

    assert main(["desktop", "remove"]) == main(["desktop", "remove"]) == 0
    assert [*home.rglob("*arenascope*"), *home.rglob("*onnx*")] == []
    assert (home / "applications" / "other.desktop").exists()


@pytest.mark.skipif(not shutil.which("desktop-file-validate"), reason="needs desktop-file-utils")
@pytest.mark.parametrize("program", ["/opt/arenascope/arenascope", '/home/é/my "apps"/100% $x\\/arenascope'])
def test_the_entry_is_valid_wherever_the_program_is(home, monkeypatch, program):
    monkeypatch.setattr(sys, "executable", program)
    assert main(["desktop", "install"]) == 0
    check = subprocess.run(
        ["desktop-file-validate", home / "applications" / "arenascope.desktop"], capture_output=True
    )
    assert (check.returncode, check.stdout, check.stderr) == (0, b"", b"")
