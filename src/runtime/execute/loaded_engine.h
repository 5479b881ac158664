// An engine with the context that runs it: on a GPU, or on the host with the simulator.
#ifndef TVM_TENSORRT_LOADED_ENGINE_H_
#define TVM_TENSORRT_LOADED_ENGINE_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cuda/executor.h"
#include "store/cache.h"
#include "store/export.h"

namespace tvm_tensorrt {

using Tensors = std::vector<const DLTensor*>;

constexpr int kHost = -1;

// On a GPU, the caller holds a DeviceScope while it constructs or calls one.
class LoadedEngine {
 public:
  LoadedEngine(std::shared_ptr<Driver> driver, int device, const Signature& signature,
               const Plan& plan, const Network* network, EngineCache cache);

  // Returns the outputs' shapes.
  const std::vector<Dims>& SetShapes(const std::vector<Dims>& inputs, int profile);
  void Run(const Tensors& tensors);
  std::string ProfileLayers(const Tensors& tensors);

  int device() const { return device_; }
  const Range& range() const { return range_; }

 private:
  const std::vector<void*>& HostAddresses(const Tensors& tensors);
  void SaveKernels();

  std::shared_ptr<Driver> driver_;  // outlives its engine
  int device_;
  Range range_;

  std::optional<cuda::Executor> executor_;
  std::unique_ptr<ExecutionContext> host_context_;
  int host_profile_ = 0;
  std::vector<Dims> host_shapes_;
  std::vector<void*> host_addresses_;

  EngineCache cache_;
  std::string kernels_entry_;  // until the first run has saved it
  std::string known_kernels_;
};

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_LOADED_ENGINE_H_
