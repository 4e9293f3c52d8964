"""Wrong feeds, and sessions used as they should not be."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from arenascope import CancelledError, InputError, ModelError, Session, SessionError, load
from support.session_models import affine, affine_bytes, noise, parsed, run_affine

A, B = noise(3, 2), noise(3, 2)


class DeviceArray:
    device = "cuda:0"
    shape, dtype = A.shape, A.dtype


@pytest.mark.parametrize(
    ("feeds", "words"),
    [
        ({"a": A.astype(np.float64), "b": B}, "a must be float32, but is float64"),
        ({"a": A.astype(">f4"), "b": B}, "a must be float32"),
        ({"a": A[0], "b": B}, r"a must have the shape \[n, 2\], but has \[2\]"),
        ({"a": A, "b": noise(3, 5)}, r"b must have the shape \[n, 2\], but has \[3, 5\]"),
        ({"a": A, "b": B[:1]}, "n is 1 here and 3 in input a"),
        ({"a": A}, "Missing input: b"),
        ({"a": A, "b": B, "c": B}, "no input 'c'"),
        ({"a": A.tolist(), "b": B}, "a must be a numpy array"),
        ({"a": DeviceArray(), "b": B}, "not a host array"),
        ([A, B], "mapping"),
    ],
)
def test_wrong_feeds_are_named_also_next_to_a_cached_plan(feeds, words):
    with Session(parsed("g (float[n, 2] a, float[n, 2] b) => (float[n, 2] y) { y = Sub(a, b) }")) as session:
        session.run({"a": A, "b": B})
        with pytest.raises(InputError, match=words):
            session.run(feeds)
        assert np.array_equal(session.run({"b": B, "a": A})["y"], A - B)


def test_a_shape_that_the_graph_cannot_take_is_explained_as_in_a_plan():
    model = load(parsed("g (float[n] x) => (float[?] y) { y = Add(x, w) }", w=noise(3)))
    with pytest.raises(InputError) as planned:
        model.plan({"n": 5})
    with Session(model) as session, pytest.raises(InputError) as run:
        session.run({"x": noise(5)})
    assert str(run.value) == str(planned.value)


def test_use_after_closing():
    session = Session(affine())
    run_affine(session, 2)
    session.close()
    session.close()
    for use in (lambda: run_affine(session, 2), session.trim, session.check):
        with pytest.raises(SessionError, match="closed"):
            use()
    assert (session.info().constant_bytes, session.info().arena_bytes) == (0, 0)


def test_threads_take_turns_on_one_session_and_share_a_device():
    with Session(affine()) as one, Session(affine()) as other, ThreadPoolExecutor(4) as threads:

        def work(seed):
            session = (one, other)[seed % 2]
            run_affine(session, (3, 70_000, 140_000)[seed % 3], seed)
            if seed % 5 == 0:
                session.trim()
            return session.info().constant_bytes

        assert list(threads.map(work, range(24))) == [16] * 24


def test_closing_during_a_run_cancels_it(spy):
    session = Session(affine())
    closer = threading.Thread(target=session.close)

    def close_meanwhile():
        del spy.before["vkQueueSubmit"]
        closer.start()
        session._closing.wait()

    spy.before["vkQueueSubmit"] = close_meanwhile
    with pytest.raises(CancelledError, match="being closed"):
        run_affine(session, 3_000_000)  # its feed alone takes several submits
    closer.join()
    assert not spy.memory


@pytest.mark.parametrize("replacement", [b"", affine_bytes(9)], ids=["emptied", "another model"])
def test_a_model_file_that_is_overwritten(tmp_path, replacement):
    path = tmp_path / "model.onnx"
    path.write_bytes(affine_bytes(300_000))
    model = load(path)
    with Session(model) as session:
        path.write_bytes(replacement)
        run_affine(session, 1)
    with pytest.raises(ModelError, match=r"model\.onnx"):
        Session(model)
