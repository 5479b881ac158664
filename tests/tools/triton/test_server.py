"""Written repositories in the real Triton, simulated."""

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.importers.onnx.models import parse, randoms
from tests.tools.triton.server import needs_triton, serving
from tvm_tensorrt import compile_model
from tvm_tensorrt.tools.cli import main

pytestmark = needs_triton

ODD = 'a "é" \\n\n} input { name: "b'
TOKENS = ("input_ids", "attention_mask", "token_type_ids")


def cnn():
    """One input can be out of range, and it and one output have only the batch."""
    return parse(
        """(float[N,3,16,16] image, int64[N] camera) => (float[N,5] scores, int64[N] label) {
          features = Conv<pads=[1,1,1,1]>(image, kernel)
          active = Relu(features)
          pooled = GlobalMaxPool(active)
          flat = Flatten(pooled)
          bias = Gather(biases, camera)
          scores = Gemm(flat, dense, bias)
          label = ArgMax<axis=1, keepdims=0>(scores)
        }""",
        kernel=randoms(8, 3, 3, 3),
        biases=randoms(4, 5),
        dense=randoms(8, 5),
    )


def unbatched():
    model = parse(
        """(float[N,2] x, float scale, bool[2] keep, float16[2] h, uint8[2] u)
           => (float[N,2] y, float total, bool[2] drop, float16[2] g, uint8[2] u) {
          y = Mul(x, scale)
          total = ReduceSum<keepdims=0>(y)
          drop = Not(keep)
          g = Neg(h)
        }"""
    )
    model.graph.input[0].name = model.graph.node[0].input[0] = ODD
    return model


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("triton")


@pytest.fixture(scope="module")
def sources(folder):
    from huggingface_hub import hf_hub_download

    for model in (cnn, unbatched):
        onnx.save(model(), folder / f"{model.__name__}.onnx")
    minilm = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    return {name: folder / f"{name}.onnx" for name in ("cnn", "unbatched")} | {"minilm": minilm}


@pytest.fixture(scope="module")
def server(folder, sources):
    ranges = {
        "cnn": {"image": [(n, 3, 16, 16) for n in (1, 2, 6)]},
        "unbatched": {ODD: [(0, 2), (2, 2), (4, 2)]},
        "minilm": {"input_ids": [(1, 1), (2, 8), (6, 32)]},
    }
    for name, source in sources.items():
        # The index check that makes a bad request fail is TVM's.
        kept = ["take"] if name == "cnn" else []
        compile_model(source, folder / f"{name}.so", shape_ranges=ranges[name], keep_in_tvm=kept)
        assert main(["triton", str(folder / f"{name}.so"), "-o", str(folder / "models")]) == 0
        # Triton then waits for a full batch, so that which requests it joins is not up to chance.
        config = folder / "models" / name / "config.pbtxt"
        patient = "dynamic_batching { max_queue_delay_microseconds: 100000000 }"
        config.write_text(config.read_text().replace("dynamic_batching { }", patient))
    with serving(folder / "models", folder) as server:
        yield server


def expected(source, requests):
    session = onnxruntime.InferenceSession(source)
    names = [output.name for output in session.get_outputs()]
    return [dict(zip(names, session.run(None, arrays), strict=True)) for arrays in requests]


def assert_answers(answers, wanted):
    for answer, outputs in zip(answers, wanted, strict=True):
        assert not isinstance(answer, str), answer
        assert answer.keys() == outputs.keys()
        for name, array in outputs.items():
            assert answer[name].dtype == array.dtype
            np.testing.assert_allclose(answer[name].reshape(array.shape), array, 1e-3, 1e-4)


def pictures(*counts):
    return [
        {"image": randoms(n, 3, 16, 16, seed=seed), "camera": (np.arange(n) + seed) % 4}
        for seed, n in enumerate(counts)
    ]


def as_sent(requests):
    return [arrays | {"camera": arrays["camera"][:, None]} for arrays in requests]


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_concurrent_clients_of_a_cnn_share_one_run(server, sources, protocol):
    requests, before = pictures(1, 2, 1, 2), server.executions("cnn")
    answers = server.infer("cnn", as_sent(requests), protocol)
    assert_answers(answers, expected(sources["cnn"], requests))
    assert answers[1]["label"].shape == (2, 1)
    assert server.executions("cnn") == before + 1


def test_a_bad_request_fails_alone(server, sources):
    good = pictures(2, 3)
    out_of_range = pictures(1)[0] | {"camera": np.array([4])}
    (too_many,) = pictures(7)
    wrong_type = good[0] | {"image": good[0]["image"].astype("float64")}
    requests = as_sent([*good, out_of_range, too_many, wrong_type])
    *answers, first, second, third = server.infer("cnn", requests)
    assert_answers(answers, expected(sources["cnn"], good))
    assert "INVALID_ARGUMENT" in first and "index" in first
    assert "batch-size" in second and "FP32" in third


def test_minilm(server, sources):
    def sentences(count, length):
        ids = np.random.default_rng(count).integers(1000, 20000, (count, length))
        mask = np.arange(length) < length - np.arange(count)[:, None]
        return dict(zip(TOKENS, (ids, mask.astype("int64"), np.zeros_like(ids)), strict=True))

    (too_long,) = server.infer("minilm", [sentences(6, 33)])
    assert "'input_ids'" in too_long and "from 1 to 32" in too_long
    for length in (5, 19):
        requests, before = [sentences(n, length) for n in (1, 2, 3)], server.executions("minilm")
        assert_answers(server.infer("minilm", requests), expected(sources["minilm"], requests))
        assert server.executions("minilm") == before + 1


def test_names_scalars_types_and_empty_tensors_pass(server, sources):
    assert server.get("models/unbatched")["inputs"][0]["name"] == ODD
    rest = {"scale": np.array(3, "float32"), "keep": np.array([True, False])}
    rest |= {"h": np.array([1.5, -2], "float16"), "u": np.array([0, 255], "uint8")}
    requests = [rest | {ODD: randoms(n, 2)} for n in (3, 0, 1)]
    sent = [arrays | {"scale": rest["scale"][None]} for arrays in requests]
    assert_answers(server.infer("unbatched", sent), expected(sources["unbatched"], requests))


@pytest.mark.once
def test_without_a_gpu_the_model_does_not_load(server, folder, tmp_path):
    assert main(["triton", str(folder / "unbatched.so"), "-o", str(tmp_path / "models")]) == 0
    refusal = pytest.raises(RuntimeError, match=r"no GPU to run on.*TVM_TENSORRT_SIMULATE=1")
    with refusal, serving(tmp_path / "models", tmp_path, simulate=False):
        pass
