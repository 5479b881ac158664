// Lets the Python package see a region's calls, to calibrate it. See docs/reference/precision.md.
#ifndef TVM_TENSORRT_CALIBRATION_H_
#define TVM_TENSORRT_CALIBRATION_H_

#include <tvm/ffi/function.h>

#include <atomic>
#include <mutex>
#include <vector>

#include "graph/graph.h"

namespace tvm_tensorrt {

// Safe to call from any thread. A region that is not calibrated pays two atomic loads for a call.
class Calibration {
 public:
  using Arguments = std::vector<const DLTensor*>;

  // For TVM_TENSORRT_USE_INT8: the next TENSORRT_NUM_CALI_INT8 calls are to be observed, and an
  // int8 region then takes all others. Only the first request counts.
  void Request(const GraphSource* source);

  // From now on `function` takes the calls.
  void Replace(ffi::Function function);

  // Whether a replacement has taken this call.
  bool Forward(const Arguments& tensors) const {
    if (state_.load(std::memory_order_acquire) != kReplaced) return false;
    Call(replacement_, tensors);
    return true;
  }

  // After a call that the region itself took, and outside its lock.
  void Observe(const Arguments& tensors) {
    if (state_.load(std::memory_order_acquire) == kObserving) Record(tensors);
  }

 private:
  enum State { kIdle, kObserving, kDeclined, kReplaced };

  static ffi::Any Call(const ffi::Function& function, const Arguments& tensors);
  void Record(const Arguments& tensors);

  std::atomic<State> state_{kIdle};
  std::mutex mutex_;
  ffi::Function observer_, replacement_;
};

// The document and the constants of a graph's network, which the simulator runs with no plan.
ffi::Array<ffi::Any> NetworkOf(const GraphSource& source);

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_CALIBRATION_H_
