"""Stands in for TensorRT's Runtime, which cannot load a plan here, by running onnxruntime."""

import ctypes
import math
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from tests.cuda import simulated_gpu
from tvm_tensorrt.runtime.drivers import library
from tvm_tensorrt.tools.bench import direct

trt = library.load()
TYPES = {"tensor(float)": ("FLOAT", np.float32), "tensor(int64)": ("INT64", np.int64)}


def like(real):
    """Holds a stand-in's public names to those of TensorRT's class."""

    def check(kind):
        assert all(hasattr(real, name) for name in vars(kind) if not name.startswith("_"))
        return kind

    return check


@like(trt.IExecutionContext)
class Context:
    def __init__(self, engine):
        self._engine, self._arrays = engine, {}

    def set_tensor_address(self, name, address):
        tensor = self._engine._tensors[name]
        dtype = np.dtype(TYPES[tensor.type][1])
        memory = (ctypes.c_char * (math.prod(tensor.shape) * dtype.itemsize)).from_address(address)
        self._arrays[name] = np.frombuffer(memory, dtype).reshape(tensor.shape)
        return True

    def execute_async_v3(self, stream):
        session, arrays, error = self._engine._session, self._arrays, self._engine._error

        def body():
            results = session.run(None, {x.name: arrays[x.name] for x in session.get_inputs()})
            for output, result in zip(session.get_outputs(), results, strict=True):
                arrays[output.name][...] = result + error

        simulated_gpu.launch(stream, body)
        return True


@like(trt.ICudaEngine)
class Engine:
    def __init__(self, session, error):
        self._session, self._error = session, error
        self._tensors = {each.name: each for each in session.get_inputs() + session.get_outputs()}

    @property
    def num_io_tensors(self):
        return len(self._tensors)

    def get_tensor_name(self, index):
        return list(self._tensors)[index]

    def get_tensor_shape(self, name):
        return trt.Dims(self._tensors[name].shape)

    def get_tensor_dtype(self, name):
        return getattr(trt.DataType, TYPES[self._tensors[name].type][0])

    def get_tensor_location(self, name):
        return trt.TensorLocation.DEVICE

    def create_execution_context(self):
        return Context(self)


def install(monkeypatch, error=0.0):
    """Plans are still built. `error` is added to each output."""
    sessions, build_plan = {}, direct.build_plan

    def build(serialized, *arguments, path=None, **keywords):
        model = onnx.load_from_string(serialized)
        if path is not None:
            onnx.load_external_data_for_model(model, str(Path(path).parent))
        plan = build_plan(serialized, *arguments, path=path, **keywords)
        sessions[plan] = onnxruntime.InferenceSession(model.SerializeToString())
        return plan

    @like(trt.Runtime)
    class Runtime:
        def __init__(self, logger):
            pass

        def deserialize_cuda_engine(self, plan):
            return Engine(sessions[plan], error)

    monkeypatch.setattr(direct, "build_plan", build)
    monkeypatch.setattr(trt, "Runtime", Runtime)
