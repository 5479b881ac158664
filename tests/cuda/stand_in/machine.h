// The stand-in's model of a machine with GPUs.
//
// Work is as late as CUDA allows: it runs only when the host waits for something that depends on
// it. So a missing wait gives a wrong value each time, where a real GPU would give one rarely.
// Time is a count of fixed costs, for testing arithmetic. It measures nothing.
#ifndef TESTS_CUDA_STAND_IN_MACHINE_H_
#define TESTS_CUDA_STAND_IN_MACHINE_H_

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "gil.h"

namespace stand_in {

enum Result {
  kOk = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kDeinitialized = 4,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidContext = 201,
  kInvalidHandle = 400,
  kNotReady = 600,
  kIllegalAddress = 700,
  kCaptureUnsupported = 900,
  kCaptureInvalidated = 901,
  kCaptureIsolation = 905,
  kCapturedEvent = 907,
};

enum CaptureMode { kGlobal, kThreadLocal, kRelaxed };

struct Context {
  int device;
};

struct Work {
  std::function<void()> body;
  double cost = 0;
};

struct Task {
  Work work;
  std::vector<Task*> after;
  bool done = false;
  double end = 0;
};

struct Stream {
  Context* context = nullptr;
  Task* last = nullptr;
  bool capturing = false;
  bool invalidated = false;
  int mode = kGlobal;
  std::thread::id capturer;
  std::vector<Work> captured;
};

struct Event {
  Context* context = nullptr;
  bool timed = false;
  bool captured = false;
  Task* task = nullptr;
};

struct Graph {
  std::vector<Work> work;
};

struct Block {
  Context* context;
  size_t bytes;
  bool pinned;
};

struct Machine {
  int device_count = 2;
  int architecture = 86;
  double host_time = 0;  // the end of the latest work that the host has waited for
  size_t largest_block = size_t{1} << 32;
  Context contexts[3] = {{0}, {1}, {0}};  // two primary ones, and another
  Stream legacy[3];
  std::set<Stream*> streams;
  std::set<Event*> events;
  std::set<Graph*> graphs;
  std::map<uintptr_t, Block> blocks;
  std::vector<void*> freed;  // never reused, so that late use of a block is seen
  std::vector<std::unique_ptr<Task>> tasks;

  std::string calls, misuses, answer;
  std::string failing;
  int failing_skip = -1;
  int failing_result = 0;
};

inline Machine& machine = *new Machine;
inline thread_local std::vector<Context*> context_stack;
inline thread_local int thread_mode = kGlobal;
inline thread_local int depth = 0;

// A spin lock, which ThreadSanitizer cannot see in this uninstrumented library. A mutex would
// order all threads at every driver call, and so hide the races that the tests look for.
class Lock {
 public:
  Lock() {
    if (depth++ > 0 || !held_.exchange(true)) return;
    // Its holder may be running a kernel that is written in Python.
    tvm_tensorrt::WaitWithoutGil([] {
      while (held_.exchange(true)) std::this_thread::yield();
    });
  }
  ~Lock() {
    if (--depth == 0) held_ = false;
  }

 private:
  static inline std::atomic<bool> held_{false};
};

inline Context* Current() { return context_stack.empty() ? nullptr : context_stack.back(); }

inline int Misuse(const std::string& what, int result) {
  machine.misuses += what + "\n";
  return result;
}

// The stream that a handle names in the current context, or null.
inline Stream* Resolve(void* handle) {
  static thread_local Stream per_thread[3];
  auto value = reinterpret_cast<uintptr_t>(handle);
  if (value <= 2) return &(value == 2 ? per_thread : machine.legacy)[Current() - machine.contexts];
  auto* stream = static_cast<Stream*>(handle);
  return machine.streams.count(stream) && stream->context == Current() ? stream : nullptr;
}

inline const Block* FindBlock(uintptr_t address, size_t bytes) {
  auto next = machine.blocks.upper_bound(address);
  if (next == machine.blocks.begin()) return nullptr;
  auto& [begin, block] = *--next;
  return address + bytes <= begin + block.bytes ? &block : nullptr;
}

inline int Queue(Stream* stream, Work work, Task* also_after = nullptr) {
  if (stream->invalidated) return kCaptureInvalidated;
  if (stream->capturing) {
    stream->captured.push_back(std::move(work));
    return kOk;
  }
  machine.tasks.push_back(std::make_unique<Task>(Task{work, {stream->last, also_after}}));
  stream->last = machine.tasks.back().get();
  stream->last->end = machine.host_time;
  return kOk;
}

inline void Finish(Task* goal) {
  auto waiting = [](Task* task) { return task != nullptr && !task->done; };
  for (std::vector<Task*> stack{goal}; !stack.empty() && goal != nullptr;) {
    Task* task = stack.back();
    auto first = std::find_if(task->after.begin(), task->after.end(), waiting);
    if (first != task->after.end()) {
      stack.push_back(*first);
      continue;
    }
    stack.pop_back();
    if (task->done) continue;
    task->done = true;
    for (Task* earlier : task->after) task->end = std::max(task->end, earlier ? earlier->end : 0);
    task->end += task->work.cost;
    machine.host_time = std::max(machine.host_time, task->end);
    if (task->work.body) task->work.body();
  }
}

// Applies cuThreadExchangeStreamCaptureMode's rule to a "potentially unsafe" call.
inline bool BreaksCapture() {
  bool broke = false;
  for (Stream* stream : machine.streams) {
    if (!stream->capturing || stream->mode == kRelaxed || thread_mode == kRelaxed) continue;
    if (stream->capturer == std::this_thread::get_id() ||
        (stream->mode == kGlobal && thread_mode == kGlobal)) {
      broke = stream->invalidated = true;
    }
  }
  return broke;
}

}  // namespace stand_in

#endif  // TESTS_CUDA_STAND_IN_MACHINE_H_
