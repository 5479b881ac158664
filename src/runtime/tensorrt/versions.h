// Whether TensorRT is new enough for a network, and NVIDIA's driver for that TensorRT.
#ifndef TVM_TENSORRT_VERSIONS_H_
#define TVM_TENSORRT_VERSIONS_H_

#include "errors.h"
#include "tensorrt/driver.h"

namespace tvm_tensorrt {

// Whether this TensorRT is older than something in the schema's SINCE.
bool Lacks(const DriverInfo& info, std::string_view feature);

// Throws where the network has a layer kind or a dtype that came after this TensorRT.
void RequireFeatures(const Network& network, const DriverInfo& info);

// Throws, with both versions and the remedy, where a wheel's TensorRT needs a newer driver.
void RequireRecentDriver(const DriverInfo& info);

// The same for any TensorRT, where `error` is its own complaint about the driver.
void ThrowIfDriverRefused(const ffi::Error& error, const DriverInfo& info);

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_VERSIONS_H_
