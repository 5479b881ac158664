// Builds a network's plan through NvInfer.h.
#ifndef TVM_TENSORRT_NATIVE_BUILDER_H_
#define TVM_TENSORRT_NATIVE_BUILDER_H_

#include <string>

#include "tensorrt/driver.h"

namespace tvm_tensorrt::native {

// As Driver::Build. TensorRT-RTX times nothing, so its timing cache is always empty.
Blob BuildPlan(const Network& network, std::string* timing_cache);

}  // namespace tvm_tensorrt::native

#endif  // TVM_TENSORRT_NATIVE_BUILDER_H_
