"""One class for each kind of file. Each converts its model to ONNX, and runs it as it is."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf_graphs
from google.protobuf import text_format
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tensorflow.python.saved_model.loader_impl import parse_saved_model
from tf_convert import graph_to_onnx, tflite_to_onnx
from tf_lite import ordinary, with_float_inputs
from tf_request import Refusal, Request, by_input, pin_shape, quoted, resolve

Arrays = dict[str, np.ndarray]


def open_source(request: Request) -> Any:
    readers: dict[str, Callable[[Request], Any]] = {
        "saved_model": _saved_model,
        "keras": _keras,
        "h5": _keras,
        "graphdef": _graphdef,
        "tflite": Lite,
    }
    return readers[request.format](request)


@contextlib.contextmanager
def _reading(request: Request) -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except Exception as error:
        raise Refusal(
            f"cannot be read as a {request.title}; it may be cut short, damaged or incomplete\n"
            + Refusal.gist(error)
        ) from error


def _declared(shape: Any) -> list[int | None] | None:
    shape = tf.TensorShape(shape)
    return None if shape.rank is None else shape.as_list()


class Function:
    """A SavedModel's signature or a Keras model: named tensors in, named tensors out."""

    def __init__(self, request: Request, specs: dict[str, Any], call: Callable[..., Any]) -> None:
        self.request, self.call = request, call
        self.constants = {
            name: tf_graphs.constant(name, value, specs[name].dtype, _declared(specs[name].shape))
            for name, value in by_input(request.constants, specs).items()
        }
        self.specs = {name: spec for name, spec in specs.items() if name not in self.constants}
        if request.inputs:
            named = [resolve(name, self.specs, "input") for name in request.inputs]
            if left := [name for name in self.specs if name not in named]:
                raise Refusal(f"the model also needs the input {quoted(left)}")
            self.specs = {name: self.specs[name] for name in named}

    def _outputs(self, inputs: dict[str, Any]) -> dict[str, Any]:
        results = self.call(
            {k: tf.convert_to_tensor(v) for k, v in (inputs | self.constants).items()}
        )
        names = [resolve(name, results, "output") for name in self.request.outputs]
        return {name: results[name] for name in names or results}

    def run(self, arrays: Arrays) -> list[np.ndarray]:
        return [np.asarray(result) for result in self._outputs(arrays).values()]

    def convert(self) -> Any:
        shapes = by_input(self.request.shapes, self.specs)
        layered = self.request.format != "saved_model"
        specs = [
            tf.TensorSpec(pin_shape(n, _declared(s.shape), shapes.get(n), layered), s.dtype)
            for n, s in self.specs.items()
        ]
        names: list[str] = []

        def flat(*tensors: Any) -> list[Any]:
            results = self._outputs(dict(zip(self.specs, tensors, strict=True)))
            names[:] = results
            return list(results.values())

        function = tf.function(flat, autograph=False).get_concrete_function(*specs)
        tf_graphs.refuse_tables(function.graph.as_graph_def())
        frozen = convert_variables_to_constants_v2(
            function, lower_control_flow=False, aggressive_inlining=True
        )
        return graph_to_onnx(
            frozen.graph.as_graph_def(),
            {name: tensor.name for name, tensor in zip(self.specs, frozen.inputs, strict=True)},
            {name: tensor.name for name, tensor in zip(names, frozen.outputs, strict=True)},
            one_batch=layered,
        )


def _saved_model(request: Request) -> "Function | Graph":
    with _reading(request):
        graphs = parse_saved_model(request.path).meta_graphs
        meta = next((g for g in graphs if list(g.meta_info_def.tags) == ["serve"]), graphs[0])
    key, tags = _signature_key(meta, request), list(meta.meta_info_def.tags)
    if not meta.HasField("object_graph_def"):
        return _saved_session(request, meta.signature_def[key], tags)
    with _reading(request):
        loaded = tf.saved_model.load(request.path, tags)
    signature = loaded.signatures[key]
    tf_graphs.refuse_tables(signature.graph.as_graph_def())
    specs = dict(sorted(signature.structured_input_signature[1].items()))
    # The call refers to `loaded`, which owns the variables.
    return Function(request, specs, lambda x: dict(sorted(loaded.signatures[key](**x).items())))


def _signature_key(meta: Any, request: Request) -> str:
    signatures = {key: s for key, s in meta.signature_def.items() if not key.startswith("_")}
    if not signatures:
        raise Refusal(
            "the SavedModel has no signature\n"
            "Save it with tf.saved_model.save(model, path, signatures=...) or model.export(path)."
        )
    # Naming outputs chooses among several signatures.
    fitting = [key for key, s in signatures.items() if set(request.outputs) <= set(s.outputs)]
    fitting = sorted(fitting or signatures)
    if "serving_default" not in fitting and len(fitting) > 1:
        raise Refusal(
            f"the SavedModel has the signatures {quoted(fitting)} and no 'serving_default'\n"
            "Name the outputs of one with --output-names, or save it with one signature."
        )
    return "serving_default" if "serving_default" in fitting else fitting[0]


def _saved_session(request: Request, signature: Any, tags: list[str]) -> "Graph":
    """TensorFlow 1's SavedModel, whose variables only a session can freeze."""
    inputs, outputs = (
        {key: side[key].name for key in sorted(side)}
        for side in (signature.inputs, signature.outputs)
    )
    constants = by_input(request.constants, inputs)
    fed = [resolve(name, inputs, "input") for name in request.inputs]
    fed = fed or [name for name in inputs if name not in constants]
    ends = [resolve(name, outputs, "output") for name in request.outputs] or list(outputs)
    with tf.Graph().as_default() as whole, tf.compat.v1.Session() as session:
        with _reading(request):
            tf.compat.v1.saved_model.load(session, tags, request.path)
        nodes = [tensor.partition(":")[0] for tensor in (*inputs.values(), *outputs.values())]
        frozen = tf.compat.v1.graph_util.convert_variables_to_constants(
            session, whole.as_graph_def(), nodes
        )
    by_tensor = dataclasses.replace(
        request,
        shapes={inputs[name]: shape for name, shape in by_input(request.shapes, fed).items()},
        constants={inputs[name]: value for name, value in constants.items()},
        inputs=[inputs[name] for name in fed],
        outputs=[outputs[name] for name in ends],
    )
    graph, starts, results = tf_graphs.cut(frozen, by_tensor)
    return Graph(
        graph,
        {name: starts[inputs[name]] for name in fed},
        {name: results[outputs[name]] for name in ends},
    )


def _keras(request: Request) -> Function:
    import h5py
    import keras

    # Keras goes by the extension, in lower case.
    link = Path(request.folder, f"model.{request.format}")
    link.symlink_to(request.path)
    if request.format == "h5":
        with _reading(request):
            h5py.File(link).close()
    try:
        model = keras.saving.load_model(link, compile=False)
    except Exception as error:
        raise Refusal(
            f"Keras cannot load it: {Refusal.gist(error).replace(str(link), request.path)}\n"
            "It must be a whole model, not only weights. If it has custom or Lambda layers, write "
            "it with model.export(folder) and give that folder."
        ) from error
    if not getattr(model, "inputs", None):
        raise Refusal("the model has no Input layer; write it with model.export(folder)")
    structure = model.inputs[0] if isinstance(model, keras.Sequential) else model.input
    keyed = isinstance(structure, dict) and len(structure) == len(model.inputs)
    tensors = structure if keyed else {tensor.name: tensor for tensor in model.inputs}
    specs = {name: tf.TensorSpec(t.shape, t.dtype) for name, t in tensors.items()}

    def call(inputs: dict[str, Any]) -> dict[str, Any]:
        values = [inputs[name] for name in specs]
        packed = inputs if keyed else keras.tree.pack_sequence_as(structure, values)
        results = model(packed, training=False)
        if isinstance(results, dict) and not any(map(keras.tree.is_nested, results.values())):
            return results
        flat = keras.tree.flatten(results)
        names = getattr(model, "output_names", None) or [model.layers[-1].name] * len(flat)
        if len(set(names)) < len(flat):
            names = [f"{name}_{index}" for index, name in enumerate(names)]
        return dict(zip(names, flat, strict=True))

    return Function(request, specs, call)


def _graphdef(request: Request) -> "Graph":
    content = Path(request.path).read_bytes()
    graph = tf.compat.v1.GraphDef()
    with _reading(request):
        if content.lstrip().startswith((b"node", b"#")):
            text_format.Parse(content.decode(), graph)
        else:
            graph.ParseFromString(content)
    return Graph(*tf_graphs.cut(graph, request))


@dataclasses.dataclass
class Graph:
    """A frozen graph, and the tensor for each name of an input and an output."""

    graph: Any
    inputs: dict[str, str]
    outputs: dict[str, str]

    def run(self, arrays: Arrays) -> list[np.ndarray]:
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            tf.import_graph_def(self.graph, name="")
            feeds = {self.inputs[name]: array for name, array in arrays.items()}
            return session.run(list(self.outputs.values()), feeds)

    def convert(self) -> Any:
        return graph_to_onnx(self.graph, self.inputs, self.outputs, one_batch=False)


class Lite:
    def __init__(self, request: Request) -> None:
        self.request = request
        with _reading(request):  # The interpreter verifies the file, which tf2onnx does not.
            content = Path(request.path).read_bytes()
            tf.lite.Interpreter(model_content=content)
            self.content = ordinary(content)
            self.interpreter = tf.lite.Interpreter(
                model_content=self.content,
                experimental_op_resolver_type=(
                    tf.lite.experimental.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
                ),
                experimental_preserve_all_tensors=bool(request.outputs),
            )
        self.tensors = {t["name"]: t for t in self.interpreter.get_tensor_details()}
        if any(tensor["dtype"] in (np.object_, np.bytes_) for tensor in self.tensors.values()):
            raise Refusal(
                "the model has hash tables, variables or strings, which TVM cannot hold\n"
                "Do the look-up before the model, and convert the part that takes numbers."
            )
        self.own = [t["name"] for t in self.interpreter.get_input_details()]
        self.inputs = [resolve(name, self.tensors, "tensor") for name in request.inputs] or self.own
        self.outputs = [resolve(name, self.tensors, "tensor") for name in request.outputs] or [
            t["name"] for t in self.interpreter.get_output_details()
        ]

    def run(self, arrays: Arrays) -> list[np.ndarray]:
        if set(self.inputs) != set(self.own):
            raise Refusal("its interpreter cannot start from the middle of a model")
        for name, value in by_input(self.request.constants, self.own).items():
            tensor = self.tensors[name]
            arrays[name] = np.broadcast_to(np.asarray(value, tensor["dtype"]), tensor["shape"])
        for name, array in arrays.items():
            self.interpreter.resize_tensor_input(self.tensors[name]["index"], array.shape)
        self.interpreter.allocate_tensors()
        for name, array in arrays.items():
            self.interpreter.set_tensor(self.tensors[name]["index"], array)
        self.interpreter.invoke()
        return [self.interpreter.get_tensor(self.tensors[name]["index"]) for name in self.outputs]

    def convert(self) -> Any:
        path = Path(self.request.folder, "model.tflite")
        path.write_bytes(with_float_inputs(self.content))
        return tflite_to_onnx(str(path), self.inputs, self.outputs)
