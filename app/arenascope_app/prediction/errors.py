"""The one way in which a prediction is refused."""

import arenascope


class UnpredictableError(arenascope.Error):
    """ONNX Runtime's memory cannot be told without running the shape. The caller measures it, or refuses."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"ONNX Runtime's memory cannot be predicted: {reason}. "
            "Measure it instead, with `arenascope run --runtime onnxruntime`."
        )
        self.reason = reason
