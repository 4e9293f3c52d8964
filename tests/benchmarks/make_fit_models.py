"""The models of make_fit.py. All but MiniLM are exported from PyTorch, with seeded random weights."""

import shutil
from types import SimpleNamespace

from prediction_models import SUBJECTS as PREDICTED
from prediction_models import Subject, images, timm_model, wrapped


def upscaler():
    """12 dense blocks of 64 + 32k channels, then twice a doubling."""
    import torch
    from torch import nn

    def conv(before, after):
        return nn.Conv2d(before, after, 3, padding=1)

    def dense(layers, x):
        parts = [x]
        for layer in layers[:4]:
            parts.append(nn.functional.leaky_relu(layer(torch.cat(parts, 1)), 0.2))
        return x + 0.2 * layers[4](torch.cat(parts, 1))

    def block():
        return wrapped(nn.ModuleList([*(conv(64 + 32 * k, 32) for k in range(4)), conv(192, 64)]), dense)

    trunk = wrapped(nn.Sequential(*(block() for _ in range(12)), conv(64, 64)), lambda own, x: x + own(x))
    doublings = [
        each for _ in range(2) for each in (nn.Upsample(scale_factor=2), conv(64, 64), nn.LeakyReLU())
    ]
    return nn.Sequential(conv(3, 64), trunk, *doublings, conv(64, 64), nn.LeakyReLU(), conv(64, 3))


def vae_decoder():
    """Stable Diffusion's layout, with two blocks at each of four sizes and no attention."""
    from torch import nn

    def normed(before, after):
        return nn.Sequential(nn.GroupNorm(32, before), nn.SiLU(), nn.Conv2d(before, after, 3, padding=1))

    def block(before, after):
        shortcut = nn.Identity() if before == after else nn.Conv2d(before, after, 1)
        layers = nn.ModuleList([nn.Sequential(normed(before, after), normed(after, after)), shortcut])
        return wrapped(layers, lambda own, x: own[1](x) + own[0](x))

    layers, before = [nn.Conv2d(4, 512, 3, padding=1)], 512
    for channels in (512, 512, 256, 128):
        layers += [block(before, channels), block(channels, channels)]
        if channels > 128:
            layers += [nn.Upsample(scale_factor=2), nn.Conv2d(channels, channels, 3, padding=1)]
        before = channels
    return nn.Sequential(*layers, normed(128, 3))


def _download_minilm(path):
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)


SUBJECTS = {
    "minilm": SimpleNamespace(title="MiniLM", export=_download_minilm),
    "resnet50": PREDICTED["resnet50"],
    "vit-b": Subject("ViT-B/16", (), (), timm_model("vit_base_patch16_224"), images()),
    "dense-upscaler": Subject("upscaler", (), (), upscaler, images(32, free=True)),
    "vae": Subject(
        "VAE decoder", (), (), vae_decoder, {"x": ("float32", (1, 4, 8, 8), {2: "height", 3: "width"})}
    ),
}
