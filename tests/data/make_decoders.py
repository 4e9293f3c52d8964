"""Writes the small decoders under models/, with random weights, as the real exporters write large ones.

python tests/data/make_decoders.py optimum    needs torch, transformers 4 and optimum-onnx
python tests/data/make_decoders.py genai      needs torch, transformers 5 and onnxruntime-genai
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
import tokenizers
import torch
import transformers

FOLDER = Path(__file__).parent / "models"
SETTINGS = ("decoder_start_token_id", "max_position_embeddings", "n_positions", "max_target_positions")
TOKENS = {"vocab_size": 96, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}


def saved(model, folder):
    """Weights this large keep the greedy tokens varied, and far from ties."""
    torch.manual_seed(0)
    for name, weight in model.named_parameters():
        if weight.ndim > 1:
            torch.nn.init.normal_(weight, std=0.3 if "embed" in name or "wte" in name else 0.45)
    model.save_pretrained(folder)


def keep(source, name, files):
    target = FOLDER / name
    target.mkdir(exist_ok=True)
    for file in files:
        onnx.save(onnx.load(source / file), target / file)
    if (source / "config.json").exists():
        config = json.loads((source / "config.json").read_text())
        (target / "config.json").write_text(
            json.dumps({k: config[k] for k in SETTINGS if k in config}) + "\n"
        )


def with_optimum(work):
    from optimum.exporters.onnx import onnx_export_from_model

    halves = {"encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 24, "decoder_ffn_dim": 24}
    heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    t5 = transformers.T5Config(
        d_model=16, d_kv=8, d_ff=24, num_layers=1, num_decoder_layers=2, num_heads=2, **TOKENS
    )
    t5.decoder_start_token_id, t5.tie_word_embeddings = 0, False
    whisper = transformers.WhisperConfig(
        d_model=16, num_mel_bins=4, max_target_positions=40, **halves, **heads, **TOKENS
    )
    whisper.decoder_start_token_id, whisper.begin_suppress_tokens = 1, None
    gpt2 = transformers.GPT2Config(n_embd=16, n_layer=2, n_head=2, n_positions=80, **TOKENS)
    merged = ["encoder_model.onnx", "decoder_model_merged.onnx"]
    apart = ["decoder_model.onnx", "decoder_with_past_model.onnx"]
    for name, model, task, files in (
        ("tiny-gpt2", transformers.GPT2LMHeadModel(gpt2), "text-generation", ["model.onnx"]),
        ("tiny-t5", transformers.T5ForConditionalGeneration(t5), "text2text-generation", merged + apart),
        (
            "tiny-whisper",
            transformers.WhisperForConditionalGeneration(whisper),
            "automatic-speech-recognition",
            merged,
        ),
    ):
        saved(model.eval(), work / name)
        onnx_export_from_model(
            model, work / name, task=f"{task}-with-past", do_validation=False, feature_size=4
        )
        keep(work / name, name, files)


def with_genai(work):
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(num_hidden_layers=2, max_position_embeddings=160, **sizes, **TOKENS)
    saved(transformers.LlamaForCausalLM(config), work / "source")
    options = ["-p", "int4", "-e", "cpu", "--extra_options", "hf_token=false", "accuracy_level=1"]
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, "?"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(work / "source")
    subprocess.run([*builder, "-i", work / "source", "-o", work / "built", "-c", work, *options], check=True)
    keep(work / "built", "tiny-genai", ["model.onnx"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        {"optimum": with_optimum, "genai": with_genai}[sys.argv[1]](Path(folder))
