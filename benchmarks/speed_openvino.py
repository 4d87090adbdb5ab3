"""The stock model in OpenVINO's calibrated int8. It needs `pip install openvino nncf`."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from speed_sides import resized, stock_model

sys.modules["openvino_telemetry"] = None  # without it, neither library reports to its makers

MODEL = Path(tempfile.gettempdir(), "shotfit-openvino", "int8.xml")


def pixels(path):
    return (resized(path).astype(np.float32) / 127.5 - 1).transpose(2, 0, 1)[None].copy()


def prepare(data):
    """Made once, and calibrated on the training images of the dataset that it is timed on."""
    import nncf
    import openvino

    if MODEL.is_file():
        return
    with tempfile.TemporaryDirectory() as scratch:
        file, example = Path(scratch, "stock.onnx"), (torch.zeros(1, 3, 224, 224),)
        torch.onnx.export(stock_model(), example, file, verbose=False)
        model = openvino.Core().read_model(file)
        images = nncf.Dataset(sorted((data / "ucmerced/train").glob("*/*"))[::14], pixels)
        made = nncf.quantize(model, images, model_type=nncf.ModelType.TRANSFORMER)
        MODEL.parent.mkdir(exist_ok=True)
        openvino.save_model(made, MODEL, compress_to_fp16=False)


def encoder(model):
    import openvino

    settings = {"PERFORMANCE_HINT": "THROUGHPUT"}
    if "ONEDNN_MAX_CPU_ISA" in os.environ:  # It would go by the processor, and ask for bf16.
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    requests = openvino.AsyncInferQueue(openvino.compile_model(model, "CPU", settings))

    def encode(paths):
        rows = np.empty((len(paths), 768), np.float32)

        def keep(request, number):
            rows[number] = request.output_tensors[-1].data[0]

        requests.set_callback(keep)
        for number, path in enumerate(paths):
            requests.start_async(pixels(path), number)
        requests.wait_all()
        return rows

    return encode
