// An engine with the contexts that run it: on a GPU, or on the host with the simulator.
#ifndef TVM_TENSORRT_LOADED_ENGINE_H_
#define TVM_TENSORRT_LOADED_ENGINE_H_

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "execute/context_pool.h"
#include "store/cache.h"
#include "store/export.h"

namespace tvm_tensorrt {

// Safe to call from any thread. On a GPU, the caller holds a DeviceScope while it constructs or
// calls one.
class LoadedEngine {
 public:
  // `weight_budget` concerns a plan that streams its weights.
  LoadedEngine(std::shared_ptr<Driver> driver, int device, const Signature& signature,
               const Plan& plan, const Network* network, EngineCache cache,
               std::optional<int64_t> weight_budget);

  ContextPool& contexts() { return *contexts_; }

  // To follow each run. Only the first call does anything.
  void SaveKernels();

  int device() const { return device_; }
  const Range& range() const { return range_; }

 private:
  std::shared_ptr<Driver> driver_;  // outlives its engine
  int device_;
  Range range_;
  std::optional<ContextPool> contexts_;

  EngineCache cache_;
  std::atomic<bool> kernels_unsaved_;
  std::string kernels_entry_;
  std::string known_kernels_;
};

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_LOADED_ENGINE_H_
