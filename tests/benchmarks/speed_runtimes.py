"""The runtimes of speed.py. Each opens a model as a function from host arrays to host arrays."""

from functools import partial

from speed_models import SUBJECTS

import arenascope

OURS = "Arenascope"


def open_arenascope(name, path):
    session = arenascope.Session(path)
    return lambda feeds: list(session.run(feeds).values())


def open_webgpu(name, path, **settings):
    import onnxruntime
    import onnxruntime_ep_webgpu as provider

    onnxruntime.register_execution_provider_library("webgpu", provider.get_library_path())
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == provider.get_ep_name()]
    if not devices:
        raise RuntimeError("the WebGPU provider finds no GPU")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_provider_for_devices(devices[:1], settings)
    return partial(onnxruntime.InferenceSession(path, options).run, None)


def open_cuda(name, path):
    """At its defaults, but that float32 is true float32, as ours is."""
    import onnxruntime

    onnxruntime.set_default_logger_severity(3)
    onnxruntime.preload_dlls()
    settings = {"use_tf32": 0} if SUBJECTS[name].dtype == "float32" else {}
    session = onnxruntime.InferenceSession(path, providers=[("CUDAExecutionProvider", settings)])
    if "CUDAExecutionProvider" not in session.get_providers():
        raise RuntimeError("this ONNX Runtime has no working CUDA provider: install onnxruntime-gpu")
    return partial(session.run, None)


def captured(work):
    """A CUDA graph of the work, and the tensors that each replay fills."""
    import torch

    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = work()
    return graph, results


def on_cuda(name):
    import torch

    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    return SUBJECTS[name].module().cuda()


def _listed(outputs):
    return list(outputs) if isinstance(outputs, tuple) else [outputs]


def open_graph(name, path):
    """PyTorch's, one for each shape, between pinned buffers that every run reuses."""
    import torch

    module, graphs = on_cuda(name), {}

    def capture(feeds):
        inputs = [torch.from_numpy(array).cuda() for array in feeds.values()]
        graph, outputs = captured(lambda: _listed(module(*inputs)))
        return graph, *[[(x, x.cpu().pin_memory()) for x in side] for side in (inputs, outputs)]

    def run(feeds):
        key = tuple(array.shape for array in feeds.values())
        graph, inputs, outputs = graphs[key] = graphs.get(key) or capture(feeds)
        for (tensor, pinned), array in zip(inputs, feeds.values(), strict=True):
            tensor.copy_(pinned.copy_(torch.from_numpy(array)), non_blocking=True)
        graph.replay()
        for tensor, pinned in outputs:
            pinned.copy_(tensor, non_blocking=True)
        torch.cuda.synchronize()
        return [pinned.numpy() for _, pinned in outputs]

    return run


def exact_outputs(name):
    """Of each case, by PyTorch in float64, from the weights and inputs that the others get."""
    import torch

    subject, module, found = SUBJECTS[name], on_cuda(name).double(), {}
    for case in subject.cases:
        inputs = [torch.from_numpy(array).cuda() for array in subject.feeds(*case).values()]
        outputs = module(*[x.double() if x.is_floating_point() else x for x in inputs])
        found[case] = [output.cpu().numpy() for output in _listed(outputs)]
    return found


RUNTIMES = {OURS: open_arenascope, "CUDA": open_cuda, "WebGPU": open_webgpu, "graph": open_graph}
