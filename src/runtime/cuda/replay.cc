#include "cuda/replay.h"

#include <algorithm>

#include "environment.h"
#include "errors.h"

namespace tvm_tensorrt::cuda {
namespace {

// A capture costs several enqueues. Where graphs are dropped after fewer launches than this, each
// next one waits twice as long.
constexpr int64_t kLaunchesToPayOff = 8;
constexpr int64_t kMaxPatience = 64;

// More than one, since another thread's device-wide wait also fails a capture.
constexpr int kMaxFailures = 3;

}  // namespace

Replay::Replay() : enabled_(CudaGraphsEnabled()) {}

GraphExecHandle Replay::Find(ExecutionContext* context, const std::vector<void*>& addresses,
                             StreamHandle scratch, const std::function<void()>& work) {
  capture_failed_ = false;
  if (!enabled_) return nullptr;
  if (addresses != addresses_) {
    Drop();
    addresses_ = addresses;
  }
  if (!graph_ && enqueues_ >= patience_ && !refused_) {
    refused_ = context != nullptr && !context->IsCapturable(scratch);
  }
  if (!graph_ && enqueues_ >= patience_ && !refused_) {
    try {
      graph_ = Capture(scratch, work);
    } catch (const ffi::Error& error) {
      RethrowIfInterrupt(error);
      // Some engines cannot be captured. A fault of any other kind recurs in the plain enqueue.
      enabled_ = ++failures_ < kMaxFailures;
      enqueues_ = 0;
      capture_failed_ = true;
    }
  }
  ++(graph_ ? launches_ : enqueues_);
  return graph_.get();
}

void Replay::Forget() {
  Drop();
  refused_ = false;
}

void Replay::Drop() {
  if (graph_) patience_ = launches_ < kLaunchesToPayOff ? std::min(2 * patience_, kMaxPatience) : 1;
  graph_.reset();  // the driver lets a running graph finish
  enqueues_ = launches_ = 0;
}

}  // namespace tvm_tensorrt::cuda
