"""What the window remembers between launches, as one JSON file. Damage costs only the damaged entries."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import platformdirs

VERSION = 1
THEMES = ("system", "light", "dark")
_MAX_RECENT = 10
_MAX_MODELS = 100


def default_path() -> Path:
    return platformdirs.user_config_path("arenascope", appauthor=False) / "settings.json"


@dataclass
class Settings:
    theme: str = "system"
    adapter: str = ""  # a name, since indices change with the drivers
    adapter_index: int = 0  # tells identical cards apart
    runtime: str = ""
    provider: str = ""  # this and the next two are ONNX Runtime's
    python: str = ""
    provider_options: dict[str, dict[str, str]] = field(default_factory=dict)
    geometry: str = ""  # Qt's, in hexadecimal
    splitters: dict[str, list[int]] = field(default_factory=dict)
    hidden_panels: list[str] = field(default_factory=list)
    recent: list[str] = field(default_factory=list)  # newest first
    shapes: dict[str, dict[str, int]] = field(default_factory=dict)  # by model path, newest last
    watch_command: str = ""
    watch_folder: str = ""

    def add_recent(self, path: Path) -> None:
        name = str(path.absolute())
        self.recent = [name, *(other for other in self.recent if other != name)][:_MAX_RECENT]

    def shapes_of(self, model: Path) -> dict[str, int]:
        return self.shapes.get(str(model.absolute()), {})

    def set_shapes_of(self, model: Path, shapes: Mapping[str, int]) -> None:
        name = str(model.absolute())
        others = [(other, sizes) for other, sizes in self.shapes.items() if other != name]
        self.shapes = dict([*others, (name, dict(shapes))][-_MAX_MODELS:])


Check = Callable[[Any], bool]


def _text(value: Any) -> bool:
    return isinstance(value, str) and "\0" not in value


def _whole(limit: int) -> Check:
    return lambda value: type(value) is int and 0 <= value < limit


def _list_of(check: Check) -> Check:
    return lambda value: isinstance(value, list) and all(map(check, value))


def _dict_of(check: Check) -> Check:
    return lambda value: isinstance(value, dict) and all(map(check, value.values()))


_CHECKS: dict[str, Check] = {
    "theme": lambda value: value in THEMES,
    "adapter": _text,
    "adapter_index": _whole(2**31),
    "runtime": _text,
    "provider": _text,
    "python": _text,
    "provider_options": _dict_of(_dict_of(_text)),
    "geometry": lambda value: _text(value) and value.isascii(),
    "splitters": _dict_of(_list_of(_whole(2**20))),
    "hidden_panels": _list_of(_text),
    "recent": _list_of(_text),
    "shapes": _dict_of(_dict_of(_whole(2**64))),
    "watch_command": _text,
    "watch_folder": _text,
}


def _read(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, RecursionError):
        if isinstance(stored := json.loads(path.read_bytes()), dict):
            return stored
    return {}


def load(path: Path) -> Settings:
    stored = _read(path)
    return Settings(**{key: stored[key] for key, valid in _CHECKS.items() if valid(stored.get(key))})


def save(settings: Settings, path: Path) -> None:
    """Keeps a newer version's own entries. Settings that cannot be written are not worth an error."""
    # Imported here, since the settings are read before the heavy imports that these bring.
    from arenascope_app.monitor.atomic import atomic_write
    from arenascope_app.monitor.failures import FileError

    stored = _read(path)
    version = stored["version"] if _whole(2**31)(stored.get("version")) else VERSION
    text = json.dumps(stored | asdict(settings) | {"version": max(version, VERSION)}, indent=1)
    with suppress(OSError, FileError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(text.encode())
