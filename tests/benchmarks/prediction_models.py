"""The models that prediction.py tries, with the shapes for each provider.

Those with a `build` are exported from PyTorch with seeded random weights, which memory does not depend on.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Subject:
    title: str
    cpu: tuple[tuple[int, ...], ...]  # sizes, in the order of the model's dimensions
    cuda: tuple[tuple[int, ...], ...] = ()
    build: Callable | None = None
    inputs: dict = field(default_factory=dict)  # name -> type, example shape, {axis: dimension}
    dynamo: bool = False
    held_out: bool = False  # first tried when the predictor was finished

    def export(self, path):
        import torch

        torch.manual_seed(0)
        example = tuple(torch.from_numpy(np.ones(shape, dtype)) for dtype, shape, _ in self.inputs.values())
        axes = {name: named for name, (_, _, named) in self.inputs.items()}
        dynamic = {"dynamic_shapes": list(axes.values())} if self.dynamo else {"dynamic_axes": axes}
        torch.onnx.export(
            self.build().eval(),
            example,
            path,
            input_names=list(self.inputs),
            opset_version=20 if self.dynamo else 17,
            dynamo=self.dynamo,
            external_data=False,
            verbose=False,
            **dynamic,
        )


def wrapped(module, call):
    import torch

    class One(torch.nn.Module):
        def forward(self, x):
            return call(self.inner, x)

    class Two(torch.nn.Module):
        def forward(self, x, mask):
            return call(self.inner, x, mask)

    wrapper = One() if call.__code__.co_argcount == 2 else Two()
    wrapper.inner = module
    return wrapper


def _vision(name, half=False, call=None, **options):
    def build():
        import torchvision

        module = torchvision.models.get_model(name, **options)
        module = module.half() if half else module
        return wrapped(module, call) if call else module

    return build


def timm_model(name):
    def build():
        import timm

        return timm.create_model(name)

    return build


def _transformer(kind, call, half=False, **sizes):
    def build():
        import transformers

        model = getattr(transformers, kind)
        module = model(model.config_class(attn_implementation="eager", **sizes))
        return wrapped(module.half() if half else module, call)

    return build


def _speech():
    from torch import nn

    layers = [nn.Conv1d(80, 144, 5, 2), nn.GLU(1), nn.Conv1d(72, 144, 15, groups=72), nn.InstanceNorm1d(144)]
    mixer = nn.Sequential(nn.Linear(144, 576), nn.Mish(), nn.Linear(576, 144), nn.LogSoftmax(-1))

    def call(own, x):
        import torch

        x = own[0](x.transpose(1, 2)).transpose(1, 2)
        scores = torch.einsum("bqc,bkc->bqk", x, x).softmax(-1)
        return own[1](torch.einsum("bqk,bkc->bqc", scores, x).cumsum(1))

    return wrapped(nn.ModuleList([nn.Sequential(*layers), mixer]), call)


def _text(module, ids, mask):
    return module(input_ids=ids, attention_mask=mask)[0]


def _unet():
    import torch
    from torch import nn

    def block(before, after):
        layers = [nn.Conv2d(before, after, 3, padding=1), nn.GroupNorm(8, after), nn.SiLU()]
        return nn.Sequential(*layers, nn.Conv2d(after, after, 3, padding=1), nn.SiLU())

    def call(layers, x):
        skips = []
        for down in layers[:3]:
            skips.append(down(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        for up, merge in zip(layers[3:6], layers[6:9], strict=True):
            x = merge(torch.cat([up(x), skips.pop()], 1))
        return layers[9](x)

    downs = [block(3, 32), block(32, 64), block(64, 128)]
    ups = [nn.ConvTranspose2d(before, after, 2, 2) for before, after in ((128, 128), (128, 64), (64, 32))]
    merges = [block(256, 128), block(128, 64), block(64, 32)]
    return wrapped(nn.ModuleList([*downs, *ups, *merges, nn.Conv2d(32, 2, 1)]), call)


def _upscaler():
    from torch import nn

    body = [layer for _ in range(6) for layer in (nn.Conv2d(48, 48, 3, padding=1), nn.PReLU(48))]
    return nn.Sequential(nn.Conv2d(3, 48, 3, padding=1), *body, nn.PixelShuffle(4))


def _recurrent(kind):
    def build():
        from torch import nn

        layers = getattr(nn, kind)(80, 256, 2, batch_first=True, bidirectional=True)
        return wrapped(nn.ModuleList([layers, nn.Linear(512, 64)]), lambda own, x: own[1](own[0](x)[0]))

    return build


def images(size=224, dtype="float32", free=False):
    axes = {0: "batch", 2: "height", 3: "width"} if free else {0: "batch"}
    return {"x": (dtype, (2, 3, size, size), axes)}


def _signal(*shape, axis=1):
    return {"x": ("float32", (2, *shape), {0: "batch", axis: "length"} if axis else {0: "batch"})}


_TOKENS = dict.fromkeys(("input_ids", "attention_mask"), ("int64", (2, 16), {0: "batch", 1: "length"}))
_SENTENCES = ((1, 384), (6, 256), (16, 128)), ((32, 128), (16, 384), (32, 512))
_BATCHES = ((1,), (9,), (14,)), ((16,), (32,), (100,))
_PICTURES = ((1, 640, 640), (3, 384, 512), (1, 736, 1280)), ((1, 1024, 1024), (8, 512, 512), (4, 736, 1280))
_FRAMES = ((1, 3000), (8, 500), (24, 200)), ((8, 1000), (32, 500), (64, 2000))
_SMALL = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
_WHISPER = {"d_model": 384, "encoder_layers": 4, "encoder_attention_heads": 6, "decoder_attention_heads": 6}
_CLASSICS = "bvlc_alexnet densenet121 inception_v1 inception_v2 resnet50 shufflenet squeezenet vgg19 zfnet512"

SUBJECTS = {
    "minilm": Subject("MiniLM", *_SENTENCES),
    "minilm-int8": Subject("MiniLM, int8", _SENTENCES[0]),
    "minilm-fused": Subject("MiniLM, fused attention", _SENTENCES[0]),
    "minilm-4bit": Subject("MiniLM, 4-bit", _SENTENCES[0]),
    "minilm-qdq": Subject("MiniLM, QDQ", _SENTENCES[0]),
    "PP-OCRv6_det_small": Subject("PP-OCR detector", *_PICTURES),
    "PP-OCRv6_rec_small": Subject("PP-OCR recogniser", ((1, 1600), (6, 640), (24, 320))),
    "tiny-llama": Subject("tiny Llama", ((4, 512, 0), (1, 1, 1000), (16, 1, 500), (2, 200, 300))),
    **{f"light_{name}": Subject(f"classic {name}", ((),)) for name in _CLASSICS.split()},
    "bert": Subject("BERT, 6 layers", *_SENTENCES, _transformer("BertModel", _text, **_SMALL), _TOKENS, True),
    "bert-half": Subject(
        "BERT-base, float16", (), _SENTENCES[1], _transformer("BertModel", _text, True), _TOKENS, True
    ),
    "gpt2": Subject(
        "GPT-2, 4 layers",
        *_SENTENCES,
        _transformer("GPT2Model", _text, n_layer=4, use_cache=False),
        _TOKENS,
        True,
    ),
    "vit": Subject("ViT-S/16", *_BATCHES, timm_model("vit_small_patch16_224"), images()),
    "resnet50": Subject("ResNet-50", *_BATCHES, _vision("resnet50"), images(), True),
    "resnet50-half": Subject(
        "ResNet-50, float16", (), _BATCHES[1], _vision("resnet50", True), images(dtype="float16")
    ),
    "mobilenet": Subject("MobileNetV3", *_BATCHES, _vision("mobilenet_v3_large"), images()),
    "convnext": Subject("ConvNeXt-tiny", *_BATCHES, _vision("convnext_tiny"), images()),
    "unet": Subject("U-Net", *_PICTURES, _unet, images(64, free=True)),
    "lstm": Subject("LSTM", *_FRAMES, _recurrent("LSTM"), _signal(20, 80)),
    "t5": Subject("T5-small's encoder", *_SENTENCES, _transformer("T5EncoderModel", _text), _TOKENS, True),
    "deberta": Subject(
        "DeBERTa",
        *_SENTENCES,
        _transformer("DebertaV2Model", _text, vocab_size=8000, **_SMALL),
        _TOKENS,
    ),
    "whisper": Subject(
        "Whisper-tiny's encoder",
        ((1,), (6,)),
        ((8,), (16,), (24,)),
        _transformer("WhisperModel", lambda own, x: own.encoder(x)[0], **_WHISPER),
        _signal(80, 3000, axis=None),
        True,
    ),
    "wav2vec2": Subject(
        "wav2vec 2.0",
        ((1, 160_000), (4, 48_000)),
        ((8, 80_000), (16, 160_000)),
        _transformer("Wav2Vec2Model", lambda own, x: own(x)[0], **_SMALL),
        _signal(4000),
    ),
    "swin": Subject("Swin-T", *_BATCHES, timm_model("swin_tiny_patch4_window7_224"), images()),
    "efficientnet": Subject("EfficientNet-B0", *_BATCHES, _vision("efficientnet_b0"), images()),
    "regnet": Subject("RegNetY", *_BATCHES, _vision("regnet_y_800mf"), images()),
    "deeplab": Subject(
        "DeepLabV3",
        *_PICTURES,
        _vision("deeplabv3_mobilenet_v3_large", call=lambda own, x: own(x)["out"], weights_backbone=None),
        images(free=True),
    ),
    "upscaler": Subject("an upscaler", *_PICTURES, _upscaler, images(64, free=True)),
    "gru": Subject("GRU", *_FRAMES, _recurrent("GRU"), _signal(20, 80)),
    **{
        name: Subject(title, *_BATCHES, timm_model(name), images(), held_out=True)
        for name, title in {
            "mixer_s32_224": "MLP-Mixer",
            "levit_128s": "LeViT",
            "poolformer_s12": "PoolFormer",
            "ghostnet_100": "GhostNet",
            "hrnet_w18_small": "HRNet",
        }.items()
    },
    "albert": Subject(
        "ALBERT", *_SENTENCES, _transformer("AlbertModel", _text, **_SMALL), _TOKENS, held_out=True
    ),
    "mpnet": Subject(
        "MPNet", *_SENTENCES, _transformer("MPNetModel", _text, **_SMALL), _TOKENS, held_out=True
    ),
    "segformer": Subject(
        "SegFormer",
        *_PICTURES,
        _transformer("SegformerModel", lambda own, x: own(x)[0]),
        images(128, free=True),
        held_out=True,
    ),
    "video": Subject(
        "3D ResNet-18",
        ((1,), (9,)),
        _BATCHES[1],
        _vision("r3d_18"),
        {"x": ("float32", (2, 3, 8, 56, 56), {0: "batch"})},
        held_out=True,
    ),
    "speech": Subject("1D convolutions and Einsum", *_FRAMES, _speech, _signal(100, 80), held_out=True),
}
