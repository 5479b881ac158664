// Finds the layers that fp16 would ruin by its 11 binary digits, or by the size of an integer.
#ifndef TVM_TENSORRT_SENSITIVITY_H_
#define TVM_TENSORRT_SENSITIVITY_H_

#include <vector>

#include "graph/graph.h"

namespace tvm_tensorrt {

// One entry for each value, which speaks of the layer whose first output it is. `flat` is the
// graph's layers, flattened. See docs/reference/precision.md.
std::vector<bool> LayersThatNeedFloat32(const Graph& graph, const std::vector<Layer>& flat);

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_SENSITIVITY_H_
