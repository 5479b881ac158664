// A driver that forwards to tvm-ffi global functions. docs/runtime.md has their signatures.
#include <tvm/ffi/function.h>

#include "errors.h"
#include "graph/fields.h"
#include "tensorrt/drivers.h"

namespace tvm_tensorrt {
namespace {

ffi::Bytes ToBytes(std::string_view bytes) { return ffi::Bytes(std::string(bytes)); }

ffi::Array<ffi::String> ToArray(const std::vector<std::string>& names) {
  return std::vector<ffi::String>(names.begin(), names.end());
}

class RegisteredEngine : public Engine {
 public:
  explicit RegisteredEngine(ffi::Map<ffi::String, ffi::Function> functions)
      : functions_(std::move(functions)), enqueue_(functions_.at("enqueue")) {}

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

  std::string RuntimeCache() override {
    return functions_.at("runtime_cache")().cast<ffi::Bytes>();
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

  ffi::Map<ffi::String, ffi::Function> functions_;
  ffi::Function enqueue_;
  std::vector<void*> addresses_;
  ffi::Array<int64_t> numbers_;
};

class ForwardingDriver : public Driver {
 public:
  ForwardingDriver(const std::string& prefix, const ffi::Function& describe)
      : build_(ffi::Function::GetGlobalRequired(prefix + "build")),
        load_(ffi::Function::GetGlobalRequired(prefix + "load")) {
    const Field info = Field::Parse(describe().cast<std::string>(), "the driver's description");
    info_ = {info["name"].String(), info["flavour"].String(), info["version"].String(),
             info["portable"].Bool(), info["on_host"].Bool()};
  }

  const DriverInfo& Info() const override { return info_; }

  std::string Build(const Network& network, std::string* timing_cache) override {
    const auto result =
        build_(json::Stringify(network.document), network.constants, ToBytes(*timing_cache))
            .cast<ffi::Array<ffi::Bytes>>();
    *timing_cache = std::string(result[1]);
    return result[0];
  }

  std::unique_ptr<Engine> Load(std::string_view plan, const Bindings& bindings,
                               const Network* network, std::string_view runtime_cache) override {
    ffi::Any text, constants;
    if (network != nullptr) {
      text = json::Stringify(network->document);
      constants = network->constants;
    }
    return std::make_unique<RegisteredEngine>(load_(ToBytes(plan), ToArray(bindings.inputs),
                                                    ToArray(bindings.outputs), text, constants,
                                                    ToBytes(runtime_cache))
                                                  .cast<ffi::Map<ffi::String, ffi::Function>>());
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
