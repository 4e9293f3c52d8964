"""The values of inputs as users give them: a literal, a NumPy file, or ONNX tensors."""

import ast
import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import arenascope
from arenascope_app.monitor.failures import FileError, os_reason
from arenascope_app.monitor.runtime import AnyModel
from arenascope_app.monitor.spec import excerpt

NUMPY_MAGIC = b"\x93NUMPY"
ZIP_MAGIC = b"PK"
TENSOR_SUFFIX = ".pb"
VALUE_SUFFIXES = (".npy", ".npz", TENSOR_SUFFIX)

_SNIFFED_TENSOR_BYTES = 64 << 20
_NUMBERED_INPUT = re.compile(r"input_(\d{1,6})\.pb", re.IGNORECASE)


def parse_value(text: str) -> Any:
    """A number, true or false, `"text"`, a list such as `[0, 1, 0]`, or the array in a file."""
    text = text.strip()
    if text.lower().endswith(VALUE_SUFFIXES):
        path = Path(os.path.expanduser(text))  # noqa: PTH111 - pathlib's raises for an unknown user
        if path.suffix.lower() == TENSOR_SUFFIX:
            return _tensor(path)[1]
        arrays = _load(path)
        if len(arrays) != 1:
            raise FileError(f"{path.name} holds {len(arrays)} arrays. Give it for all inputs, not for one.")
        return arrays.popitem()[1]
    for read in (json.loads, ast.literal_eval):
        try:
            array = np.array(read(text))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        if array.dtype.kind in ("biufU" if read is json.loads else "biuf"):
            return array.tolist()  # plain numbers take the input's own type
    raise arenascope.InputError(
        f"Cannot read the value {excerpt(text)}. Give a number, true or false, text in double quotes, "
        "a list such as [0, 1, 0] with rows of one length, or a .npy or .pb file."
    )


def read_values(path: Path, model: AnyModel) -> dict[str, NDArray[Any]]:
    """The arrays of a file or a test data folder, by input. A lone unnamed one is for the only input."""
    names = [tensor.name for tensor in model.inputs]
    if path.is_dir() or path.suffix.lower() == TENSOR_SUFFIX:
        return _read_tensors(path, names)
    arrays = _load(path)
    if len(arrays) == len(names) == 1 and set(arrays) <= {"", "arr_0"}:
        return {names[0]: arrays.popitem()[1]}
    if "" in arrays and path.stem in names:
        return {path.stem: arrays[""]}
    listed = _listed(names)
    if "" in arrays:
        raise FileError(f"{path.name} does not say which input it is for. Choose one of {listed}.")
    if unknown := [name for name in arrays if name not in names]:
        raise FileError(
            f"{path.name} has an array {excerpt(unknown[0])}, and the model's inputs are {listed}. "
            "Save it as numpy.savez(file, input_name=array)."
        )
    return arrays


def holds_values(path: Path) -> bool:
    """Whether `path` is meant for `read_values`. Models are saved as `.pb` too."""
    if path.is_dir():
        return bool(_numbered_inputs(path))
    if path.suffix.lower() != TENSOR_SUFFIX or is_numbered_input(path):
        return path.suffix.lower() in VALUE_SUFFIXES
    with suppress(arenascope.InputError, OSError):
        return path.stat().st_size <= _SNIFFED_TENSOR_BYTES and bool(arenascope.read_tensor(path))
    return False


def is_numbered_input(path: Path) -> bool:
    return bool(_NUMBERED_INPUT.fullmatch(path.name))


def _listed(names: list[str]) -> str:
    return ", ".join(names[:8]) + (", ..." if len(names) > 8 else "")


def _numbered_inputs(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if is_numbered_input(path))


def _read_tensors(path: Path, names: list[str]) -> dict[str, NDArray[Any]]:
    """As in ONNX's test runners, a tensor without an input's name goes by the number in `input_N.pb`."""
    files = _numbered_inputs(path) if path.is_dir() else [path]
    if not files:
        raise FileError(f"{path.name} has no input_0.pb. Give a folder such as test_data_set_0.")
    arrays: dict[str, NDArray[Any]] = {}
    for file in files:
        name, array = _tensor(file)
        numbered = _NUMBERED_INPUT.fullmatch(file.name)
        if name not in names:
            if numbered and int(numbered[1]) < len(names):
                name = names[int(numbered[1])]
            elif file.stem in names:
                name = file.stem
            elif not name and not numbered and len(names) == 1 and not file.stem.startswith("output"):
                name = names[0]
            else:
                held = f"the tensor {excerpt(name)}" if name else "a tensor with no name"
                raise FileError(f"{file.name} holds {held}, and the model's inputs are {_listed(names)}.")
        if name in arrays:
            raise FileError(f"{path.name} has two tensors for the input {name}. Remove one of them.")
        arrays[name] = array
    return arrays


def _tensor(path: Path) -> tuple[str, NDArray[Any]]:
    try:
        return arenascope.read_tensor(path)
    except arenascope.InputError as error:
        raise FileError(str(error)) from None


def _load(path: Path) -> dict[str, NDArray[Any]]:
    """The file's arrays by name. That of a `.npy` file is the empty one."""
    try:
        with path.open("rb") as file:
            if not file.read(len(NUMPY_MAGIC)).startswith((NUMPY_MAGIC, ZIP_MAGIC)):
                raise FileError(f"{path.name} is not a .npy, .npz or .pb file.")
            file.seek(0)
            loaded = np.load(file, allow_pickle=False)
            arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except FileError:
        raise
    except OSError as error:
        raise FileError(f"Cannot read {path}: {os_reason(error)}.") from error
    except Exception as error:  # numpy, zipfile and zlib each have errors of their own for a damaged file
        raise FileError(
            f"{path.name} is damaged, or holds Python objects and not numbers ({error})."
        ) from error
    if not arrays or not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise FileError(f"{path.name} is a ZIP archive, but not one of NumPy arrays.")
    return arrays
