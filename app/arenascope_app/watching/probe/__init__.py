"""What runs inside the watched program. It is copied there as `arenascope_probe`.

It needs Python 3.8 and its standard library alone, uses only documented parts of ONNX Runtime, and never
raises, blocks, prints or keeps anything of the program's alive.
"""
