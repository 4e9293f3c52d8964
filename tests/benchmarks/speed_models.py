"""The models that speed.py measures, with seeded random weights.

PyTorch is imported only where it is needed, so that the other runtimes are measured without it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from make_fit_models import upscaler, vae_decoder
from prediction_models import timm_model, wrapped

VOCABULARY = 30_522


@dataclass(frozen=True)
class Subject:
    title: str
    dtype: str
    build: Callable
    inputs: Callable
    cases: tuple[tuple[int, ...], ...]
    dimensions: tuple[str, ...] = ("batch",)  # of every input's first axes; with none, the shapes are fixed

    def module(self, **options):
        import torch

        torch.manual_seed(0)
        return self.build(**options).eval().to(getattr(torch, self.dtype))

    def feeds(self, *case):
        arrays = self.inputs(*case).items()
        return {name: x.astype(self.dtype) if x.dtype.kind == "f" else x for name, x in arrays}

    def export(self, path):
        import torch

        example = self.feeds(*((2, 16)[: len(self.dimensions)] or self.cases[0]))
        torch.onnx.export(
            # ONNX Runtime is slower on an export of `sdpa`, whose guard against NaN it runs on the CPU.
            self.module(attention="eager") if "length" in self.dimensions else self.module(),
            tuple(map(torch.from_numpy, example.values())),
            path,
            input_names=list(example),
            opset_version=20,
            verbose=False,
            dynamic_shapes=[dict(enumerate(self.dimensions))] * len(example) if self.dimensions else None,
        )


def vision(name, **options):
    import torchvision

    return getattr(torchvision.models, name)(**options)


def bert(width, layers, attention="sdpa"):
    import transformers

    def encode(model, input_ids, attention_mask):
        result = model(input_ids=input_ids, attention_mask=attention_mask)
        return result.last_hidden_state, result.pooler_output

    config = transformers.BertConfig(
        vocab_size=VOCABULARY,
        hidden_size=width,
        intermediate_size=4 * width,
        num_hidden_layers=layers,
        num_attention_heads=12,
        attn_implementation=attention,
    )
    return wrapped(transformers.BertModel(config), encode)


def whisper_encoder():
    from transformers.models.whisper.modeling_whisper import WhisperConfig, WhisperEncoder

    config = WhisperConfig(d_model=512, encoder_layers=6, encoder_attention_heads=8, encoder_ffn_dim=2048)
    return wrapped(WhisperEncoder(config), lambda model, x: model(x).last_hidden_state)


def noise(*shape):
    return {"x": np.random.default_rng(0).standard_normal(shape, np.float32)}


def images(batch):
    return noise(batch, 3, 224, 224)


def sentences(batch, length):
    """Each is padded at its end, by up to a quarter of the length."""
    random = np.random.default_rng(0)
    lengths = random.integers(length * 3 // 4, length, (batch, 1))
    return {
        "input_ids": random.integers(0, VOCABULARY, (batch, length)),
        "attention_mask": (np.arange(length) < lengths).astype(np.int64),
    }


_TEXT = ("batch", "length")
_RESNET = partial(vision, "resnet50")
_CONVNEXT = partial(vision, "convnext_tiny", layer_scale=0.5)  # the default hides the blocks from the result

SUBJECTS = {
    "resnet50": Subject("ResNet-50", "float32", _RESNET, images, ((1,), (32,))),
    "bert": Subject("BERT", "float32", partial(bert, 384, 6), sentences, ((1, 128), (32, 512)), _TEXT),
    "resnet50-half": Subject("ResNet-50", "float16", _RESNET, images, ((32,),)),
    "convnext": Subject("ConvNeXt-tiny", "float16", _CONVNEXT, images, ((32,),)),
    "vit": Subject("ViT-B/16", "float16", timm_model("vit_base_patch16_224"), images, ((32,),)),
    "bert-base": Subject("BERT-base", "float16", partial(bert, 768, 12), sentences, ((32, 256),), _TEXT),
    "whisper": Subject("Whisper-base's encoder", "float16", whisper_encoder, noise, ((4, 80, 3000),), ()),
    "upscaler": Subject("upscaler", "float16", upscaler, noise, ((1, 3, 256, 256),), ()),
    "vae": Subject("VAE decoder", "float16", vae_decoder, noise, ((1, 4, 64, 64),), ()),
}
