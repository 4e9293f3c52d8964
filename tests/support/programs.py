"""Small real programs on ONNX Runtime, each in a healthy and a leaking form.

A program is given `open_model` and `leak`. In the healthy form `leak` does nothing; in the other it keeps its
argument for good. Run as a script, this runs each form in a process of its own and prints their ids.
"""

import json
import multiprocessing
import random
import sys
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime

PROGRAMS = {}
OUTSIDE_THE_ARENA = set()  # their leak is not in a profile at all
SIZES = (300, 900, 100, 500)
LLAMA = Path(__file__).parents[1] / "data" / "models" / "tiny-llama.onnx"
_TEXTS = {
    "dense": """(float[rows, 64] x) => (float[rows, 64] y, float[rows, 1] score) {
        wide = MatMul(x, up)
        soft = Softmax(wide)
        y = MatMul(soft, down)
        score = ReduceMax<axes = [1]>(y) }""",
    "loop": """(float[rows, 64] x, int64 trips) => (float[steps, rows, 64] y) {
        last, y = Loop(trips, , x) <body = step (int64 i, bool go, float[rows, 64] state)
            => (bool on, float[rows, 64] next, float[rows, 64] each) {
            on = Identity(go)
            wide = MatMul(state, up)
            next = MatMul(wide, down)
            each = Tanh(next) }> }""",
    # As in speech synthesis, random durations decide how long the output is.
    "voice": """(float[rows, 64] x) => (float[frames, 64] y) {
        wide = MatMul(x, up)
        hidden = MatMul(wide, down)
        first = ReduceMax<axes = [1], keepdims = 0>(hidden)
        noise = RandomUniformLike(first)
        half = Constant<value_float = 0.5>()
        spoken = Greater(noise, half)
        frames = Compress<axis = 0>(hidden, spoken)
        sound = MatMul(frames, up)
        y = MatMul(sound, down) }""",
}


@cache
def model_bytes(name):
    from onnx import numpy_helper, parser

    if name == "llama":
        return LLAMA.read_bytes()
    model = parser.parse_model(f'<ir_version: 9, opset_import: ["" : 17]> {name} {_TEXTS[name]}')
    for weight, shape in (("up", (64, 256)), ("down", (256, 64))):
        model.graph.initializer.append(numpy_helper.from_array(np.full(shape, 0.01, np.float32), weight))
    return model.SerializeToString()


def open_session(name, **settings):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    for key, value in settings.items():
        setattr(options, key, value)
    return onnxruntime.InferenceSession(model_bytes(name), options, providers=["CPUExecutionProvider"])


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def outside_the_arena(function):
    OUTSIDE_THE_ARENA.add(function.__name__)
    return program(function)


def rows(count):
    return {"x": np.ones((count, 64), np.float32)}


def serve(session, sizes, leak, options=None):
    for size in sizes:
        outputs = session.run(None, rows(size), options)
        leak(outputs)


def together(count, work):
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(work, range(count)))


@program
def one_shape(open_model, leak, chance):
    session = open_model("dense")
    for _ in range(30):
        leak(session.run(None, rows(200)))


@program
def a_cycle_of_shapes(open_model, leak, chance):
    serve(open_model("dense"), SIZES * 8, leak)


@program
def mixed_shapes(open_model, leak, chance):
    serve(open_model("dense"), chance.choices(range(50, 500, 30), k=100), leak)


@program
def shapes_that_never_repeat(open_model, leak, chance):
    serve(open_model("dense"), chance.sample(range(50, 600), 60), leak)


@program
def batches_sorted_by_length(open_model, leak, chance):
    serve(open_model("dense"), range(100, 700, 10), leak)


@program
def three_passes_over_a_data_set(open_model, leak, chance):
    serve(open_model("dense"), chance.sample(range(50, 400), 12) * 3, leak)


@program
def rare_large_requests(open_model, leak, chance):
    serve(open_model("dense"), chance.choices((20, 40, 1500), (10, 10, 1), k=100), leak)


@program
def shrinkage_with_alternating_shapes(open_model, leak, chance):
    options = onnxruntime.RunOptions()
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    serve(open_model("dense"), (16, 1500) * 15, leak, options)


@program
def no_memory_pattern(open_model, leak, chance):
    serve(open_model("dense", enable_mem_pattern=False), chance.choices(SIZES, k=50), leak)


@program
def a_view_of_one_row(open_model, leak, chance):
    session, results = open_model("dense"), []
    for size in chance.choices(SIZES, k=50):
        row = session.run(None, rows(size))[0][0]
        results.append(row.copy())
        leak(row)


@program
def only_a_small_second_output(open_model, leak, chance):
    serve(open_model("dense"), chance.choices(SIZES, k=80), lambda outputs: leak(outputs[1]))


@program
def an_error_path_taken_one_run_in_ten(open_model, leak, chance):
    session = open_model("dense")
    for index in range(120):
        outputs = session.run(None, rows(SIZES[index % 3]))
        if index % 10 == 7:
            leak(outputs)


@program
def a_leak_that_begins_halfway(open_model, leak, chance):
    session = open_model("dense")
    serve(session, [200] * 40, id)
    serve(session, [200] * 40, leak)


@program
def a_queue_of_the_last_results(open_model, leak, chance):
    recent = deque(maxlen=12)
    serve(open_model("dense"), chance.choices(SIZES, k=120), lambda y: (recent.append(y), leak(y)))


@program
def results_flushed_in_batches(open_model, leak, chance):
    session = open_model("dense")
    for _ in range(10):
        batch = [session.run(None, rows(100)) for _ in range(12)]
        leak(batch[-1])
        del batch


@program
def a_cache_with_eviction(open_model, leak, chance):
    session, known = open_model("dense"), {}
    for key in range(150):
        known[key] = session.run(None, rows(100))
        leak(known.pop(key - 60, None))


@program
def a_loop_whose_trip_count_varies(open_model, leak, chance):
    session = open_model("loop")
    for _ in range(60):
        outputs = session.run(None, {**rows(40), "trips": np.array(chance.randint(1, 12))})
        leak(outputs)


@program
def random_durations(open_model, leak, chance):
    serve(open_model("voice"), (200, 320, 440) * 25, leak)


def generate(session, prompt, steps, leak):
    pasts = [tensor for tensor in session.get_inputs() if tensor.name.startswith("past")]
    cache = [np.zeros((1, past.shape[1], 0, past.shape[3]), np.float32) for past in pasts]
    names, length = {tensor.name for tensor in session.get_inputs()}, 0
    for count in (prompt, *[1] * steps):
        feeds = {
            "input_ids": np.ones((1, count), np.int64),
            "attention_mask": np.ones((1, length + count), np.int64),
            "position_ids": np.arange(length, length + count)[None],
        }
        feeds = {name: feeds[name] for name in feeds.keys() & names}
        feeds |= {past.name: value for past, value in zip(pasts, cache, strict=True)}
        logits, *cache = session.run(None, feeds)
        length += count
        leak(logits, cache)
        yield


@program
def a_decoder_after_a_long_prompt(open_model, leak, chance):
    list(generate(open_model("llama"), 200, 30, lambda logits, cache: leak(cache)))


@program
def a_decoder_and_its_logits(open_model, leak, chance):
    list(generate(open_model("llama"), 100, 30, lambda logits, cache: leak(logits)))


@program
def one_conversation_after_another(open_model, leak, chance):
    session, last = open_model("llama"), [None]
    for _ in range(10):
        list(
            generate(
                session, chance.randint(4, 30), chance.randint(3, 7), lambda _, c: last.__setitem__(0, c)
            )
        )
        leak(last[0])


@program
def conversations_that_take_turns(open_model, leak, chance):
    session = open_model("llama")
    talks = [generate(session, prompt, 15, lambda logits, cache: leak(cache)) for prompt in (20, 50, 80)]
    list(zip(*talks, strict=True))


@program
def four_threads(open_model, leak, chance):
    session = open_model("dense")
    together(4, lambda _: serve(session, [400] * 40, leak))


@program
def four_threads_with_mixed_shapes(open_model, leak, chance):
    session = open_model("dense")
    together(4, lambda _: serve(session, chance.choices(SIZES, k=50), leak))


@program
def more_and_more_callers(open_model, leak, chance):
    session = open_model("dense")
    for count in (1, 2, 3, 4, 6, 8):
        barrier = threading.Barrier(count)

        def call(_, barrier=barrier):
            for _ in range(10):
                barrier.wait()
                outputs = session.run(None, rows(300))
                leak(outputs)

        together(count, call)


@program
def a_thread_for_each_request(open_model, leak, chance):
    session = open_model("dense")
    for _ in range(50):
        together(1, lambda _: serve(session, [200], leak))


@program
def ort_values(open_model, leak, chance):
    session = open_model("dense")
    for size in SIZES * 8:
        feeds = {"x": onnxruntime.OrtValue.ortvalue_from_numpy(rows(size)["x"])}
        leak(session.run_with_ort_values(None, feeds)[0].numpy())


def bind(binding, size):
    binding.bind_cpu_input("x", rows(size)["x"])
    binding.bind_output("y")
    return binding


@program
def a_binding_for_each_request(open_model, leak, chance):
    session = open_model("dense")
    for size in SIZES * 8:
        binding = bind(session.io_binding(), size)
        session.run_with_iobinding(binding)
        leak(binding)


@program
def one_binding_and_its_outputs(open_model, leak, chance):
    session = open_model("dense")
    binding = session.io_binding()
    for size in SIZES * 8:
        session.run_with_iobinding(bind(binding, size))
        leak(binding.get_outputs()[0].numpy())


@program
def a_pipeline_of_two_models(open_model, leak, chance):
    first, second = open_model("voice"), open_model("dense")
    for _ in range(40):
        (frames,) = first.run(None, rows(300))
        leak(second.run(None, {"x": frames}))


@outside_the_arena
def copies_of_the_outputs(open_model, leak, chance):
    serve(open_model("dense"), SIZES * 30, lambda outputs: leak(outputs[0].copy()))


@outside_the_arena
def inputs_with_the_arena_off(open_model, leak, chance):
    session = open_model("dense", enable_cpu_mem_arena=False)
    for size in chance.choices(SIZES, k=120):
        session.run(None, feeds := rows(size))
        leak(feeds)


@outside_the_arena
def a_session_for_each_request(open_model, leak, chance):
    for _ in range(20):
        serve(session := open_model("dense"), [50], id)
        leak(session)


def play(name, is_leaking, open_model=open_session, seed=0):
    kept = []
    PROGRAMS[name](open_model, kept.append if is_leaking else id, random.Random(seed))


if __name__ == "__main__":
    for model in (*_TEXTS, "llama"):
        model_bytes(model)
    context, processes = multiprocessing.get_context("spawn" if sys.platform == "win32" else "fork"), []
    for name in PROGRAMS:
        for is_leaking in (False, True):
            child = context.Process(target=play, args=(name, is_leaking, open_session, int(sys.argv[1])))
            child.start()
            child.join()
            processes.append((name, is_leaking, child.pid, child.exitcode))
    print(json.dumps(processes))
