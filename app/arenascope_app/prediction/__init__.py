"""Predicts ONNX Runtime's memory at a large shape from a few small runs. docs/onnxruntime.md tells how.

predictor = predictor_for(model, Setup(provider="cuda"))
predictor.predict({"batch": 64}).total_bytes
model.fit(budget, "batch", optimize=False, cost=predictor.cost)
"""

from arenascope_app.prediction.answer import Parts, Prediction, Scope
from arenascope_app.prediction.errors import UnpredictableError
from arenascope_app.prediction.predictor import PredictedSession, Predictor
from arenascope_app.prediction.routines import Routines, predicted
from arenascope_app.prediction.setup import Setup
from arenascope_app.prediction.store import predictor_for

__all__ = [
    "Parts",
    "PredictedSession",
    "Prediction",
    "Predictor",
    "Routines",
    "Scope",
    "Setup",
    "UnpredictableError",
    "predicted",
    "predictor_for",
]
