import time

import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession("encoder.onnx")
answered = []
for _ in range(60):
    outputs = session.run(None, {"input_ids": np.ones((8, 128), np.int64)})
    answered.append(outputs)
    time.sleep(0.01)
