// Loads and runs a plan through NvInfer.h. The caller owns all CUDA state.
#ifndef TVM_TENSORRT_NATIVE_ENGINE_H_
#define TVM_TENSORRT_NATIVE_ENGINE_H_

#include <memory>
#include <string_view>

#include "tensorrt/driver.h"

namespace tvm_tensorrt::native {

// As Driver::Load.
std::shared_ptr<Engine> LoadPlan(std::string_view plan, const Bindings& bindings,
                                 std::string_view runtime_cache);

}  // namespace tvm_tensorrt::native

#endif  // TVM_TENSORRT_NATIVE_ENGINE_H_
