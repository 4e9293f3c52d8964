"""The values of inputs as users give them: a literal, or a NumPy file."""

import ast
import json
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


def parse_value(text: str) -> Any:
    """A number, true or false, a list such as `[0, 1, 0]`, or the array in the `.npy` file of that name."""
    text = text.strip()
    if text.lower().endswith((".npy", ".npz")):
        path = Path(text).expanduser()
        arrays = _load(path)
        if len(arrays) != 1:
            raise FileError(f"{path.name} holds {len(arrays)} arrays. Give it for all inputs, not for one.")
        return arrays.popitem()[1]
    for read in (json.loads, ast.literal_eval):
        try:
            array = np.array(read(text))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        if array.dtype.kind in "biuf":
            return array.tolist()  # plain numbers take the input's own type
    raise arenascope.InputError(
        f"Cannot read the value {excerpt(text)}. Give a number, true or false, "
        "a list such as [0, 1, 0] with rows of one length, or a .npy file."
    )


def read_values(path: Path, model: AnyModel) -> dict[str, NDArray[Any]]:
    """The arrays of an `.npz` file by input name. A lone array without a name is for the only input."""
    arrays = _load(path)
    names = [tensor.name for tensor in model.inputs]
    if len(arrays) == len(names) == 1 and set(arrays) <= {"", "arr_0"}:
        return {names[0]: arrays.popitem()[1]}
    if "" in arrays and path.stem in names:
        return {path.stem: arrays[""]}
    listed = ", ".join(names[:8]) + (", ..." if len(names) > 8 else "")
    if "" in arrays:
        raise FileError(f"{path.name} does not say which input it is for. Choose one of {listed}.")
    if unknown := [name for name in arrays if name not in names]:
        raise FileError(
            f"{path.name} has an array {excerpt(unknown[0])}, and the model's inputs are {listed}. "
            "Save it as numpy.savez(file, input_name=array)."
        )
    return arrays


def _load(path: Path) -> dict[str, NDArray[Any]]:
    """The file's arrays by name. That of a `.npy` file is the empty one."""
    try:
        with path.open("rb") as file:
            if not file.read(len(NUMPY_MAGIC)).startswith((NUMPY_MAGIC, ZIP_MAGIC)):
                raise FileError(f"{path.name} is not a .npy or .npz file.")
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
