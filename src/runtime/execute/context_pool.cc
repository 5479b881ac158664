#include "execute/context_pool.h"

#include <exception>
#include <tuple>

#include "errors.h"
#include "gil.h"

namespace tvm_tensorrt {

ContextPool::ContextPool(int device, std::shared_ptr<Engine> engine, const Signature& signature)
    : device_(device), engine_(*engine), signature_(signature) {
  slots_.push_back(std::make_unique<Slot>(device_, engine_, signature_));
}

ContextPool::Lease ContextPool::Acquire(const Tensors& tensors, size_t limit, Purpose purpose) {
  const uintptr_t stream = device_ == kHost ? 0 : cuda::CurrentStreamKey(device_);
  auto lock = Lock(mutex_);
  Slot* slot = nullptr;
  while (slot == nullptr) {
    const Choice choice = Choose(tensors, stream, purpose);
    if (!choice.ready && !full_ && slots_.size() + growing_ < limit) {
      slot = Grow(lock);
    } else if ((slot = choice.slot) == nullptr) {
      WaitWithoutGil([&] { released_.wait(lock); });
    }
  }
  slot->leased = true;
  if (purpose == Purpose::kRun) {
    slot->stream = stream;
    slot->last_run = ++clock_;
  }
  return Lease(*this, *slot);
}

// A stream goes back to the context that it had, since that holds its shapes and its CUDA graph.
ContextPool::Choice ContextPool::Choose(const Tensors& tensors, uintptr_t stream,
                                        Purpose purpose) const {
  for (const auto& slot : slots_) {
    if (!slot->leased && slot->stream == stream && slot->context.HasShapes(tensors)) {
      return {slot.get(), true};
    }
  }
  // Then nothing is queued now, and a capture needs the context that has run with these shapes.
  const bool only_shapes = purpose == Purpose::kAskShapes ||
                           (device_ != kHost && cuda::CurrentStreamIsCapturing(device_));
  auto merit = [&](const Slot& slot) {
    const bool own = slot.stream == stream, shaped = slot.context.HasShapes(tensors);
    const bool ready = only_shapes || own || slot.context.IsFinished();
    // Of those that are still at work, the one that began first should end first.
    return std::tuple(ready, only_shapes && shaped, own, ready && shaped,
                      ready ? slot.last_run : ~slot.last_run);
  };
  Choice choice;
  decltype(merit(*slots_[0])) best;
  for (const auto& slot : slots_) {
    if (slot->leased) continue;
    const auto next = merit(*slot);
    if (choice.slot != nullptr && next <= best) continue;
    best = next;
    choice = {slot.get(), std::get<0>(next)};
  }
  return choice;
}

// Null where the context cannot be made. That may take seconds, so other calls go on meanwhile.
ContextPool::Slot* ContextPool::Grow(std::unique_lock<std::mutex>& lock) {
  ++growing_;
  lock.unlock();
  std::unique_ptr<Slot> slot;
  std::exception_ptr failure;
  try {
    try {
      slot = std::make_unique<Slot>(device_, engine_, signature_);
    } catch (const ffi::Error& error) {
      RethrowIfInterrupt(error);
      Warn(Text("TensorRT region '", signature_.name, "': fewer calls overlap, since it cannot ",
                "have another execution context: ", error.message()));
    }
  } catch (...) {
    failure = std::current_exception();
  }
  lock = Lock(mutex_);
  --growing_;
  if (failure) std::rethrow_exception(failure);
  full_ |= slot == nullptr;
  return slot ? slots_.emplace_back(std::move(slot)).get() : nullptr;
}

void ContextPool::Release(Slot& slot) {
  const auto lock = Lock(mutex_);
  slot.leased = false;
  released_.notify_all();
}

size_t ContextPool::size() {
  const auto lock = Lock(mutex_);
  return slots_.size();
}

}  // namespace tvm_tensorrt
