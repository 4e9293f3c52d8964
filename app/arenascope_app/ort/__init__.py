"""ONNX Runtime, which only ever runs in a child process. `client.OrtClient` is the way to it."""
