"""Every name that the bindings driver uses, against the stubs of TensorRT 10's Python API.

That TensorRT cannot be installed without NVIDIA's own index, so its side of the driver never runs
in CI. TENSORRT_STUBS names the folder that holds the package tensorrt-stubs.
"""

import ast
import builtins
import importlib
import inspect
import logging
import os
import re
from pathlib import Path

import numpy as np
import pytest

from tvm_tensorrt.ir.layer_schema import DTYPES, KINDS, SINCE, Attribute, DType, python_name
from tvm_tensorrt.runtime import cuda
from tvm_tensorrt.runtime.drivers import library

pytestmark = [
    pytest.mark.once,
    pytest.mark.skipif("TENSORRT_STUBS" not in os.environ, reason="needs TENSORRT_STUBS"),
]

SOURCES = [path.read_text() for path in Path(library.__file__).parent.glob("*.py")]
# Each is reached only with TensorRT-RTX, or after a test for its presence.
NOT_IN_TENSORRT_10 = {
    "ComputeCapability", "CudaGraphStrategy", "DynamicShapesKernelSpecializationStrategy", "LAZY",
    "WHOLE_GRAPH_CAPTURE", "add_normalization_v2", "create_runtime_cache", "cuda_graph_strategy",
    "dynamic_shapes_kernel_specialization_strategy", "is_stream_capturable",
    "num_compute_capabilities", "set_compute_capability", "set_runtime_cache", "deserialize",
    "AttentionNormalizationOp", "CausalMaskKind", "SOFTMAX", "add_attention", "add_attention_v2",
    "decomposable", "get_aliased_input_tensor", "mask",
}  # fmt: skip


def definitions(body):
    """Each name that a module or a class of the stubs defines, with its node."""
    found = {}
    for node in body:
        for target in getattr(node, "targets", [getattr(node, "target", node)]):
            found[getattr(target, "name", None) or getattr(target, "id", None)] = node
    return found


@pytest.fixture(scope="module")
def stubs():
    path = Path(os.environ["TENSORRT_STUBS"], "tensorrt_bindings", "tensorrt.pyi")
    # Some of their lists of parameters are no valid Python.
    text = re.sub(r"(def \w+)\(.*\)( ->|:)", r"\1()\2", path.read_text())
    return definitions(ast.parse(text).body)


def members(stubs, name):
    bases = [base.id for base in stubs[name].bases if getattr(base, "id", None) in stubs]
    inherited = {k: v for base in bases for k, v in members(stubs, base).items()}
    return inherited | definitions(stubs[name].body)


def test_the_schemas_methods_setters_and_enumerations(stubs):
    network = members(stubs, "INetworkDefinition")
    assert {dtype.tensorrt for dtype in DTYPES.values()} <= members(stubs, "DataType").keys()
    irregular = {"gather": "add_gather_v2", "convolution": "add_convolution_nd"}
    irregular["deconvolution"] = "add_deconvolution_nd"
    for name, kind in KINDS.items():
        if kind.blocks or SINCE.get(name, ()) > (10, 13):  # the stubs' version
            continue
        method = python_name(kind.add[0]) if kind.add else irregular.get(name, f"add_{name}")
        layer = members(stubs, ast.unparse(network[method].returns))
        for attribute in kind.attributes.values():
            assert not attribute.setter or python_name(attribute.setter) in layer, (name, attribute)
            for value in attribute.values:
                assert value.upper() in members(stubs, attribute.enum), (name, value)


def test_the_modules_names_and_their_members(stubs):
    chains = {m for text in SOURCES for m in re.findall(r"\btrt\.([a-zA-Z]\w*)(?:\.(\w+))?", text)}
    assert len(chains) > 25
    for name, member in chains:
        if name not in NOT_IN_TENSORRT_10:
            assert name in stubs
            assert member in ("", "__init__") or member in members(stubs, name), (name, member)


def test_every_other_attribute_is_tensorrts_or_known_to_be_anothers(stubs):
    nodes = [node for text in SOURCES for node in ast.walk(ast.parse(text))]
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    used |= {name for text in SOURCES for name in re.findall(r'"(add_\w+)"', text)}
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    own |= {node.target.id for node in nodes if isinstance(getattr(node, "target", 0), ast.Name)}
    own |= {name for text in SOURCES for name in re.findall(r"(?:self|_thread)\.(\w+)", text)}
    imported = [a.name for node in nodes if isinstance(node, ast.Import) for a in node.names]
    others = [
        *map(importlib.import_module, imported), *vars(builtins).values(), cuda, np.ndarray,
        re.compile(""), re.match("", ""), logging.root, library.__spec__, KINDS["cast"],
        Attribute("int"), DType,
    ]  # fmt: skip
    known = own | {name for other in others for name in dir(other)} | NOT_IN_TENSORRT_10
    known |= {"cuInit", "cuDeviceGetCount", "Py_IncRef", "value", "data", "__version__"}

    classes = {name: members(stubs, name) for name, n in stubs.items() if type(n) is ast.ClassDef}
    nested = [n for each in classes.values() for n in each.values() if type(n) is ast.ClassDef]
    stubbed = set(stubs).union(*classes.values(), *(definitions(node.body) for node in nested))
    assert not used - stubbed - known

    # A name that TensorRT-RTX's objects have is meant as theirs, whatever else has it too.
    rtx = [kind for kind in vars(library.load()).values() if inspect.isclass(kind)]
    of_rtx = {name for kind in rtx for name in vars(kind) if not name.startswith("_")}
    assert not (used & of_rtx) - stubbed - NOT_IN_TENSORRT_10
