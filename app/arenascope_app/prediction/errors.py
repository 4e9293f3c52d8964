"""The one way in which a prediction is refused."""

from collections.abc import Mapping

import arenascope


class UnpredictableError(arenascope.Error):
    """ONNX Runtime's memory cannot be told without running the shape. The caller measures it, or refuses."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"ONNX Runtime's memory cannot be predicted: {reason}. "
            "Measure it instead, with `arenascope run --runtime onnxruntime`."
        )
        self.reason = reason


class RefusedRunError(UnpredictableError):
    """ONNX Runtime does not take sizes that the model's graph allows."""

    def __init__(self, reason: str, sizes: Mapping[str, int]) -> None:
        super().__init__(reason)
        self.sizes = sizes
