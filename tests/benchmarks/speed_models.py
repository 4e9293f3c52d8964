"""The models that speed.py measures: ResNet-50 and a six-layer BERT, with seeded random weights.

PyTorch is imported only where it is needed, so that the other runtimes are measured without it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

VOCABULARY = 30_522


@dataclass(frozen=True)
class Subject:
    title: str
    build: Callable
    feeds: Callable
    dimensions: tuple[str, ...]  # of every input's first axes
    cases: tuple[tuple[int, ...], ...]

    def module(self, *, for_export=False):
        import torch

        torch.manual_seed(0)
        return self.build(for_export).eval()

    def export(self, path):
        import torch

        example = self.feeds(*(2, 16)[: len(self.dimensions)])
        axes = dict(enumerate(self.dimensions))
        torch.onnx.export(
            self.module(for_export=True),
            tuple(map(torch.from_numpy, example.values())),
            path,
            input_names=list(example),
            opset_version=20,
            verbose=False,
            dynamic_shapes=[axes] * len(example),
        )


def resnet(for_export):
    import torchvision

    return torchvision.models.resnet50()


def images(batch):
    return {"images": np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)}


def bert(for_export):
    """Each peer gets the attention that suits it: the WebGPU provider is slower on an export of `sdpa`."""
    import torch
    import transformers

    class Encoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            sizes = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12}
            config = transformers.BertConfig(
                vocab_size=VOCABULARY,
                intermediate_size=1536,
                attn_implementation="eager" if for_export else "sdpa",
                **sizes,
            )
            self.bert = transformers.BertModel(config)

        def forward(self, input_ids, attention_mask):
            result = self.bert(input_ids=input_ids, attention_mask=attention_mask)
            return result.last_hidden_state, result.pooler_output

    return Encoder()


def sentences(batch, length):
    """Each is padded at its end, by up to a quarter of the length."""
    random = np.random.default_rng(0)
    lengths = random.integers(length * 3 // 4, length, (batch, 1))
    return {
        "input_ids": random.integers(0, VOCABULARY, (batch, length)),
        "attention_mask": (np.arange(length) < lengths).astype(np.int64),
    }


SUBJECTS = {
    "resnet50": Subject("ResNet-50", resnet, images, ("batch",), ((1,), (32,))),
    "bert": Subject("BERT", bert, sentences, ("batch", "length"), ((1, 128), (32, 128), (32, 512))),
}
