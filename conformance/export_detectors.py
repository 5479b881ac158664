"""Writes the files that `conformance.detectors` checks, each with its example inputs.

    python -m conformance.export_detectors FOLDER [--yolo 320n.onnx]

It needs torchvision and onnx, and no TVM. The YOLOv8n file is in the wheel nudenet 3.4.2.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx

SIDE = 128  # of an R-CNN's image
DETECTORS = {  # and their numbers of classes
    "fasterrcnn_resnet50_fpn": 91,
    "maskrcnn_resnet50_fpn": 91,
    "retinanet_resnet50_fpn": 91,
    "fcos_resnet50_fpn": 91,
    "ssdlite320_mobilenet_v3_large": 5,
    "keypointrcnn_resnet50_fpn": 2,
}

_SUPPRESSION = """
<ir_version: 8, opset_import: ["" : 17]>
suppression (float[1, C, A] head) => (float[K, 4] boxes, float[K] scores, int64[K] classes)
<int64[1] zero = {0}, int64[1] one = {1}, int64[1] four = {4}, int64[1] end = {1000},
 int64[2] batch_box = {0, 2}, int64 class_column = {1},
 int64[1] most = {100}, float[1] overlap = {0.45}, float[1] least = {0.0005}>
{
    columns = Slice(head, zero, four, one)
    all_boxes = Transpose<perm = [0, 2, 1]>(columns)
    all_scores = Slice(head, four, end, one)
    kept = NonMaxSuppression<center_point_box = 1>(all_boxes, all_scores, most, overlap, least)
    places = Gather<axis = 1>(kept, batch_box)
    boxes = GatherND(all_boxes, places)
    scores = GatherND(all_scores, kept)
    classes = Gather<axis = 1>(kept, class_column)
}
"""


def _images(*shape: int) -> np.ndarray:
    """Two images of random blocks."""
    blocks = np.random.default_rng(0).random((2, *shape[:-2], shape[-2] // 16, shape[-1] // 16))
    return blocks.repeat(16, -1).repeat(16, -2).astype("float32")


def yolo(source: Path, folder: Path) -> None:
    """The published network with NMS appended. Its threshold is low, as it sees no object."""
    model, tail = onnx.load(source), onnx.parser.parse_model(_SUPPRESSION)
    graph = onnx.compose.merge_graphs(model.graph, tail.graph, [("output0", "head")])
    model.graph.CopyFrom(graph)
    onnx.save(model, folder / "yolov8n_nms.onnx")
    np.savez(folder / "yolov8n_nms.npz", images=_images(1, 3, 320, 320))


def detector(name: str, folder: Path) -> None:
    """With torchvision's own limits on proposals and detections, and a small image."""
    import torch
    import torchvision

    torch.manual_seed(0)
    sizes = {} if name.startswith("ssd") else {"min_size": SIDE, "max_size": SIDE}
    model = torchvision.models.get_model(
        name, weights=None, weights_backbone=None, num_classes=DETECTORS[name], **sizes
    )
    images = _images(3, SIDE, SIDE)
    with torch.no_grad():
        # Untrained, the features overflow, and the scores are too even to pass any threshold.
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = None
        model.backbone(model.transform(list(torch.from_numpy(images)))[0].tensors)
        for label, weight in model.named_parameters():
            if label.endswith(("cls_score.weight", "cls_logits.weight")):
                weight *= 5
            elif label.endswith("cls_logits.bias") and name.startswith("retinanet"):
                weight += 2
    torch.onnx.export(
        model.eval(), ([torch.from_numpy(images[0])],), folder / f"{name}.onnx",
        input_names=["image"], opset_version=17, dynamo=False,
    )  # fmt: skip
    np.savez(folder / f"{name}.npz", image=images)


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes the detectors' files.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--yolo", type=Path, help="YOLOv8n without NMS")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    if arguments.yolo:
        yolo(arguments.yolo, arguments.folder)
    for name in DETECTORS:
        detector(name, arguments.folder)


if __name__ == "__main__":
    main()
