"""The one place that knows what exporters call things: states, a decoder's inputs, the files beside it."""

import json
import re
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from pathlib import Path

from arenascope.errors import InputError
from arenascope.inputs.binding import unknown_name
from arenascope.ir.graph import Graph, Value

ENCODED = "encoder_hidden_states"


class Role(Enum):
    TOKENS = auto()
    MASK = auto()  # ones, for the tokens so far and the new ones
    POSITIONS = auto()  # of the new tokens, for each conversation
    SHARED_POSITIONS = auto()  # the same, once for all
    TOKEN_TYPES = auto()
    USES_CACHE = auto()  # chooses the branch of a merged export
    SOURCE_MASK = auto()  # ones, for the encoder's positions
    LOGITS_WANTED = auto()


ROLES = {
    "input_ids": Role.TOKENS,
    "decoder_input_ids": Role.TOKENS,
    "attention_mask": Role.MASK,
    "decoder_attention_mask": Role.MASK,
    "position_ids": Role.POSITIONS,
    "cache_position": Role.SHARED_POSITIONS,
    "token_type_ids": Role.TOKEN_TYPES,
    "use_cache_branch": Role.USES_CACHE,
    "encoder_attention_mask": Role.SOURCE_MASK,
    "num_logits_to_keep": Role.LOGITS_WANTED,
    "logits_to_keep": Role.LOGITS_WANTED,
}
ENCODER_ROLES = {"attention_mask": Role.SOURCE_MASK}

# From an input's name to its output's. Decoders come first, then streaming audio and recurrent cells.
_RENAMINGS = (
    (r"^past_key_values", "present"),
    (r"^past", "present"),
    (r"^(?:in|input|old|prev)_", "out_"),
    (r"^(?:in|input|old|prev)_", "output_"),
    (r"^(?:old_|prev_)?", "new_"),
    (r"^(?:old_|prev_)?", "next_"),
    (r"(?:_in)?$", "_out"),
    (r"0?$", "N"),
    (r"0?$", "n"),
)
_STATE_WORDS = re.compile(r"past|cache|state|hidden|cell|memory|context|(?:^|_)[hc]\d*(?:_|$)", re.IGNORECASE)
_DECODER_FILE = re.compile(r"(.*?)decoder(?:_with_past)?(_model)?(?:_merged)?(.*)\.onnx")
_SETTINGS_FILES = ("genai_config.json", "generation_config.json", "config.json")
_CONTEXT_KEYS = ("context_length", "max_target_positions", "max_position_embeddings")


def output_names(state: str) -> Iterator[str]:
    """What the output that feeds this input may be called."""
    if _STATE_WORDS.search(state):
        yield from (name for old, new in _RENAMINGS if (name := re.sub(old, new, state, count=1)) != state)


def find_pairs(graph: Graph) -> dict[str, str]:
    """Each input that an output of the run before feeds, and that output."""
    outputs, pairs = {value.name: value for value in graph.outputs}, {}
    for value in graph.inputs:
        named = (outputs[name] for name in output_names(value.name) if name in outputs)
        if output := next((each for each in named if not _mismatch(value, each)), None):
            pairs[value.name] = outputs.pop(output.name).name
    return pairs


def checked_pairs(graph: Graph, pairs: Mapping[str, str]) -> dict[str, str]:
    """Those that a user gave."""
    inputs, outputs = ({value.name: value for value in values} for values in (graph.inputs, graph.outputs))
    for state, output in pairs.items():
        if state not in inputs:
            raise unknown_name(state, "input", inputs)
        if output not in outputs:
            raise unknown_name(output, "output", outputs)
        if mismatch := _mismatch(inputs[state], outputs[output]):
            raise InputError(f"The output {output} cannot feed the input {state}: {mismatch}.")
    if len(set(pairs.values())) < len(pairs):
        raise InputError("One output is to feed several inputs. Give each input an output of its own.")
    return dict(pairs)


def _mismatch(state: Value, output: Value) -> str | None:
    if output.dtype not in (None, state.dtype):
        return f"it is {output.dtype}, not {state.dtype}"
    if state.shape is not None and output.shape is not None and len(state.shape) != len(output.shape):
        return f"it has {len(output.shape)} axes, not {len(state.shape)}"
    return None


def sibling(path: Path | None, kind: str) -> Path | None:
    """The `encoder`, `decoder` or `decoder_with_past` file of the export, in the same precision if any."""
    if path is None or not (match := _DECODER_FILE.fullmatch(path.name)):
        return None
    prefix, model, precision = match.groups("")
    names = (f"{prefix}{kind}{model}{suffix}.onnx" for suffix in (precision, ""))
    return next((found for name in names if (found := path.with_name(name)).is_file()), None)


def start_token(path: Path | None) -> int | None:
    return next((value for _, value in _settings(path, ("decoder_start_token_id",))), None)


def stated_context(path: Path | None) -> tuple[str, int] | None:
    """The file that says for how many positions the model was made, and that number."""
    return next(_settings(path, _CONTEXT_KEYS), None)


def _settings(path: Path | None, keys: tuple[str, ...]) -> Iterator[tuple[str, int]]:
    """On a model hub they lie above a folder called `onnx`."""
    folders = [] if path is None else [path.parent, *[path.parent.parent] * (path.parent.name == "onnx")]
    for file in (folder / name for folder in folders for name in _SETTINGS_FILES):
        try:
            top = json.loads(file.read_bytes())
        except (OSError, ValueError, RecursionError):
            continue
        levels = [top, top.get("model"), top.get("text_config")] if isinstance(top, dict) else []
        values = (level.get(key) for key in keys for level in levels if isinstance(level, dict))
        yield from ((file.name, value) for value in values if type(value) is int and value >= 0)
