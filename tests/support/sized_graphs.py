"""Random graphs over one free length, with strides, windows, padding, branches on size and limits."""

import random

import numpy as np

from support.text_models import build

CHANNELS = 8192  # so that a few dozen positions fill a MiB


class _Graph:
    def __init__(self, rng):
        self.rng, self.lines, self.weights = rng, [], {}

    def add(self, expression):
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        return name

    def ints(self, *values):
        name = f"c{len(self.weights)}"
        self.weights[name] = np.array(values, np.int64)
        return name

    def length(self, x):
        return self.add(f"Shape <start = 2> ({x})")

    def pool(self, x):
        stride = self.rng.choice([2, 2, 3, 4, 5])
        kernel, ceil = self.rng.choice([1, stride, stride + 1]), self.rng.randrange(2)
        return self.add(
            f"MaxPool <kernel_shape = [{kernel}], strides = [{stride}], ceil_mode = {ceil}> ({x})"
        ), stride

    def shrink(self, x):
        return self.pool(x)[0]

    def repeat(self, x, times=2):
        return self.add(f"Concat <axis = 2> ({', '.join([x] * times)})")

    def pyramid(self, x):
        """Takes only the sizes that come back as they went."""
        fine = self.shrink(x) if self.rng.random() < 0.7 else x
        coarse, stride = self.pool(fine)
        return self.add(f"Add ({fine}, {self.repeat(coarse, stride)})")

    def pad_to_window(self, x):
        window = self.ints(self.rng.choice([4, 7, 8, 12, 16, 32]))
        over = self.add(f"Mod ({self.length(x)}, {window})")
        missing = self.add(f"Mod ({self.add(f'Sub ({window}, {over})')}, {window})")
        pads = self.add(f"Concat <axis = 0> ({self.ints(0, 0, 0, 0, 0)}, {missing})")
        return self.add(f"Softmax <axis = 1> ({self.add(f'Pad ({x}, {pads})')})")

    def whole_windows(self, x):
        windows = self.add(f"Reshape ({x}, {self.ints(1, CHANNELS, -1, self.rng.choice([2, 3, 8, 11]))})")
        return self.add(f"Reshape ({self.add(f'Softmax ({windows})')}, {self.ints(1, CHANNELS, -1)})")

    def crop(self, x):
        end, step = self.ints(self.rng.choice([40, 100, 2**40])), self.ints(self.rng.choice([1, 2, 3]))
        return self.add(f"Slice ({x}, {self.ints(0)}, {end}, {self.ints(2)}, {step})")

    def table(self, x):
        """Refuses lengths beyond its positions."""
        self.weights["table"] = np.ones((1, 1, 90), np.float32)
        positions = self.add(f"Slice (table, {self.ints(0)}, {self.length(x)}, {self.ints(2)})")
        return self.add(f"Add ({x}, {positions})")

    def thrifty_when_long(self, x):
        is_long = self.add(f"Greater ({self.length(x)}, {self.ints(self.rng.randrange(8, 90))})")
        tag = len(self.lines)
        lean = f"lean{tag} () => (a{tag}) {{ a{tag} = Neg ({x}) }}"
        wide = f"""wide{tag} () => (d{tag}) {{ b{tag} = Concat <axis = 0> ({x}, {x})
            e{tag} = Softmax (b{tag})  d{tag} = ReduceMax <axes = [0]> (e{tag}) }}"""
        return self.add(f"If <then_branch = {lean}, else_branch = {wide}> ({is_long})")

    def attend(self, x):
        scores = self.add(f"MatMul ({self.add(f'Transpose <perm = [0, 2, 1]> ({x})')}, {x})")
        return self.add(f"MatMul ({x}, {self.add(f'Relu ({scores})')})")

    def normalize(self, x):
        return self.add(f"Softmax <axis = 1> ({x})")


_MOVES = (
    *(_Graph.shrink, _Graph.repeat, _Graph.pyramid, _Graph.pad_to_window, _Graph.pad_to_window),
    *(_Graph.whole_windows, _Graph.crop, _Graph.table, _Graph.thrifty_when_long, _Graph.attend),
    *(_Graph.normalize, _Graph.normalize),
)


def sized_graph(seed):
    """Its input is [1, CHANNELS, n] in float32. Each result that nothing reads is an output."""
    rng = random.Random(seed)
    graph, results, unread = _Graph(rng), ["x"], []
    for _ in range(rng.randint(1, 6)):
        operand = rng.choice([results[-1], rng.choice(results)])
        results.append(rng.choice(_MOVES)(graph, operand))
        unread = [name for name in unread if name != operand] + results[-1:]
    body = "\n".join(graph.lines)
    return build(f"g (float[1, {CHANNELS}, n] x) => ({', '.join(unread)}) {{ {body} }}", **graph.weights)
