// Mixed precision as explicit casts, since strongly typed networks have no fp16 builder flag.
#ifndef TVM_TENSORRT_PRECISION_H_
#define TVM_TENSORRT_PRECISION_H_

#include "graph/graph.h"

namespace tvm_tensorrt {

// The graph with its fp32 layers in fp16 where that is safe, or in bf16 if the options say so.
// Inputs and outputs keep their names and types.
Graph ToMixedPrecision(const Graph& graph, const Options& options);

// The names of that graph's layers whose results are fp16 or bf16. It converts no weight.
std::vector<std::string> LayersInHalf(const Graph& graph);

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_PRECISION_H_
