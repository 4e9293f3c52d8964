"""Writing a graph as nested calls: `g.Relu(g.MatMul("x", weights))`."""

import numpy as np

from support.oracle import make_model, node


class Sketch:
    """An argument that is no name becomes a constant; a bare float is float32 and a bare int int64."""

    def __init__(self, prefix=""):
        self.nodes = []
        self.constants = {}
        self._prefix = prefix

    def constant(self, value):
        name = f"{self._prefix}constant{len(self.constants)}"
        array = np.asarray(value)
        bare = not isinstance(value, np.ndarray | np.generic)
        self.constants[name] = array.astype(np.float32) if bare and array.dtype.kind == "f" else array
        return name

    def __getattr__(self, op_type):
        def add(*inputs, outputs=1, **attributes):
            names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
            name = f"{self._prefix}{op_type}{len(self.nodes)}"
            results = [f"{name}:{position}" for position in range(outputs)]
            self.nodes.append(node(op_type, names, results, name=name, **attributes))
            return results[0] if outputs == 1 else results

        return add

    def model(self, feeds, *outputs, opset=17):
        return make_model(self.nodes, feeds, outputs, self.constants, opset)
