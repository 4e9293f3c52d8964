"""The OCR models, and the classic networks that come with onnx."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image, ImageDraw, ImageFont

import arenascope
from support.agreement import check_model
from support.oracle import expected

pytestmark = pytest.mark.slow

LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
CLASSICS = [
    "bvlc_alexnet",
    "densenet121",
    "inception_v1",
    "inception_v2",
    "resnet50",
    "shufflenet",
    "squeezenet",
    "vgg19",
    "zfnet512",
]


def pictures_of_text(batch, height, width):
    pictures = []
    for index in range(batch):
        picture = Image.new("RGB", (width, height), "white")
        ImageDraw.Draw(picture).text((8, 10), f"Arena {index}\n4 MiB", "black", ImageFont.load_default(24))
        pictures.append(np.asarray(picture, np.float32).transpose(2, 0, 1) / 127.5 - 1)
    return np.stack(pictures)


@pytest.mark.parametrize("size", [(1, 96, 160), (2, 64, 96)])
def test_ocr_detector(find, size, optimize):
    path, values = find("PP-OCRv6_det_small"), {"x": pictures_of_text(*size)}
    (chances,) = expected(path, values).values()
    assert chances.max() > 0.9, "on noise the outputs are near zero, and any runtime would agree"
    check_model(path, [None], optimize=optimize, values=values)


def test_ocr_recognizer(find, optimize):
    check_model(
        find("PP-OCRv6_rec_small"), [None], optimize=optimize, values={"x": pictures_of_text(2, 48, 112)}
    )


@pytest.mark.parametrize("name", CLASSICS)
def test_classic_networks_plan(name):
    model = arenascope.load(LIGHT / f"light_{name}.onnx")
    plan, as_written = model.plan(), model.plan(optimize=False)
    assert not plan.partial
    assert plan.output_shapes == {output.name: output.shape for output in model.outputs}
    assert 0 < plan.required_bytes <= max(as_written.live_bytes)


@pytest.mark.parametrize("name", CLASSICS)
def test_classic_networks_run(name, optimize):
    """Their weights are all alike, so this shows that they run rather than that they add up."""
    check_model(LIGHT / f"light_{name}.onnx", [None], optimize=optimize)
