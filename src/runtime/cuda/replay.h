// Decides when an engine's launches are worth a CUDA graph, and keeps that graph.
#ifndef TVM_TENSORRT_CUDA_REPLAY_H_
#define TVM_TENSORRT_CUDA_REPLAY_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "cuda/resources.h"
#include "tensorrt/driver.h"

namespace tvm_tensorrt::cuda {

// A graph holds the execution context's state as it was at capture, and TensorRT leaves undefined
// what it does once that state has changed. So there is one graph, and any change drops it.
class Replay {
 public:
  // Reads TVM_TENSORRT_CUDA_GRAPHS.
  Replay();

  // The graph to launch for `work` on these addresses, or null where the caller should queue it.
  // `work` queues on `scratch`, a stream of our own, as the caller's may be one that cannot be
  // captured. `context` is null where it runs no engine.
  GraphExecHandle Find(ExecutionContext* context, const std::vector<void*>& addresses,
                       StreamHandle scratch, const std::function<void()>& work);

  // False where no graph is to be had, whatever the addresses.
  bool is_possible() const { return enabled_ && !refused_; }

  // Whether the last Find tried a capture that failed.
  bool capture_failed() const { return capture_failed_; }

  // To be called whenever the context changes in a way that Find does not see.
  void Forget();

 private:
  void Drop();

  bool enabled_;
  std::vector<void*> addresses_;
  GraphExec graph_;
  int64_t enqueues_ = 0;  // in a row, with these addresses
  int64_t launches_ = 0;  // of this graph
  int64_t patience_ = 1;  // enqueues before a capture; the first after a change cannot be captured
  int failures_ = 0;
  bool refused_ = false;  // TensorRT says that it cannot be captured in this state
  bool capture_failed_ = false;
};

}  // namespace tvm_tensorrt::cuda

#endif  // TVM_TENSORRT_CUDA_REPLAY_H_
