"""ONNX Runtime's own converters, which also need the package onnx. They write beside their source."""

from __future__ import annotations

import logging


def convert(kind: str, source: str, target: str, is_large: bool) -> None:
    logging.disable(logging.WARNING)
    if kind == "float16":
        from onnxruntime.transformers.float16 import convert_float_to_float16
        from onnxruntime.transformers.onnx_model import OnnxModel

        halved = OnnxModel(convert_float_to_float16(source, keep_io_types=True))
        halved.save_model_to_file(target, use_external_data_format=is_large)
    elif kind == "int8":
        from onnxruntime.quantization import quantize_dynamic

        quantize_dynamic(
            source, target, op_types_to_quantize=["MatMul", "Gather"], use_external_data_format=is_large
        )
    else:
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        quantizer = MatMulNBitsQuantizer(source, block_size=32, is_symmetric=True)
        quantizer.process()
        quantizer.model.save_model_to_file(target, use_external_data_format=is_large)
