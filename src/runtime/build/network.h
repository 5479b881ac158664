// Resolves a graph into what a driver builds. This is the one place where a constant gets its
// shape.
#ifndef TVM_TENSORRT_NETWORK_H_
#define TVM_TENSORRT_NETWORK_H_

#include <optional>

#include "graph/graph.h"

namespace tvm_tensorrt {

// The options that a plan is built with, which the environment or the GPU can change after
// compiling.
struct BuildOptions {
  bool fp16 = false;
  std::optional<int64_t> workspace;
  Gpus gpus = {};
  std::optional<int64_t> optimization_level = {};

  bool operator==(const BuildOptions& other) const {
    return fp16 == other.fp16 && workspace == other.workspace && gpus == other.gpus &&
           optimization_level == other.optimization_level;
  }
};

// The network, still without profiles. It shares the graph's constants, but for those that mixed
// precision converts.
Network Resolve(const Graph& graph, const BuildOptions& options);

// A network with `range`, which covers all the inputs' dimensions end to end, as its profiles.
Network WithRange(Network network, const Signature& signature, const Range& range);

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_NETWORK_H_
