from pathlib import Path

import numpy as np
import onnx
import pytest

import arenascope
from support import roomy_models
from support.oracle import assert_same, expected, normal
from support.roomy_models import WIDE
from support.text_models import build

LLAMA = Path(__file__).parents[1] / "data" / "models" / "tiny-llama.onnx"


def written(tmp_path, model, shapes, share=0.3):
    rewrite = model.rewrite(shapes).sliced(share)
    (path,) = rewrite.save(tmp_path / "sliced.onnx")
    return path.read_bytes(), rewrite.changes


def same_at(data, sliced, *shapes):
    model = arenascope.load(data)
    for feeds in map(model.make_inputs, shapes):
        assert_same(expected(sliced, feeds), expected(data, feeds), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("opset", [7, 9, 10, 11, 13, 17, 21])
def test_every_opset_gets_slices_that_it_can_state(opset, tmp_path):
    proto = onnx.load_from_string(roomy_models.widening())
    proto.opset_import[0].version = opset
    data = proto.SerializeToString()
    sliced, changes = written(tmp_path, arenascope.load(data), {"rows": 64})
    assert changes and onnx.load_from_string(sliced).opset_import[0].version == max(opset, 9)
    same_at(data, sliced, *({"rows": rows} for rows in (1, 17, 64, 67, 500)))


def test_an_old_upsample_keeps_its_meaning(tmp_path):
    text = """g (float[1, 2, height, width] x) => (float[1, 2, ?, ?] y) {
        wide = Conv <pads = [1, 1, 1, 1]> (x, up)  large = Upsample <scales = [1.0, 1.0, 2.0, 2.0]> (wide)
        y = Conv <pads = [1, 1, 1, 1]> (large, down) }"""
    data = build(text, 7, up=normal(32, 2, 3, 3), down=normal(2, 32, 3, 3) / 16)
    sliced, changes = written(tmp_path, arenascope.load(data), {"height": 64, "width": 48})
    assert changes
    same_at(data, sliced, {"height": 64, "width": 48}, {"height": 101, "width": 70})


def test_names_dimensions_and_metadata_are_kept(tmp_path):
    proto = onnx.load_from_string(roomy_models.widening())
    proto.doc_string, proto.producer_name, proto.model_version = "About it", "an exporter", 7
    proto.graph.input[0].doc_string = "The rows"
    onnx.helper.set_model_props(proto, {"labels": "cat,狗"})
    sliced = onnx.load_from_string(
        written(tmp_path, arenascope.load(proto.SerializeToString()), {"rows": 64})[0]
    )
    for field in ("doc_string", "producer_name", "model_version", "metadata_props"):
        assert getattr(sliced, field) == getattr(proto, field)
    assert (sliced.graph.input, sliced.graph.output) == (proto.graph.input, proto.graph.output)
    (body,) = (each.g for node in sliced.graph.node for each in node.attribute if each.name == "body")
    assert {"up", "down"} <= {each.name for each in sliced.graph.initializer}
    assert all(np.prod(each.dims) < 100 for each in body.initializer)


def test_a_size_that_stops_growing_is_not_taken_to_follow_the_input(tmp_path):
    text = """g (float[rows, 8] x) => (float[?, 8] y) {
        first = Slice(x, start, end)  wide = MatMul(first, up)  bent = Tanh(wide)  y = MatMul(bent, down) }"""
    ends = {"start": np.array([0]), "end": np.array([3000])}
    data = build(text, up=normal(8, WIDE), down=normal(WIDE, 8) / WIDE, **ends)
    sliced, changes = written(tmp_path, arenascope.load(data), {"rows": 64})
    assert changes
    same_at(data, sliced, {"rows": 64}, {"rows": 3500})


@pytest.mark.parametrize("padding", ["SAME_UPPER", "SAME_LOWER"])
def test_padding_that_goes_by_the_size_has_no_seams(padding, tmp_path):
    halve = f'Conv <auto_pad = "{padding}", strides = [2, 2]>'
    text = f"""g (float[1, 1, height, width] x) => (float[1, 2, ?, ?] y) {{
        a = {halve} (x, up)  b = Tanh(a)  y = {halve} (b, down) }}"""
    data = build(text, up=normal(64, 1, 3, 3), down=normal(2, 64, 5, 5) / 40)
    sliced, changes = written(tmp_path, arenascope.load(data), {"height": 128, "width": 64})
    assert changes
    same_at(data, sliced, *({"height": 128 + more, "width": 64 + more} for more in range(4)))


def test_a_decoder_works_with_a_cache_that_it_was_not_sliced_for(tmp_path):
    model = arenascope.load(LLAMA)
    for share in (0.5, 0.1):
        sliced, changes = written(tmp_path, model, {"batch_size": 2, "sequence_length": 200}, share)
        assert changes
        shapes = ({"batch_size": 3, "sequence_length": new, "past_sequence_length": 9} for new in (1, 211))
        same_at(LLAMA.read_bytes(), sliced, *shapes)


def test_slices_are_longer_where_the_other_sizes_are_shorter(tmp_path):
    text = """g (float[batch, length, 8] x) => (y) {
        a = MatMul(x, up)  b = Softmax <axis = 1> (a)  y = MatMul(b, down) }"""
    data = build(text, up=normal(8, 512), down=normal(512, 8))
    sliced = arenascope.load(written(tmp_path, arenascope.load(data), {"batch": 16, "length": 64}, 0.2)[0])
    long, short = (sliced.plan({"batch": 16, "length": length}).value_shapes["a"] for length in (64, 2))
    assert long[0] < 4 and short[0] == 16


def test_a_freed_batch_is_sliced_and_stays_free(tmp_path):
    data = build(
        "g (float[1, 8] x) => (float[1, 8] y) { a = MatMul(x, up)  y = MatMul(a, down) }",
        up=normal(8, WIDE),
        down=normal(WIDE, 8) / WIDE,
    )
    sliced, changes = written(tmp_path, arenascope.load(data, batch=64), {})
    x = normal(70, 8)
    rows = [expected(data, {"x": row[None]})["y"] for row in x]
    assert changes
    assert_same(expected(sliced, {"x": x}), {"y": np.concatenate(rows)}, rtol=1e-3, atol=1e-4)


def test_the_last_token_alone(tmp_path):
    model = arenascope.load(LLAMA)
    (path,) = model.rewrite({"sequence_length": 20}).last_token().save(tmp_path / "last.onnx")
    feeds = model.make_inputs({"batch_size": 2, "sequence_length": 7})
    wanted = expected(LLAMA.read_bytes(), feeds)
    assert_same(expected(path.read_bytes(), feeds), wanted | {"logits": wanted["logits"][:, -1:]}, atol=1e-5)
    assert not arenascope.load(roomy_models.widening()).rewrite().last_token().changes


def test_large_weights_go_to_a_data_file_and_no_source_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr("arenascope.loader.rewritten._MAX_INLINE_BYTES", 1000)
    data, source = roomy_models.widening(), tmp_path / "model.onnx"
    onnx.save(onnx.load_from_string(data), source, save_as_external_data=True, location="taken.onnx.data")
    rewrite = arenascope.load(source).rewrite({"rows": 64}).sliced(0.3)
    stored = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name in ("model.onnx", "taken.onnx", "taken.onnx.data"):
        with pytest.raises(arenascope.InputError, match="file of the model itself"):
            rewrite.save(tmp_path / name)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == stored
    path, weights = rewrite.save(tmp_path / "small.onnx")
    assert path.stat().st_size < weights.stat().st_size
    same_at(data, onnx.load(path).SerializeToString(), {"rows": 65})


def test_our_own_runtime_runs_the_file_in_less_memory(tmp_path):
    data, feeds = roomy_models.widening(), {"x": normal(2001, 8)}
    sliced = arenascope.load(written(tmp_path, arenascope.load(data), {"rows": 2001}, 0.1)[0])
    with arenascope.Session(sliced, memory_limit=4 << 20) as session:
        assert_same(session.run(feeds), expected(data, feeds), rtol=1e-3, atol=1e-4)
