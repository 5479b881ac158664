#include "cuda/replay.h"

#include <strings.h>
#include <tvm/ffi/error.h>

#include <algorithm>
#include <cstdlib>

namespace tvm_tensorrt::cuda {
namespace {

// A capture costs several enqueues. Where graphs are dropped after fewer launches than this, each
// next one waits twice as long.
constexpr int64_t kLaunchesToPayOff = 8;
constexpr int64_t kMaxPatience = 64;

// More than one, since another thread's device-wide wait also fails a capture.
constexpr int kMaxFailures = 3;

bool GraphsEnabled() {
  const char* value = std::getenv("TVM_TENSORRT_CUDA_GRAPHS");
  if (value == nullptr || *value == '\0') return true;
  for (const char* word : {"1", "true", "on", "yes"}) {
    if (strcasecmp(value, word) == 0) return true;
  }
  for (const char* word : {"0", "false", "off", "no"}) {
    if (strcasecmp(value, word) == 0) return false;
  }
  TVM_FFI_THROW(ValueError) << "TVM_TENSORRT_CUDA_GRAPHS must be 0 or 1, not \"" << value << '"';
}

// Ctrl-C inside the Python driver is no reason to run the engine another way.
bool IsInterrupt(const ffi::Error& error) {
  return error.kind() == "KeyboardInterrupt" || error.kind() == "SystemExit" ||
         error.kind() == "EnvErrorAlreadySet";
}

}  // namespace

Replay::Replay() : enabled_(GraphsEnabled()) {}

GraphExecHandle Replay::Find(ExecutionContext& context, const std::vector<void*>& addresses,
                             StreamHandle scratch) {
  if (!enabled_) return nullptr;
  if (addresses != addresses_) {
    Forget();
    addresses_ = addresses;
  }
  if (!graph_ && enqueues_ >= patience_) {
    try {
      graph_ = Capture(scratch, [&] { context.Enqueue(addresses, scratch); });
    } catch (const ffi::Error& error) {
      if (IsInterrupt(error)) throw;
      // Some engines cannot be captured. A fault of any other kind recurs in the plain enqueue.
      enabled_ = ++failures_ < kMaxFailures;
      enqueues_ = 0;
    }
  }
  ++(graph_ ? launches_ : enqueues_);
  return graph_.get();
}

void Replay::Forget() {
  if (graph_) patience_ = launches_ < kLaunchesToPayOff ? std::min(2 * patience_, kMaxPatience) : 1;
  graph_.reset();  // the driver lets a running graph finish
  enqueues_ = launches_ = 0;
}

}  // namespace tvm_tensorrt::cuda
