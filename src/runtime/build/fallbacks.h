// Spells out the layers that an older TensorRT lacks, so that a stored graph builds there too.
#ifndef TVM_TENSORRT_FALLBACKS_H_
#define TVM_TENSORRT_FALLBACKS_H_

#include "graph/graph.h"
#include "tensorrt/driver.h"

namespace tvm_tensorrt {

// The graph shares its constants with the result.
Graph WithFallbacks(Graph graph, const DriverInfo& info);

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_FALLBACKS_H_
