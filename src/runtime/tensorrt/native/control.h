// Adds the kinds that have blocks, as TensorRT's conditionals and loops.
#ifndef TVM_TENSORRT_NATIVE_CONTROL_H_
#define TVM_TENSORRT_NATIVE_CONTROL_H_

#include <functional>
#include <vector>

#include "tensorrt/native/layers.h"

namespace tvm_tensorrt::native {

using Tensors = std::vector<trt::ITensor*>;

// Adds a block's layers on these inputs, and returns its outputs.
using BlockAdder = std::function<Tensors(const Field& block, const Tensors& inputs)>;

// Returns the layer's outputs.
Tensors AddControl(const Request& request, const Field& entry, const BlockAdder& add_block);

}  // namespace tvm_tensorrt::native

#endif  // TVM_TENSORRT_NATIVE_CONTROL_H_
