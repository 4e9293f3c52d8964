"""The oracle for generations: a plain greedy loop on ONNX Runtime, written as the exporters' examples do."""

import json
from pathlib import Path

import numpy as np
import onnxruntime

MODELS = Path(__file__).parents[1] / "data/models"
TINY = {
    "llama": MODELS / "tiny-llama.onnx",
    "gpt2": MODELS / "tiny-gpt2/model.onnx",
    "genai": MODELS / "tiny-genai/model.onnx",
    "t5": MODELS / "tiny-t5/decoder_model_merged.onnx",
    "t5 in three files": MODELS / "tiny-t5/decoder_with_past_model.onnx",
    "whisper": MODELS / "tiny-whisper/decoder_model_merged.onnx",
}


def _session(path):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _run(session, available):
    feeds = {each.name: available[each.name] for each in session.get_inputs()}
    return dict(zip([each.name for each in session.get_outputs()], session.run(None, feeds), strict=True))


def plain_loop(path, source, new, head_size=None):
    """`source` is the prompt, or what the encoder takes."""
    path, batch, known, tokens = Path(path), len(source), {}, source
    if path.name.startswith("decoder"):
        mask = np.ones(source.shape[:2], np.int64)
        given = {"input_ids": source, "input_features": source, "attention_mask": mask}
        hidden = _run(_session(path.with_name("encoder_model.onnx")), given)["last_hidden_state"]
        known = {"encoder_hidden_states": hidden, "encoder_attention_mask": mask}
        start = json.loads(path.with_name("config.json").read_text())["decoder_start_token_id"]
        path, tokens = path.with_name("decoder_model_merged.onnx"), np.full((batch, 1), start)
    session = _session(path)
    for each in session.get_inputs():
        if each.name.startswith("past"):
            width = each.shape[3] if isinstance(each.shape[3], int) else head_size
            dtype = np.float16 if "16" in each.type else np.float32
            known[each.name] = np.zeros((batch, each.shape[1], 0, width), dtype)
    columns, past = [], 0
    for _ in range(new):
        total = past + tokens.shape[1]
        known |= {
            "input_ids": tokens,
            "attention_mask": np.ones((batch, total), np.int64),
            "position_ids": np.tile(np.arange(past, total), (batch, 1)),
            "use_cache_branch": np.array([past > 0]),
        }
        outputs = _run(session, known)
        for name, value in outputs.items():
            if name.startswith("present") and not (past and ".encoder." in name):
                known[name.replace("present", "past_key_values")] = value
        tokens, past = outputs["logits"][:, -1].argmax(-1)[:, None], total
        columns.append(tokens)
    return np.concatenate(columns, 1)
