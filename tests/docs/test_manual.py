"""The manual's examples run, its links lead somewhere, and it covers the public API."""

import dataclasses
import inspect
import re
import shutil
from pathlib import Path

import pytest

import arenascope
import arenascope_resources

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
API_PAGE = (ROOT / "docs/python-api.md").read_text(encoding="utf-8")


def test_the_python_example_runs(tmp_path, monkeypatch):
    shutil.copy(arenascope_resources.LINEAR, tmp_path)
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", API_PAGE, re.S)
    names = {}
    exec(example, names)
    assert names["session"].info().arena_allocations == 1


@pytest.mark.parametrize("name", arenascope.__all__)
def test_every_public_name_is_documented(name):
    exported = getattr(arenascope, name)
    members = (
        [field.name for field in dataclasses.fields(exported)] if dataclasses.is_dataclass(exported) else []
    )
    members += list(vars(exported)) if inspect.isclass(exported) else []
    public = [name, *(member for member in members if not member.startswith("_"))]
    assert [word for word in public if not re.search(rf"`{word}[`(]", API_PAGE)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
