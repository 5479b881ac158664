// Compiled in place of the native driver where CMake finds no TensorRT SDK.
#include "tensorrt/driver.h"

namespace tvm_tensorrt {

std::shared_ptr<Driver> NativeDriver() { return nullptr; }

}  // namespace tvm_tensorrt
