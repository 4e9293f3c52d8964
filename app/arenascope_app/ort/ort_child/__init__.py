"""The program that runs ONNX Runtime, in a process of its own.

The interpreter may be the user's, from Python 3.8 on, so this package imports nothing but the standard
library, numpy and onnxruntime. It is found under the name `ort_child`, and its imports are relative.
"""
