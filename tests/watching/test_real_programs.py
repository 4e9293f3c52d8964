"""Published libraries and a published voice, each used well and badly."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from arenascope_app.monitor.files import open_history
from arenascope_app.monitor.history import History
from arenascope_app.monitor.verdict import Judge
from arenascope_app.watching.program import ProgramWatch
from arenascope_resources import ATTENTION
from support.real_models import real_model

pytestmark = pytest.mark.slow
forms = pytest.mark.parametrize("answer", ["no-leak", "leak"])

RAPIDOCR = """
import sys, cv2, numpy as np
from rapidocr import RapidOCR
settings = {"Det.limit_side_len": 96, "EngineConfig.onnxruntime.intra_op_num_threads": 1}
engine, kept = RapidOCR(params=settings), []
if sys.argv[1] == "leak":
    from rapidocr.ch_ppocr_det.utils import DBPostProcess
    after = DBPostProcess.__call__
    DBPostProcess.__call__ = lambda self, scores, *rest: (kept.append(scores), after(self, scores, *rest))[1]
for word in ("ARENA", "SCOPE 12", "WATCH") * 12:
    image = np.full((96, 320, 3), 255, np.uint8)
    cv2.putText(image, word, (10, 60), cv2.FONT_HERSHEY_SIMPLEX, 1.4, (0, 0, 0), 3)
    assert engine(image).txts
"""
MAGIKA = """
import sys
from magika import Magika
magika, kept = Magika(), []
for index in range(120):
    content = open(__file__, "rb").read() * (200 + index % 3)
    assert magika.identify_bytes(content).ok
    if sys.argv[1] == "leak":
        kept.append(content)
"""
SERVICE = f"""
import socket, sys, threading, time, urllib.request
from concurrent.futures import ThreadPoolExecutor
import fastapi, numpy as np, onnxruntime, uvicorn
app, session, kept = fastapi.FastAPI(), onnxruntime.InferenceSession({str(ATTENTION)!r}), []
given = session.get_inputs()[0]

@app.get("/{{length}}")
def embed(length: int):
    kind = np.float32 if "float" in given.type else np.int64
    outputs = session.run(None, {{given.name: np.ones((2, length, *given.shape[2:]), kind)}})
    if sys.argv[1] == "leak":
        kept.append(outputs[0][0])
    return outputs[0].tolist()

listener = socket.create_server(("127.0.0.1", 0))
server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
def clients():
    direct, port = urllib.request.build_opener(urllib.request.ProxyHandler({{}})), listener.getsockname()[1]
    try:
        with ThreadPoolExecutor(4) as pool:
            pages = [f"http://127.0.0.1:{{port}}/{{length}}" for length in (16, 48, 32) * 100]
            list(pool.map(lambda page: direct.open(page).read(), pages))
    finally:
        server.should_exit = True
threading.Thread(target=clients).start()
server.run([listener])
"""


@pytest.fixture(scope="module")
def their_python(request):
    """An environment with the libraries, and with nothing of ours."""
    folder = request.config.cache.mkdir("watched-libraries")
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        wanted = ["rapidocr==3.10.0", "magika==1.0.3", "fastapi", "uvicorn", "onnxruntime"]
        subprocess.run([python, "-m", "pip", "install", "--quiet", *wanted], check=True)
        (folder / "ready").touch()
    return python


@forms
@pytest.mark.parametrize(
    ("text", "models"), [(RAPIDOCR, 3), (MAGIKA, 1), (SERVICE, 1)], ids=["rapidocr", "magika", "fastapi"]
)
def test_libraries(their_python, tmp_path, monkeypatch, text, models, answer):
    (tmp_path / "program.py").write_text(text)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    watch, rows = ProgramWatch([str(their_python), str(tmp_path / "program.py"), answer], predicts=False), []
    while not watch.is_over:
        rows += watch.take()
        time.sleep(0.05)
    assert (watch.status, watch.notes()) == (0, [])
    assert len({row.model for row in rows if row.event == "run"}) == models
    verdict = Judge(History(rows)).overall()
    assert verdict.verdict == answer, verdict


@forms
def test_piper_s_random_durations_are_not_shapes(request, tmp_path, answer):
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "piper")
    session, kept = onnxruntime.InferenceSession(real_model(request.config, "piper"), options), []
    for length in (6, 9, 12) * 8:
        feeds = {
            "input": np.arange(20, 20 + length)[None],
            "input_lengths": np.array([length]),
            "scales": np.array([0.667, 1, 0.8], np.float32),
        }
        outputs = session.run(None, feeds)
        if answer == "leak":
            kept.append(outputs)
    history = open_history(Path(session.end_profiling())).history
    assert len({row.shapes for row in history if row.event == "run"}) == 3
    assert Judge(history).overall().verdict == answer
