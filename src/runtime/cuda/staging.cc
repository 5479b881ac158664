#include "cuda/staging.h"

#include <tvm/ffi/error.h>

#include <algorithm>
#include <bitset>
#include <cstring>

namespace tvm_tensorrt::cuda {
namespace {

// Copying more than this would take about as long as the launches that a graph saves.
constexpr size_t kMostMovingBytes = 4 << 20;

// Takes `bytes` from the end of a buffer that holds `*used`, and returns their offset.
size_t Take(size_t* used, size_t bytes) {
  size_t offset = *used;
  *used += (bytes + kAlignment - 1) / kAlignment * kAlignment;
  return offset;
}

// Not tvm-ffi's GetDataSize: TVM 0.19 gives a bool one bit in its type, but a byte in memory.
size_t Bytes(const DLTensor& tensor) {
  size_t bytes = (tensor.dtype.bits * tensor.dtype.lanes + 7) / 8;
  for (int axis = 0; axis < tensor.ndim; ++axis) bytes *= tensor.shape[axis];
  return bytes;
}

}  // namespace

Staging::Staging(size_t num_inputs, std::vector<Alias> aliases)
    : num_inputs_(num_inputs), aliases_(std::move(aliases)) {}

Staging::Route Staging::Choose(const DLTensor& tensor, const Slot& slot) const {
  if (slot.bytes == 0) return Route::kEmpty;
  if (tensor.device.device_type == kDLCPU) return Route::kPageable;
  if (tensor.device.device_type == kDLCUDAHost) return Route::kPinned;
  DevicePointer begin = OnDevice(slot.data);
  if (begin % kAlignment != 0) return Route::kMisaligned;
  // An engine may write an output before it has read all of its inputs.
  if (slots_.size() >= num_inputs_) {
    size_t own = num_inputs_;  // the input that it is an update of, if any
    for (const Alias& alias : aliases_) {
      if (num_inputs_ + alias.output == slots_.size()) own = alias.input;
    }
    for (size_t i = 0; i < num_inputs_; ++i) {
      const Slot& input = slots_[i];
      if (i == own && input.data == slot.data) continue;
      // An update's memory is written even before the inputs are copied.
      const bool is_read = input.route == Route::kInPlace ||
                           (own < num_inputs_ && input.route == Route::kMisaligned);
      if (is_read && begin < OnDevice(input.data) + input.bytes &&
          OnDevice(input.data) < begin + slot.bytes) {
        return Route::kOverlapped;
      }
    }
  }
  return Route::kInPlace;
}

void Staging::Plan(const std::vector<const DLTensor*>& tensors) {
  slots_.clear();
  device_bytes_ = pinned_bytes_ = 0;
  uses_host_ = false;
  only_pageable_ = true;
  for (const DLTensor* tensor : tensors) {
    Slot slot{};
    slot.bytes = Bytes(*tensor);
    if (slot.bytes != 0) {
      if (tensor->data == nullptr) {
        TVM_FFI_THROW(ValueError) << "argument " << slots_.size() << " has no memory";
      }
      slot.data = static_cast<char*>(tensor->data) + tensor->byte_offset;
    }
    slot.route = Choose(*tensor, slot);
    if (slot.route != Route::kInPlace) {
      // TensorRT wants an address for an empty tensor too, and one that no other tensor has.
      slot.device_offset = Take(&device_bytes_, std::max<size_t>(slot.bytes, 1));
    }
    if (slot.route == Route::kPageable) slot.pinned_offset = Take(&pinned_bytes_, slot.bytes);
    uses_host_ |= slot.route == Route::kPageable || slot.route == Route::kPinned;
    only_pageable_ &= tensor->device.device_type == kDLCPU;
    slots_.push_back(slot);
  }
}

void Staging::RequireInPlace() const {
  for (size_t i = 0; i < slots_.size(); ++i) {
    Route route = slots_[i].route;
    if (route == Route::kEmpty || route == Route::kInPlace) continue;
    TVM_FFI_THROW(ValueError) << "the stream is being captured, so every tensor must be usable in "
                              << "place, but argument " << i
                              << (route == Route::kMisaligned   ? " is not aligned to 256 bytes"
                                  : route == Route::kOverlapped ? " overlaps an input"
                                                                : " is in host memory");
  }
}

void Staging::PinMoving() {
  auto moves = [&](size_t i) {
    const Route route = slots_[i].route;
    return histories_[i].moves && (route == Route::kInPlace || route == Route::kOverlapped);
  };
  size_t bytes = 0;
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (i == histories_.size()) histories_.push_back({slots_[i].data});
    History& history = histories_[i];
    history.changes = history.changes << 1 | (history.data != slots_[i].data);
    history.data = slots_[i].data;
    // One change is a caller that has settled elsewhere.
    history.moves = std::bitset<16>(history.changes).count() >= (history.moves ? 1 : 2);
    if (moves(i)) bytes += slots_[i].bytes;
  }
  if (bytes == 0 || bytes > kMostMovingBytes) return;
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (!moves(i)) continue;
    Slot& slot = slots_[i];
    if (slot.route == Route::kInPlace) slot.device_offset = Take(&device_bytes_, slot.bytes);
    slot.route = Route::kMoving;
  }
}

const std::vector<void*>& Staging::Place(const Event& idle) {
  if (device_bytes_ > device_.capacity() || pinned_bytes_ > pinned_.capacity()) {
    Synchronize(idle);
    device_.Reserve(device_bytes_);
    pinned_.Reserve(pinned_bytes_);
  }
  addresses_.clear();
  for (const Slot& slot : slots_) {
    addresses_.push_back(slot.route == Route::kInPlace ? slot.data
                                                       : device_.data() + slot.device_offset);
  }
  for (const auto& [input, output] : aliases_) addresses_[input] = addresses_[num_inputs_ + output];
  all_addresses_ = addresses_;
  for (const Slot& slot : slots_) {
    if (slot.route == Route::kOverlapped) all_addresses_.push_back(slot.data);
  }
  return addresses_;
}

void Staging::CopyIn(StreamHandle stream) {
  for (size_t i = 0; i < num_inputs_; ++i) {
    const Slot& slot = slots_[i];
    DevicePointer to = OnDevice(addresses_[i]);
    Result result = kSuccess;
    if (slot.route == Route::kPageable) {
      // The pinned buffer is free: a call that uses it waits for its own copies.
      char* pinned = pinned_.data() + slot.pinned_offset;
      std::memcpy(pinned, slot.data, slot.bytes);
      result = Cu().MemcpyHtoDAsync(to, pinned, slot.bytes, stream);
    } else if (slot.route == Route::kPinned) {
      result = Cu().MemcpyHtoDAsync(to, slot.data, slot.bytes, stream);
    } else if (slot.route != Route::kEmpty && addresses_[i] != slot.data) {
      result = Cu().MemcpyDtoDAsync(to, OnDevice(slot.data), slot.bytes, stream);
    }
    Check(result, "copy an input");
  }
}

void Staging::CopyOverlapped(StreamHandle stream) {
  for (size_t i = num_inputs_; i < slots_.size(); ++i) {
    const Slot& slot = slots_[i];
    if (slot.route != Route::kOverlapped) continue;
    Check(Cu().MemcpyDtoDAsync(OnDevice(slot.data), OnDevice(addresses_[i]), slot.bytes, stream),
          "copy an output");
  }
}

void Staging::CopyOut(StreamHandle stream) {
  for (size_t i = num_inputs_; i < slots_.size(); ++i) {
    const Slot& slot = slots_[i];
    DevicePointer from = OnDevice(addresses_[i]);
    Result result = kSuccess;
    if (slot.route == Route::kPageable) {
      result = Cu().MemcpyDtoHAsync(pinned_.data() + slot.pinned_offset, from, slot.bytes, stream);
    } else if (slot.route == Route::kPinned) {
      result = Cu().MemcpyDtoHAsync(slot.data, from, slot.bytes, stream);
    } else if (slot.route == Route::kMisaligned || slot.route == Route::kMoving) {
      result = Cu().MemcpyDtoDAsync(OnDevice(slot.data), from, slot.bytes, stream);
    }
    Check(result, "copy an output");
  }
}

void Staging::Deliver() {
  for (size_t i = num_inputs_; i < slots_.size(); ++i) {
    const Slot& slot = slots_[i];
    if (slot.route == Route::kPageable) {
      std::memcpy(slot.data, pinned_.data() + slot.pinned_offset, slot.bytes);
    }
  }
}

}  // namespace tvm_tensorrt::cuda
