// What the runtime asks of TensorRT. A driver builds a network into a plan and loads a plan as an
// engine, which holds the weights. An execution context runs an engine, one call at a time.
#ifndef TVM_TENSORRT_DRIVER_H_
#define TVM_TENSORRT_DRIVER_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "blob.h"
#include "graph/fields.h"

namespace tvm_tensorrt {

// A resolved graph, as docs/internals/formats.md describes it under "The network".
struct Network {
  ffi::json::Object document;
  // The bytes of each entry of document["constants"], as flat uint8 host tensors.
  ffi::Array<ffi::Tensor> constants;
};

// The names of a region's arguments, in call order. TensorRT may drop an unused input.
struct Bindings {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

// Places in a Bindings' two lists.
struct Alias {
  size_t input, output;
};

class Engine;

// The shapes and scratch memory of one call at a time: the caller serializes its use. It keeps its
// engine alive.
class ExecutionContext {
 public:
  explicit ExecutionContext(std::shared_ptr<Engine> engine) : engine_(std::move(engine)) {}
  virtual ~ExecutionContext() = default;

  Engine& engine() const { return *engine_; }
  bool has_own_graphs() const;  // as its engine has
  std::vector<Alias> Aliases() const;

  // A context starts in profile 0. A change may queue copies on `stream`, and unsets the shapes.
  virtual void SelectProfile(int profile, void* stream) = 0;

  // Sets the shapes for the calls that follow, and returns the outputs' shapes.
  virtual std::vector<Dims> SetShapes(const std::vector<Dims>& inputs) = 0;

  // Queues one run on `stream`. `addresses` holds the inputs, then the outputs.
  virtual void Enqueue(const std::vector<void*>& addresses, void* stream) = 0;

  // For the next Enqueue on `stream`. Only TensorRT-RTX can tell that it cannot be captured.
  virtual bool IsCapturable(void* /*stream*/) { return true; }

  // Runs once like Enqueue, waits, and returns JSON: [{"layer": NAME, "ms": TIME}, ...].
  virtual std::string ProfileLayers(const std::vector<void*>& addresses, void* stream) = 0;

 private:
  std::shared_ptr<Engine> engine_;
};

// A loaded plan, which any number of contexts share. The caller makes the right CUDA context
// current before it loads, calls or destroys an engine or one of its contexts.
class Engine : public std::enable_shared_from_this<Engine> {
 public:
  virtual ~Engine() = default;

  // For a plan that streams its weights, before its first context: how many bytes of them stay on
  // the GPU. With none given, TensorRT goes by the free memory.
  virtual void StreamWeights(std::optional<int64_t> budget) = 0;

  // Before its first context: has TensorRT capture and replay CUDA graphs by itself, where it does
  // that better than the runtime can. TensorRT-RTX does for an engine with unknown dimensions, as
  // only it knows when the kernels for a shape are ready.
  void TryOwnGraphs() { has_own_graphs_ = EnableOwnGraphs(); }
  bool has_own_graphs() const { return has_own_graphs_; }

  // The outputs that the engine writes in place. Each must have its input's address and values.
  virtual std::vector<Alias> Aliases() const { return {}; }

  // Safe to call from any thread, while other contexts run.
  virtual std::unique_ptr<ExecutionContext> CreateContext() = 0;

  // TensorRT-RTX's kernels compiled so far, for a later Load; empty where there are none.
  virtual std::string RuntimeCache() { return {}; }

 private:
  virtual bool EnableOwnGraphs() { return false; }

  bool has_own_graphs_ = false;
};

inline bool ExecutionContext::has_own_graphs() const {
  return engine_ && engine_->has_own_graphs();
}

inline std::vector<Alias> ExecutionContext::Aliases() const {
  return engine_ ? engine_->Aliases() : std::vector<Alias>();
}

struct DriverInfo {
  std::string name;          // "native", "bindings" or "simulator"
  std::string flavour;       // "tensorrt" or "tensorrt_rtx"
  std::string version;       // the library's, such as "1.7.1.116"
  bool portable;             // builds need no GPU, and a plan does not depend on one
  bool on_host;              // Enqueue takes host addresses and needs no CUDA
  std::string folder = {};   // of TensorRT's library, where that is known
  std::string headers = {};  // the native driver's version, which may be below the library's
};

// Every method reports failure by throwing ffi::Error. Any error that TensorRT logs is a failure,
// but for those with which its builder gives up one candidate kernel.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual const DriverInfo& Info() const = 0;

  // Returns the plan. `timing_cache` is read and replaced; it may be empty either way.
  virtual Blob Build(const Network& network, std::string* timing_cache) = 0;

  // `network` is null where an export dropped its graph; only the simulator needs it.
  virtual std::shared_ptr<Engine> Load(std::string_view plan, const Bindings& bindings,
                                       const Network* network, std::string_view runtime_cache) = 0;
};

// The driver on NvInfer.h. Null where the runtime was built without an SDK; throws where the
// library is missing or does not match the headers.
std::shared_ptr<Driver> NativeDriver();

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_DRIVER_H_
