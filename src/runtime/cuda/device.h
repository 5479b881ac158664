// Finds GPUs, and chooses the one for a call.
#ifndef TVM_TENSORRT_CUDA_DEVICE_H_
#define TVM_TENSORRT_CUDA_DEVICE_H_

#include <dlpack/dlpack.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cuda/api.h"

namespace tvm_tensorrt::cuda {

// Why no GPU can be used, or "" when one can. Never throws.
std::string WhyUnavailable();

// The newest CUDA that the driver serves, as 13000 for 13.0.
int DriverVersion();

// The context that TVM, TensorRT, PyTorch and CuPy all use.
ContextHandle PrimaryContext(int device);

// The device's name and compute capability, for cache keys and reports.
std::string DescribeDevice(int device);

// The GPU for a call: that of its device tensors, else the thread's current one, else 0.
// Throws where the tensors are on different GPUs or on a device that is neither CPU nor CUDA.
int ChooseDevice(const std::vector<const DLTensor*>& tensors);

// The GPU that holds `address`. Throws where none does.
int DeviceOfAddress(const void* address);

// Tells the thread's current stream on `device` from every other stream that exists.
uintptr_t CurrentStreamKey(int device);
bool CurrentStreamIsCapturing(int device);

// Sets how stream captures restrict this thread's calls, and restores the mode on leaving.
class CaptureModeScope {
 public:
  explicit CaptureModeScope(int mode);
  ~CaptureModeScope();
  CaptureModeScope(const CaptureModeScope&) = delete;
  CaptureModeScope& operator=(const CaptureModeScope&) = delete;

 private:
  int mode_;
};

// Makes a device's primary context current, and restores the caller's on leaving. Within it,
// allocating and waiting do not break a stream capture that is under way in the process.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  void Pop();

  std::optional<CaptureModeScope> relaxed_;  // set only once a context is current
  bool pushed_ = false;
};

}  // namespace tvm_tensorrt::cuda

#endif  // TVM_TENSORRT_CUDA_DEVICE_H_
