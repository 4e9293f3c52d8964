"""The part of speed.py that generates, with a Llama of 1.1B parameters beside a PyTorch CUDA graph.

It is written in three forms. Its random weights are exact in four bits, so all are the same function.
"""

import sys
import time
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from speed_runtimes import captured

import arenascope

sys.path.append(str(Path(__file__).parents[1]))
from support.llama_graph import Sizes, weight_shapes, write_llama_graph

SIZES = Sizes(layers=22, heads=32, key_heads=4, head=64, inner=5632, vocabulary=32_000, positions=4608)
WIDTH = SIZES.heads * SIZES.head
PASTS = (128, 4096)
TOKENS = 64  # timed after each past
TARGET = 1.5  # of the graph's time a token, in float16
STEP = 2.0**-8  # between the weights' sixteen values
BLOCK = 32
NEAR_TIE = 0.05  # logits spread by about 0.8, and rounding may swap two that are this close

FORMS = {"transformers' export": ".onnx", "GenAI builder's form": ".fused.onnx", "int4": ".int4.onnx"}


@cache
def weight(name):
    """As llama_graph.py names and shapes it."""
    shape = weight_shapes(SIZES)[name]
    if name in ("cos", "sin"):
        angles = np.outer(np.arange(shape[0]), 10_000.0 ** (-np.arange(shape[1]) / shape[1]))
        return getattr(np, name)(angles).astype(np.float16)
    if len(shape) == 1:
        return np.ones(shape, np.float16)
    return ((np.arange(16) - 8) * STEP).astype(np.float16)[codes(name)]


def codes(name):
    return np.random.default_rng(zlib.crc32(name.encode())).integers(1, 16, weight_shapes(SIZES)[name], "u1")


def llama(attention):
    import torch
    import transformers

    config = transformers.LlamaConfig(
        hidden_size=WIDTH,
        intermediate_size=SIZES.inner,
        num_hidden_layers=SIZES.layers,
        num_attention_heads=SIZES.heads,
        num_key_value_heads=SIZES.key_heads,
        max_position_embeddings=SIZES.positions,
        rms_norm_eps=1e-5,
        attn_implementation=attention,
    )
    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(config)
    model.model.rotary_emb = type(model.model.rotary_emb)(config)
    gain = weight("gain_0")
    state = {"model.embed_tokens": weight("embedding"), "lm_head": weight("head").T, "model.norm": gain}
    for n in range(SIZES.layers):
        parts = np.split(weight(f"qkv_{n}").T, [WIDTH, WIDTH + SIZES.key_heads * SIZES.head])
        layer = {f"self_attn.{letter}_proj": part for letter, part in zip("qkv", parts, strict=True)}
        layer |= {f"mlp.{name}_proj": weight(f"{name}_{n}").T for name in ("gate", "up", "down")}
        layer |= {"self_attn.o_proj": weight(f"out_{n}").T}
        layer |= {"input_layernorm": gain, "post_attention_layernorm": gain}
        state |= {f"model.layers.{n}.{name}": array for name, array in layer.items()}
    model.load_state_dict({f"{name}.weight": torch.from_numpy(x) for name, x in state.items()}, assign=True)
    return model.eval()


def _export_with_transformers(path):
    """With optimum's names."""
    import torch
    import transformers

    class Decoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = llama("eager")

        def forward(self, input_ids, attention_mask, position_ids, past):
            cache = transformers.DynamicCache()
            for n in range(SIZES.layers):
                cache.update(past[2 * n], past[2 * n + 1], n)
                cache.layers[n].keys, cache.layers[n].values = past[2 * n : 2 * n + 2]
            logits = self.model(input_ids, attention_mask, position_ids, cache).logits
            return logits, *[part for layer in cache.layers for part in (layer.keys, layer.values)]

    states = [f"{n}.{part}" for n in range(SIZES.layers) for part in ("key", "value")]
    past = [torch.zeros(2, SIZES.key_heads, 5, SIZES.head, dtype=torch.half) for _ in states]
    tokens, mask, positions = (torch.ones(2, length, dtype=torch.long) for length in (3, 8, 3))
    axes = [{0: "batch_size", 1: name} for name in ("sequence_length", "total_length", "sequence_length")]
    torch.onnx.export(
        Decoder().eval(),
        (tokens, mask, positions, past),
        path,
        input_names=[
            "input_ids",
            "attention_mask",
            "position_ids",
            *[f"past_key_values.{s}" for s in states],
        ],
        output_names=["logits", *[f"present.{state}" for state in states]],
        dynamic_shapes=[*axes, [{0: "batch_size", 2: "past_sequence_length"}] * len(states)],
        opset_version=20,
        verbose=False,
    )


def write_fused(path):
    write_llama_graph(path, SIZES)
    with Path(f"{path}.data").open("wb") as data:
        for name in weight_shapes(SIZES):
            weight(name).tofile(data)


def write_in_four_bits(path):
    model = onnx.load(write_llama_graph(path, SIZES), load_external_data=False)
    products = {node.input[1]: node for node in model.graph.node if node.op_type == "MatMul"}
    arrays = {name: weight(name) for name in weight_shapes(SIZES) if name not in products}
    for name, node in products.items():
        depth, columns = weight_shapes(SIZES)[name]
        whole = codes(name)
        arrays[name] = (whole[0::2] | whole[1::2] << 4).T.reshape(columns, -1, BLOCK // 2)
        arrays[f"{name}_scales"] = np.full(columns * depth // BLOCK, STEP, np.float16)
        sizes = {"K": depth, "N": columns, "bits": 4, "block_size": BLOCK}
        inputs = [*node.input, f"{name}_scales"]
        node.CopyFrom(
            onnx.helper.make_node("MatMulNBits", inputs, node.output, domain="com.microsoft", **sizes)
        )
    del model.graph.initializer[:]
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in arrays.items())
    onnx.save(model, path)


def export(path):
    writers = (_export_with_transformers, write_fused, write_in_four_bits)
    for write, suffix in reversed(list(zip(writers, FORMS.values(), strict=True))):
        write(path.with_suffix(suffix))


def prompt_of(past):
    return np.random.default_rng(past).integers(0, SIZES.vocabulary, (1, past))


def generated(session, past):
    """The milliseconds from one token to the next, on average, and the tokens."""
    for _ in range(2):  # the first builds pipelines and wakes the GPU
        arrivals = []
        note = lambda _, arrivals=arrivals: arrivals.append(time.perf_counter())  # noqa: E731
        tokens = session.generate(prompt_of(past), TOKENS + 1, on_token=note)
    return 1000 * (arrivals[-1] - arrivals[0]) / TOKENS, tokens


def graph_ms(past):
    """A step of as few kernels as PyTorch has, always at the same position, from token to token."""
    import torch
    from torch.nn import functional

    w = {name: torch.from_numpy(weight(name)).cuda() for name in weight_shapes(SIZES)}
    caches = torch.randn(SIZES.layers, 2, 1, SIZES.key_heads, past + 1, SIZES.head, device="cuda").half()
    cos, sin = w["cos"][past].repeat(2), torch.cat([-w["sin"][past], w["sin"][past]])
    token, rotating = torch.zeros(1, dtype=torch.long, device="cuda"), SIZES.heads + SIZES.key_heads

    def step():
        x = w["embedding"][token]
        for n, (keys, values) in enumerate(caches):
            heads = (functional.rms_norm(x, [WIDTH], w[f"gain_{n}"]) @ w[f"qkv_{n}"]).view(
                1, -1, 1, SIZES.head
            )
            turned = torch.addcmul(
                heads[:, :rotating] * cos, heads[:, :rotating].roll(SIZES.head // 2, -1), sin
            )
            keys[:, :, past:], values[:, :, past:] = turned[:, SIZES.heads :], heads[:, rotating:]
            heard = functional.scaled_dot_product_attention(
                turned[:, : SIZES.heads], keys, values, enable_gqa=True
            )
            x = torch.addmm(x, heard.reshape(1, WIDTH), w[f"out_{n}"])
            again = functional.rms_norm(x, [WIDTH], w[f"later_gain_{n}"])
            x = torch.addmm(
                x, functional.silu(again @ w[f"gate_{n}"]) * (again @ w[f"up_{n}"]), w[f"down_{n}"]
            )
        token.copy_((functional.rms_norm(x, [WIDTH]) @ w["head"]).argmax(-1))

    graph, _ = captured(step)
    for _ in range(4):
        started = time.perf_counter()
        for _ in range(TOKENS):
            graph.replay()
            token.item()
    return 1000 * (time.perf_counter() - started) / TOKENS


def shortfalls(answers):
    """For each past and its tokens: by how much one was behind the best, by transformers' logits."""
    import torch

    model, found = llama("sdpa").cuda().float(), []
    for past, tokens in answers:
        text = torch.from_numpy(np.concatenate([prompt_of(past), tokens], 1)).cuda()
        with torch.no_grad():
            logits = model(text[:, :-1], logits_to_keep=tokens.shape[1]).logits
        found.append((logits.amax(-1) - logits.gather(-1, text[:, past:, None])[..., 0]).max().item())
    return found


def compare(path, exporter):
    """Prints a table, and yields what is wrong."""
    ours = {}
    for form, suffix in FORMS.items():
        with arenascope.Session(path.with_suffix(suffix)) as session:
            ours |= {(form, past): generated(session, past) for past in PASTS}
    peer = {past: exporter.submit(graph_ms, past).result() for past in PASTS}
    behind = exporter.submit(shortfalls, [(past, tokens) for (_, past), (_, tokens) in ours.items()]).result()
    print("\n| Llama 1.1B | past | ms a token | graph, float16 | our share of its time |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for ((form, past), (ms, _)), shortfall in zip(ours.items(), behind, strict=True):
        print(f"| {form} | {past:,} | {ms:.2f} | {peer[past]:.2f} | {ms / peer[past]:.2f} |")
        if not shortfall <= NEAR_TIE:
            yield f"{form}, past {past}: a token is wrong, by {shortfall:.2f}"
        if form != "int4" and ms > TARGET * peer[past]:
            yield f"{form}, past {past}: the time misses its target"
