// Resolves a graph into what a driver builds. This is the one place where a constant gets its
// shape.
#ifndef TVM_TENSORRT_NETWORK_H_
#define TVM_TENSORRT_NETWORK_H_

#include "graph/graph.h"
#include "tensorrt/driver.h"

namespace tvm_tensorrt {

// The network, still without profiles. It shares the graph's constants, but for those that mixed
// precision converts.
Network Resolve(const Graph& graph, const Options& options);

// A network with the user's profiles, or else with `range`, which covers all the inputs'
// dimensions end to end.
Network WithRange(Network network, const Signature& signature, const Range& range);

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_NETWORK_H_
