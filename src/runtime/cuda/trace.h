// Lets a benchmark see inside the regions that a model's executor calls.
#ifndef TVM_TENSORRT_CUDA_TRACE_H_
#define TVM_TENSORRT_CUDA_TRACE_H_

#include <string>
#include <vector>

namespace tvm_tensorrt::cuda {

// One call of a region, timed by events on its stream.
struct TracedCall {
  std::string region;
  double copy_in_ms = 0;
  double compute_ms = 0;
  double copy_out_ms = 0;
  bool replayed = false;
  std::string layers;  // ExecutionContext::ProfileLayers's answer, where it was asked for
};

// While one exists, each call on this thread is timed, waited for and added to it.
class Trace {
 public:
  explicit Trace(bool with_layers) : with_layers(with_layers), outer_(active_) { active_ = this; }
  ~Trace() { active_ = outer_; }
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  static Trace* Active() { return active_; }

  const bool with_layers;
  std::vector<TracedCall> calls;

 private:
  static inline thread_local Trace* active_ = nullptr;
  Trace* outer_;
};

}  // namespace tvm_tensorrt::cuda

#endif  // TVM_TENSORRT_CUDA_TRACE_H_
