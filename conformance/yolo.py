"""Ends a YOLOv8 in EfficientNMS_TRT, and compares it with onnxruntime's NonMaxSuppression.

The model is one without NMS, such as `320n.onnx` in the wheel nudenet 3.4.2.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

import tvm_tensorrt

from .random_graphs.draft import session

SIDE, MOST, OVERLAP = 320, 100, 0.45


def ended(path: Path, nodes: str, outputs: str) -> onnx.ModelProto:
    """The model with these nodes after `boxes` and `scores`, which have a column for each box."""
    model = onnx.load(path)
    raw = model.graph.output[0].name
    end = onnx.parser.parse_graph(f"""end () => ({outputs}) {{
        zero = Constant<value_ints=[0]>()  one = Constant<value_ints=[1]>()
        four = Constant<value_ints=[4]>()  far = Constant<value_ints=[9999]>()
        columns = Slice({raw}, zero, four, one)  boxes = Transpose<perm=[0,2,1]>(columns)
        scores = Slice({raw}, four, far, one)  {nodes} }}""")
    model.graph.node.extend(end.node)
    del model.graph.output[:]
    model.graph.output.extend(end.output)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("images", type=Path, nargs="+")
    parser.add_argument("--threshold", default="0.001")
    given = parser.parse_args()
    os.environ["TVM_TENSORRT_SIMULATE"] = "1"
    plugin = f"""rows = Transpose<perm=[0,2,1]>(scores)
        count, found, best, labels = TRT.EfficientNMS_TRT<box_coding=1, max_output_boxes={MOST},
            iou_threshold={OVERLAP}, score_threshold={given.threshold}>(boxes, rows)"""
    standard = f"""most = Constant<value_ints=[{MOST}]>()  near = Constant<value_float={OVERLAP}>()
        least = Constant<value_float={given.threshold}>()
        kept = NonMaxSuppression<center_point_box=1>(boxes, scores, most, near, least)"""
    exact = session(ended(given.model, standard, "boxes, scores, kept"))
    model = ended(given.model, plugin, "count, found, best, labels")
    name = model.graph.input[0].name
    with tempfile.TemporaryDirectory() as folder:
        out, shapes = Path(folder, "m.so"), {name: (1, 3, SIDE, SIDE)}
        print(tvm_tensorrt.compile_model(model, out, shapes, require_full_offload=True))
        library = tvm_tensorrt.load_library(out)
    for path in given.images:
        pixels = np.float32(Image.open(path).convert("RGB").resize((SIDE, SIDE))) / 255
        feed = {name: pixels.transpose(2, 0, 1)[None].copy()}
        count, found, best, labels = (x[0] for x in library.run(feed).values())
        boxes, scores, kept = exact.run(None, feed)
        _, classes, places = kept[np.argsort(-scores[tuple(kept.T)], kind="stable")[:MOST]].T
        centres, sizes = np.split(boxes[0, places], 2, 1)
        np.testing.assert_array_equal(labels[: count.item()], classes)
        np.testing.assert_allclose(best[: len(places)], scores[0, classes, places], 1e-3)
        gaps = found[: len(places)] - np.hstack([centres - sizes / 2, centres + sizes / 2])
        print(f"{path.name}: {len(places)} boxes, within {np.abs(gaps).max(initial=0):.1g} pixels")
        np.testing.assert_allclose(gaps, 0, atol=0.01)


if __name__ == "__main__":
    main()
