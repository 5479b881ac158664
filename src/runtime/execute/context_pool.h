// The execution contexts of one engine, which let calls from several threads or streams overlap.
#ifndef TVM_TENSORRT_CONTEXT_POOL_H_
#define TVM_TENSORRT_CONTEXT_POOL_H_

#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "execute/context.h"

namespace tvm_tensorrt {

// Safe to call from any thread. Each context has scratch memory, so the pool grows only when a call
// would otherwise wait for another. On a GPU, the caller holds a DeviceScope.
class ContextPool {
  struct Slot;

 public:
  // The sole use of one context. The work that it queued may outlast it.
  class Lease {
   public:
    ~Lease() { pool_.Release(slot_); }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    Context& operator*() const;

   private:
    friend ContextPool;
    Lease(ContextPool& pool, Slot& slot) : pool_(pool), slot_(slot) {}

    ContextPool& pool_;
    Slot& slot_;
  };

  enum class Purpose { kRun, kAskShapes };

  // Makes the first context. The contexts keep the engine alive.
  ContextPool(int device, std::shared_ptr<Engine> engine, const Signature& signature);

  // A context for the inputs with which `tensors` begins, on the thread's current stream.
  // Waits while other threads hold every context and there are `limit` of them.
  Lease Acquire(const Tensors& tensors, size_t limit, Purpose purpose = Purpose::kRun);

  size_t size();
  Engine& engine() const { return engine_; }

 private:
  struct Slot {
    Slot(int device, Engine& engine, const Signature& signature)
        : context(device, engine.CreateContext(), signature) {}

    Context context;
    bool leased = false;
    uintptr_t stream = 0;   // of its last run
    uint64_t last_run = 0;  // by `clock_`
  };

  struct Choice {
    Slot* slot = nullptr;  // null where all are leased
    bool ready = false;    // a call on it would not queue behind another stream's work
  };

  Choice Choose(const Tensors& tensors, uintptr_t stream, Purpose purpose) const;
  Slot* Grow(std::unique_lock<std::mutex>& lock);
  void Release(Slot& slot);

  const int device_;
  Engine& engine_;
  const Signature& signature_;

  std::mutex mutex_;
  std::condition_variable released_;
  std::vector<std::unique_ptr<Slot>> slots_;
  size_t growing_ = 0;  // contexts that are being made
  bool full_ = false;   // one could not be made
  uint64_t clock_ = 0;
};

inline Context& ContextPool::Lease::operator*() const { return slot_.context; }

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_CONTEXT_POOL_H_
