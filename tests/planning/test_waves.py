"""Steps that do not depend on one another run with no barrier between them."""

import numpy as np
import pytest

import arenascope
from arenascope.model import sizer_of
from arenascope.planning import Target, stepping
from support.generating import TINY
from support.oracle import check
from support.sketch import Sketch


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8])
def test_the_parts_of_a_concatenation_are_written_together(dtype):
    """In the narrow types, neighbouring parts share a word."""
    feeds = {name: np.arange(n, n + 3 * n).reshape(3, n).astype(dtype) for n, name in enumerate("abc", 1)}
    g = Sketch()
    model = g.model(feeds, g.Concat(*feeds, axis=1))
    check(model, feeds, rtol=0, atol=0)
    sizer = sizer_of(arenascope.load(model), Target.of(True, None))
    (segment,) = sizer.schedule(sizer.resolver.case(None)).segments
    assert segment.barriers == (False, False, False)


@pytest.mark.parametrize("name", ["llama", "t5"])
def test_decoding_in_waves_takes_fewer_barriers_and_the_same_arena(name, monkeypatch):
    def generate():
        segments, original = [], stepping.Stepping.segment
        with monkeypatch.context() as patch, arenascope.Session(TINY[name]) as session:
            patch.setattr(
                stepping.Stepping, "segment", lambda *a: segments.append(original(*a)) or segments[-1]
            )
            tokens = session.generate([[5, 9, 2]], 8).tolist()
            return sum(segments[-1].barriers), (session.info().arena_bytes, tokens)

    barriers, outcome = generate()
    monkeypatch.setattr(stepping, "in_waves", lambda _: None)
    barriers_in_order, outcome_in_order = generate()
    assert barriers < barriers_in_order
    assert outcome == outcome_in_order
