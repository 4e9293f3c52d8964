"""Models written in ONNX's text syntax."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

SAMPLES = Path(__file__).parents[1] / "data" / "models"


def parse(text, opset=17, **weights):
    """`text` is a graph and any functions after it. Each keyword is a weight."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "local": 1]>'
    model = onnx.parser.parse_model(f"{header}\n{text}")
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(a), name) for name, a in weights.items()
    )
    return model


def build(text, opset=17, **weights):
    return parse(text, opset, **weights).SerializeToString()
