// Gives each tensor of a call an address that TensorRT accepts, and copies those that need it.
#ifndef TVM_TENSORRT_CUDA_STAGING_H_
#define TVM_TENSORRT_CUDA_STAGING_H_

#include <dlpack/dlpack.h>

#include <vector>

#include "cuda/resources.h"
#include "tensorrt/driver.h"

namespace tvm_tensorrt::cuda {

// IExecutionContext::setTensorAddress asks for this. cuMemAlloc gives at least as much.
constexpr size_t kAlignment = 256;

class Staging {
 public:
  // An aliased input gets its output's address, and is copied there unless it is there already.
  explicit Staging(size_t num_inputs, std::vector<Alias> aliases = {});

  // Decides each tensor's route. Touches neither CUDA nor the tensors' contents.
  void Plan(const std::vector<const DLTensor*>& tensors);

  // Whether the planned call has a tensor in host memory, and whether all are in pageable memory.
  bool uses_host() const { return uses_host_; }
  bool only_pageable() const { return only_pageable_; }

  // Throws, with the cause, if a tensor needs a copy. A caller's graph would keep the addresses
  // of our buffers after they have moved, and could not repeat a copy made by the host.
  void RequireInPlace() const;

  // A graph holds addresses. So this routes small tensors whose address keeps changing, as that of
  // `y` does in a loop of `y = region(x)`, through our buffer. Call it after each Plan.
  void PinMoving();
  void ForgetMoves() { histories_.clear(); }

  // The address of each tensor for the engine. Waits for `idle` before it moves a buffer.
  const std::vector<void*>& Place(const Event& idle);

  // Place's answer, followed by the address of each output that overlaps an input.
  const std::vector<void*>& all_addresses() const { return all_addresses_; }
  size_t overlaps() const { return all_addresses_.size() - addresses_.size(); }

  void CopyIn(StreamHandle stream);
  // Fills the outputs that overlap an input. Unlike the other copies, these can be replayed.
  void CopyOverlapped(StreamHandle stream);
  void CopyOut(StreamHandle stream);

  // Fills the pageable outputs, once the stream has finished CopyOut.
  void Deliver();

 private:
  enum class Route {
    kEmpty,       // no bytes, but TensorRT wants an address that is not null
    kInPlace,     // on the device, and usable as it is
    kMisaligned,  // on the device; goes through our device buffer
    kMoving,      // likewise: its address keeps changing
    kOverlapped,  // likewise: an output that shares memory with an input
    kPinned,      // pinned by its owner; copied straight to or from our device buffer
    kPageable,    // goes through our pinned buffer, then our device buffer
  };

  struct Slot {
    Route route;
    char* data;
    size_t bytes;
    size_t device_offset;
    size_t pinned_offset;
  };

  struct History {
    char* data;
    uint16_t changes = 0;  // a bit for each of the last calls
    bool moves = false;
  };

  Route Choose(const DLTensor& tensor, const Slot& slot) const;

  size_t num_inputs_;
  std::vector<Alias> aliases_;
  std::vector<Slot> slots_;
  std::vector<History> histories_;
  std::vector<void*> addresses_, all_addresses_;
  size_t device_bytes_ = 0;
  size_t pinned_bytes_ = 0;
  bool uses_host_ = false;
  bool only_pageable_ = false;
  Buffer device_{Buffer::Kind::kDevice};
  Buffer pinned_{Buffer::Kind::kPinned};
};

}  // namespace tvm_tensorrt::cuda

#endif  // TVM_TENSORRT_CUDA_STAGING_H_
