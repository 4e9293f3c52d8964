"""The inputs of a model, with a name for every size that is not fixed."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from arenascope.cancellation import checked
from arenascope.inputs import expression
from arenascope.inputs.expression import Expression
from arenascope.ir.dtype import DType
from arenascope.ir.graph import Value

# The GenAI builder's `kv_cache_dim` is a cache's width, and its `past_sliding_length` a capacity.
_PAST = re.compile(r"(past|cache)(?!\w*(dim|heads?|head_size|sliding_length)$)", re.IGNORECASE)


@dataclass(frozen=True)
class Input:
    """Each axis is a fixed size, or the label of a free or derived dimension. None: the rank is unknown."""

    name: str
    dtype: DType
    axes: tuple[int | str, ...] | None

    def describe(self) -> str:
        return f"{self.dtype} " + ("of any shape" if self.axes is None else shape_text(self.axes))


class Signature:
    """`free` names the dimensions that a user sets, and `derived` computes the other labels from them.

    `ranks` gives inputs of unknown rank one, and with it dimensions.
    """

    def __init__(self, values: Sequence[Value], ranks: Mapping[str, int] | None = None) -> None:
        self._values = values
        self._stems = _stems([value.name for value in checked(values)])
        self._declared = {
            dim for value in checked(values) for dim in value.shape or () if isinstance(dim, str)
        }
        self.inputs = {value.name: self._input(value, ranks or {}) for value in checked(values)}
        self.unranked = tuple(value.name for value in checked(values) if value.shape is None)
        axes = (axis for each in checked(self.inputs.values()) for axis in each.axes or ())
        labels = list(dict.fromkeys(axis for axis in axes if isinstance(axis, str)))
        self.derived = _expressions(labels)
        self.derived.update(self._conventions([label for label in labels if label not in self.derived]))
        names = (self.derived[label].names if label in self.derived else (label,) for label in labels)
        plain = [label for label in labels if label not in self.derived]
        self.free = tuple(dict.fromkeys((*plain, *(name for group in names for name in group))))

    def with_ranks(self, ranks: Mapping[str, int]) -> "Signature":
        return Signature(self._values, ranks) if ranks else self

    def places(self, dimension: str) -> list[tuple[Input, int]]:
        """Each input and axis that has `dimension` as its label."""
        return self._places.get(dimension, [])

    @cached_property
    def _places(self) -> dict[int | str, list[tuple[Input, int]]]:
        places: dict[int | str, list[tuple[Input, int]]] = {}
        for each in checked(self.inputs.values()):
            for axis, label in enumerate(each.axes or ()):
                places.setdefault(label, []).append((each, axis))
        return places

    def _input(self, value: Value, ranks: Mapping[str, int]) -> Input:
        assert value.dtype is not None  # the loader refuses an input without one
        shape = value.shape
        if shape is None and value.name in ranks:
            shape = (None,) * ranks[value.name]
        if shape is None:
            return Input(value.name, value.dtype, None)
        axes = (self.axis_name(value.name, axis) if dim is None else dim for axis, dim in enumerate(shape))
        return Input(value.name, value.dtype, tuple(axes))

    def axis_name(self, input_name: str, axis: int) -> str:
        """A name for an unnamed axis that can be typed on a command line, and that links nothing."""
        name = f"{self._stems[input_name]}_dim{axis}"
        while name in self._declared:
            name += "_"
        return name

    def _conventions(self, plain: list[str]) -> dict[str, Expression]:
        """Decoders' labels that stand for the past plus the new tokens without saying so."""
        pasts = [label for label in checked(plain) if is_past(label) and label.isidentifier()]
        tokens = (
            each.axes[1]
            for each in checked(self.inputs.values())
            if each.axes and len(each.axes) in (2, 3) and re.search("input_ids|inputs_embeds", each.name)
        )
        length = next(tokens, "sequence_length" if "sequence_length" in plain else None)
        if (
            len(pasts) != 1
            or length is None
            or length in pasts
            or (isinstance(length, str) and length not in plain)
        ):
            return {}
        total = expression.parse(f"{pasts[0]} + {length}")
        if total is None or not set(total.names) <= set(plain):
            return {}
        # ONNX Runtime writes `total_sequence_length`; older optimum writes `past + 1` for any length.
        labels = [label for label in plain if re.fullmatch(r"total_seq\w*", label) and label != length]
        labels += [label for label in self.derived if label.replace(" ", "") == f"{pasts[0]}+1"]
        return dict.fromkeys(labels, total)


def is_past(name: str) -> bool:
    """Whether an input or dimension of this name belongs to a decoder's cache."""
    return bool(_PAST.search(name))


def is_made_up(dimension: str) -> bool:
    """Whether the name comes from an input's, and so says nothing about this one axis."""
    return bool(re.search(r"_dim\d+_*$", dimension))


def shape_text(shape: Iterable[int | str]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def sizes_text(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())


def _expressions(labels: list[str]) -> dict[str, Expression]:
    """The labels that are arithmetic. `batch-size` parses as such too, but is a name."""
    derived, known = {}, set(labels)
    for label in checked(labels):
        if (parsed := expression.parse(label)) is None:
            continue
        unknown = [name for name in parsed.names if name not in known]
        hyphenated = re.fullmatch(r"\w+(-\w+)+", label)
        if not unknown or (not hyphenated and len(unknown) == 1):
            derived[label] = parsed
    return derived


def _stems(names: list[str]) -> dict[str, str]:
    """Each name without punctuation, and with its position where that makes two alike."""
    plain = {name: re.sub(r"[^\w.]+", "_", name).strip("_") or "input" for name in checked(names)}
    counts = Counter(plain.values())
    return {
        name: stem if counts[stem] == 1 else f"{stem}#{position}"
        for position, (name, stem) in enumerate(checked(plain.items()))
    }
