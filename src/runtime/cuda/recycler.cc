// New GPU tensors from the memory of those that were dropped. A decoder takes a new cache for each
// token, and CUDA's own allocator would wait for the whole device at each tensor that is freed.
#include <tvm/ffi/container/shape.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/function.h>
#include <tvm/ffi/reflection/registry.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>

#include "cuda/device.h"
#include "cuda/resources.h"
#include "cuda/staging.h"
#include "errors.h"
#include "graph/signature.h"

namespace tvm_tensorrt::cuda {
namespace {

// A block belongs to the stream that was current when it was made. Work that is still queued on a
// dropped tensor therefore comes before all work on the next one there.
class Recycler : public std::enable_shared_from_this<Recycler> {
 public:
  ffi::Tensor Empty(ffi::Shape shape, DLDataType dtype, int device) {
    const Dims sizes(shape.begin(), shape.end());
    if (CountElements(sizes) < 0 || std::any_of(sizes.begin(), sizes.end(), IsNegative)) {
      Refuse("a tensor cannot have the shape ", ShapeText(sizes));
    }
    const Key key{device, CurrentStreamKey(device),
                  RoundUp(ffi::GetDataSize(CountElements(sizes), dtype))};
    return ffi::Tensor::FromNDAlloc(Loan{weak_from_this(), key, Take(key)}, shape, dtype,
                                    DLDevice{kDLCUDA, device});
  }

 private:
  using Key = std::tuple<int, uintptr_t, size_t>;  // the device, the stream and the bytes
  using Block = std::shared_ptr<Buffer>;

  struct Loan {
    void AllocData(DLTensor* tensor) { tensor->data = block->data(); }
    void FreeData(DLTensor*) {
      if (const auto recycler = owner.lock()) {
        const std::lock_guard lock(recycler->mutex_);
        recycler->idle_.emplace(key, std::move(block));
      }
    }

    std::weak_ptr<Recycler> owner;
    Key key;
    Block block;
  };

  static bool IsNegative(int64_t size) { return size < 0; }

  // Adds at most a quarter, so that a tensor which grows a little still fits.
  static size_t RoundUp(size_t bytes) {
    size_t step = kAlignment;
    while (step * 8 < bytes) step *= 2;
    return std::max(step, (bytes + step - 1) / step * step);
  }

  Block Take(const Key& key) {
    const auto [device, stream, bytes] = key;
    std::vector<Block> outgrown;
    {
      const std::lock_guard lock(mutex_);
      if (const auto found = idle_.find(key); found != idle_.end()) {
        return std::move(idle_.extract(found).mapped());
      }
      // The sizes have moved on, so this stream's other blocks may never be asked for again.
      const auto end = idle_.upper_bound({device, stream, SIZE_MAX});
      for (auto each = idle_.lower_bound({device, stream, 0}); each != end;) {
        outgrown.push_back(std::move(idle_.extract(each++).mapped()));
      }
    }
    if (!outgrown.empty()) {
      // Queued work may still use them.
      const DeviceScope scope(device);
      const auto current = static_cast<StreamHandle>(TVMFFIEnvGetStream(kDLCUDA, device));
      Check(Cu().StreamSynchronize(current), "finish the queued work");
      outgrown.clear();
    }
    return AllocateOnDevice(device, bytes);
  }

  std::mutex mutex_;
  std::multimap<Key, Block> idle_;
};

}  // namespace

TVM_FFI_STATIC_INIT_BLOCK() {
  // Returns a function like "empty". Idle memory is freed along with that function.
  ffi::reflection::GlobalDef().def("tvm_tensorrt.cuda.recycler", [] {
    return ffi::Function::FromTyped(
        [recycler = std::make_shared<Recycler>()](ffi::Shape shape, DLDataType dtype, int device) {
          return recycler->Empty(shape, dtype, device);
        });
  });
}

}  // namespace tvm_tensorrt::cuda
