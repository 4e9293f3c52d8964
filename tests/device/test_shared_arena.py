"""Sessions that take turns in one arena."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import arenascope
from arenascope_resources import ATTENTION, LINEAR
from support.generating import TINY, plain_loop
from support.oracle import expected

SHAPES = {LINEAR: {"batch": 300_000}, ATTENTION: {"batch": 2, "length": 16}}


def test_they_hold_the_larger_arena_once_and_each_gives_its_own_results():
    models = {path: arenascope.load(path) for path in (ATTENTION, LINEAR)}
    feeds = {path: model.make_inputs(SHAPES[path]) for path, model in models.items()}
    first = arenascope.Session(models[ATTENTION])
    with first, arenascope.Session(models[LINEAR], share_arena=first) as second:

        def run(session):
            path = session.model.path
            for _ in range(3):
                (got,) = session.run(feeds[path]).values()
                np.testing.assert_allclose(
                    got, next(iter(expected(path.read_bytes(), feeds[path]).values())), atol=1e-4
                )

        run(first)
        with ThreadPoolExecutor(2) as threads:  # the second replaces the arena under the first
            list(threads.map(run, (second, first)))
        largest = max(model.plan(SHAPES[path]).arena_bytes for path, model in models.items())
        assert first.info().arena_bytes == second.info().arena_bytes == largest
        first.close()
        assert first.info().arena_bytes == 0
        run(second)
        assert second.info().arena_allocations == 2
    assert second.info().live_allocations == 0


def test_a_cache_is_untouched_by_the_others_turn():
    model = arenascope.load(TINY["llama"]).keeping_state(capacity=8)
    prompt = np.array([[5, 9, 2]])
    with arenascope.Session(model) as decoder, arenascope.Session(LINEAR, share_arena=decoder) as other:
        tokens, past, got = prompt, 0, []
        for _ in range(3):
            total = past + tokens.shape[1]
            feeds = {"input_ids": tokens, "attention_mask": np.ones((1, total), np.int64)}
            logits = decoder.run(feeds | {"position_ids": np.arange(past, total)[None]})["logits"]
            tokens, past = logits[:, -1].argmax(-1)[:, None], total
            got.append(tokens.item())
            other.run(other.model.make_inputs({"batch": 50_000 * total}))
    assert got == plain_loop(TINY["llama"], prompt, 3)[0].tolist()


def test_a_closed_session_has_no_arena_to_share():
    session = arenascope.Session(LINEAR)
    session.close()
    with pytest.raises(arenascope.SessionError, match="closed"):
        arenascope.Session(LINEAR, share_arena=session)
