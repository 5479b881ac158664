// A driver that forwards to tvm-ffi global functions. runtime/registration.py defines them.
#include <tvm/ffi/function.h>

#include "errors.h"
#include "graph/graph.h"
#include "tensorrt/drivers.h"

namespace tvm_tensorrt {
namespace {

ffi::Array<ffi::String> ToArray(const std::vector<std::string>& names) {
  return std::vector<ffi::String>(names.begin(), names.end());
}

using Functions = ffi::Map<ffi::String, ffi::Function>;

// Shares a plan that comes as bytes or as a flat uint8 tensor. The tensor spares Python a copy.
Blob ToBlob(const ffi::Any& plan) {
  if (auto tensor = plan.as<ffi::Tensor>()) {
    return {BytesOf(*tensor), std::make_shared<ffi::Tensor>(*tensor)};
  }
  auto owner = std::make_shared<ffi::Bytes>(plan.cast<ffi::Bytes>());
  return {{owner->data(), owner->size()}, owner};
}

class RegisteredContext : public ExecutionContext {
 public:
  RegisteredContext(std::shared_ptr<Engine> engine, Functions functions)
      : ExecutionContext(std::move(engine)),
        functions_(std::move(functions)),
        enqueue_(functions_.at("enqueue")) {}

  void SelectProfile(int profile, void* stream) override {
    functions_.at("select_profile")(profile, AsNumber(stream));
  }

  std::vector<Dims> SetShapes(const std::vector<Dims>& inputs) override {
    json::Array shapes;
    for (const Dims& shape : inputs) shapes.push_back(ToJson(shape));
    std::vector<Dims> outputs;
    for (auto shape : functions_.at("set_shapes")(shapes).cast<ffi::Array<ffi::Array<int64_t>>>()) {
      outputs.emplace_back(shape.begin(), shape.end());
    }
    return outputs;
  }

  void Enqueue(const std::vector<void*>& addresses, void* stream) override {
    enqueue_(AsNumbers(addresses), AsNumber(stream));
  }

  bool IsCapturable(void* stream) override {
    const auto ask = functions_.Get("is_capturable");
    return !ask || (*ask)(AsNumber(stream)).cast<bool>();
  }

  std::string ProfileLayers(const std::vector<void*>& addresses, void* stream) override {
    return functions_.at("profile_layers")(AsNumbers(addresses), AsNumber(stream))
        .cast<std::string>();
  }

 private:
  static int64_t AsNumber(void* address) { return reinterpret_cast<intptr_t>(address); }

  // Rewrites one array in place, so that a steady call allocates nothing.
  const ffi::Array<int64_t>& AsNumbers(const std::vector<void*>& addresses) {
    if (addresses == addresses_) return numbers_;
    numbers_.clear();
    for (void* address : addresses) numbers_.push_back(AsNumber(address));
    addresses_ = addresses;
    return numbers_;
  }

  Functions functions_;
  ffi::Function enqueue_;
  std::vector<void*> addresses_;
  ffi::Array<int64_t> numbers_;
};

class RegisteredEngine : public Engine {
 public:
  explicit RegisteredEngine(Functions functions) : functions_(std::move(functions)) {}

  void StreamWeights(std::optional<int64_t> budget) override {
    functions_.at("stream_weights")(ffi::Optional<int64_t>(budget));
  }

  std::unique_ptr<ExecutionContext> CreateContext() override {
    return std::make_unique<RegisteredContext>(shared_from_this(),
                                               functions_.at("create_context")().cast<Functions>());
  }

  std::vector<Alias> Aliases() const override {
    std::vector<Alias> aliases;
    if (const auto ask = functions_.Get("aliases")) {
      for (auto pair : (*ask)().cast<ffi::Array<ffi::Array<int64_t>>>()) {
        aliases.push_back({static_cast<size_t>(pair[0]), static_cast<size_t>(pair[1])});
      }
    }
    return aliases;
  }

  std::string RuntimeCache() override {
    return functions_.at("runtime_cache")().cast<ffi::Bytes>();
  }

 private:
  bool EnableOwnGraphs() override {
    const auto enable = functions_.Get("enable_own_graphs");
    return enable && (*enable)().cast<bool>();
  }

  Functions functions_;
};

class ForwardingDriver : public Driver {
 public:
  ForwardingDriver(const std::string& prefix, const ffi::Function& describe)
      : build_(ffi::Function::GetGlobalRequired(prefix + "build")),
        load_(ffi::Function::GetGlobalRequired(prefix + "load")) {
    const Field info = Field::Parse(describe().cast<std::string>(), "the driver's description");
    info_ = {info["name"].String(), info["flavour"].String(), info["version"].String(),
             info["portable"].Bool(), info["on_host"].Bool()};
    if (const auto folder = info.Find("folder")) info_.folder = folder->String();
  }

  const DriverInfo& Info() const override { return info_; }

  Blob Build(const Network& network, std::string* timing_cache) override {
    const auto result = build_(json::Stringify(network.document).c_str(), network.constants,
                               BytesView(*timing_cache).get())
                            .cast<ffi::Array<ffi::Any>>();
    *timing_cache = std::string(result[1].cast<ffi::Bytes>());
    return ToBlob(result[0]);
  }

  std::shared_ptr<Engine> Load(std::string_view plan, const Bindings& bindings,
                               const Network* network, std::string_view runtime_cache) override {
    ffi::String text;
    ffi::Any constants;
    if (network != nullptr) {
      text = json::Stringify(network->document);
      constants = network->constants;
    }
    return std::make_shared<RegisteredEngine>(
        load_(BytesView(plan).get(), ToArray(bindings.inputs), ToArray(bindings.outputs),
              network ? ffi::AnyView(text.c_str()) : ffi::AnyView(), constants,
              BytesView(runtime_cache).get())
            .cast<Functions>());
  }

 private:
  ffi::Function build_, load_;
  DriverInfo info_;
};

}  // namespace

std::shared_ptr<Driver> RegisteredDriver(const std::string& name) {
  const std::string prefix = "tvm_tensorrt.driver." + name + ".";
  auto describe = ffi::Function::GetGlobal(prefix + "describe");
  return describe ? std::make_shared<ForwardingDriver>(prefix, *describe) : nullptr;
}

}  // namespace tvm_tensorrt
