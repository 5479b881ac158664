#include "execute/module.h"

#include <tvm/ffi/reflection/registry.h>

#include <cstring>

#include "build/precision.h"
#include "errors.h"
#include "execute/arguments.h"
#include "execute/relax_storage.h"
#include "tensorrt/drivers.h"

namespace tvm_tensorrt {
namespace {

// Not "tensorrt", which TVM's own backend claims.
constexpr const char* kKind = "tvm_tensorrt";

// Valid until the thread's next call.
const Tensors& TensorsOf(ffi::PackedArgs args) {
  Tensors& tensors = ReusedByThread();
  tensors.clear();
  for (int i = 0; i < args.size(); ++i) {
    tensors.push_back(args[i].try_cast<DLTensor*>().value_or(nullptr));
  }
  return tensors;
}

ffi::Optional<ffi::Function> Accessor(const std::shared_ptr<Region>& region,
                                      const ffi::String& name) {
  using ffi::Function;
  if (name == "build") return Function::FromTyped([region] { return region->Build(); });
  if (name == "get_stats") {
    return Function::FromTyped([region] { return json::Stringify(region->Stats()); });
  }
  if (name == "get_signature") {
    return Function::FromTyped([region] { return json::Stringify(ToJson(region->signature())); });
  }
  if (name == "get_graph") {
    return Function::FromTyped([region]() -> ffi::Any {
      return region->source() != nullptr ? ffi::Any(region->source()->text) : ffi::Any();
    });
  }
  if (name == "get_plan") {
    return Function::FromTyped([region]() -> ffi::Any {
      const std::optional<Plan> plan = region->EmbeddedPlan();
      return plan ? ffi::Any(ffi::Bytes(std::string(plan->blob.bytes))) : ffi::Any();
    });
  }
  if (name == "output_shapes") {
    return Function::FromTyped([region](const ffi::Array<ffi::Shape>& shapes) {
      std::vector<Dims> inputs;
      for (const ffi::Shape& shape : shapes) inputs.emplace_back(shape.begin(), shape.end());
      json::Array outputs;
      for (const Dims& shape : region->OutputShapes(inputs)) outputs.push_back(ffi::Shape(shape));
      return outputs;
    });
  }
  if (name == "profile_layers") {
    return Function::FromPacked([region](ffi::PackedArgs args, ffi::Any* result) {
      *result = region->ProfileLayers(TensorsOf(args));
    });
  }
  return StorageBuiltin(name);
}

class RegionModule : public ffi::ModuleObj {
 public:
  explicit RegionModule(std::shared_ptr<Region> region) : region_(std::move(region)) {}

  const char* kind() const final { return kKind; }

  int GetPropertyMask() const final {
    return ffi::Module::kBinarySerializable | ffi::Module::kRunnable;
  }

  ffi::Optional<ffi::Function> GetFunction(const ffi::String& name) final {
    if (name != region_->signature().name) return Accessor(region_, name);
    return ffi::Function::FromPacked(
        [region = region_](ffi::PackedArgs args, ffi::Any*) { region->Run(TensorsOf(args)); });
  }

  ffi::Bytes SaveToBytes() const final { return region_->Save(); }

  ffi::String InspectSource(const ffi::String&) const final {
    return region_->source() != nullptr ? region_->source()->text : "";
  }

  const std::shared_ptr<Region>& region() const { return region_; }

 private:
  std::shared_ptr<Region> region_;
};

const std::shared_ptr<Region>& RegionOf(const ffi::Module& module) {
  if (std::strcmp(module->kind(), kKind) != 0) {
    Refuse("a module of kind '", module->kind(), "' is not a TensorRT region");
  }
  return static_cast<const RegionModule*>(module.get())->region();
}

ffi::Module Create(const ffi::Bytes& text, ffi::Array<ffi::Tensor> constants) {
  auto source = std::make_shared<GraphSource>(ReadGraph({text.data(), text.size()}, constants));
  const Signature& signature = source->graph.signature;
  if (Accessor(nullptr, signature.name)) {
    Refuse("a TensorRT region cannot be named '", signature.name, "', as a module function is");
  }
  return ModuleOf(Region::Create({signature, source, std::nullopt}));
}

ffi::Module Load(ffi::Bytes bytes) {
  auto owner = std::make_shared<ffi::Bytes>(std::move(bytes));
  return ModuleOf(Region::Create(ReadExport({{owner->data(), owner->size()}, owner})));
}

ffi::Any ViewPlan(const ffi::Module& module) {
  const std::optional<Plan> plan = RegionOf(module)->EmbeddedPlan();
  return plan ? ffi::Any(ViewAsConstant(plan->blob.bytes, plan->blob.owner)) : ffi::Any();
}

// Takes a module, a GPU or None, and the tensors of a call. Gives a function that runs the region
// on tensors like those, with that GPU as the current one. For any others it only returns false.
void Repeater(ffi::PackedArgs given, ffi::Any* function) {
  *function = ffi::Function::FromPacked(
      [region = RegionOf(given[0].cast<ffi::Module>()), gpu = given[1].try_cast<int>(),
       layouts = Layouts(TensorsOf(given.Slice(2)))](ffi::PackedArgs args, ffi::Any* result) {
        const Tensors& tensors = TensorsOf(args);
        const bool matches = layouts.Match(tensors);
        *result = matches;
        if (!matches) return;
        std::optional<cuda::DeviceScope> scope;
        if (gpu) scope.emplace(*gpu);
        region->Run(tensors);
      });
}

ffi::Array<ffi::Module> LiveModules() {
  ffi::Array<ffi::Module> modules;
  for (auto& region : Region::Live()) modules.push_back(ModuleOf(std::move(region)));
  return modules;
}

ffi::String DescribeDriver() {
  const std::shared_ptr<Driver> driver = DriverForBuilding(Environment::Read());
  const DriverInfo& info = driver->Info();
  return json::Stringify(json::Object{{"name", info.name},
                                      {"flavour", info.flavour},
                                      {"version", info.version},
                                      {"portable", info.portable},
                                      {"on_host", info.on_host}});
}

}  // namespace

// Inlined, each use of the list would look the thread's storage up again.
[[gnu::noinline]] Tensors& ReusedByThread() {
  thread_local Tensors tensors;
  return tensors;
}

ffi::Module ModuleOf(std::shared_ptr<Region> region) {
  return ffi::Module(ffi::make_object<RegionModule>(std::move(region)));
}

TVM_FFI_STATIC_INIT_BLOCK() {
  ffi::reflection::GlobalDef()
      .def("ffi.Module.load_from_bytes.tvm_tensorrt", Load)
      .def("tvm_tensorrt.create_module", Create)
      .def("tvm_tensorrt.save_module",
           [](const ffi::Module& module) { return module->SaveToBytes(); })
      .def("tvm_tensorrt.layers_in_half",
           [](const ffi::Bytes& text, ffi::Array<ffi::Tensor> constants) {
             const GraphSource source = ReadGraph({text.data(), text.size()}, constants);
             ffi::Array<ffi::String> names;
             for (const std::string& name : LayersInHalf(source.graph)) names.push_back(name);
             return names;
           })
      .def("tvm_tensorrt.replace_region",
           [](const ffi::Module& module, ffi::Function function) {
             RegionOf(module)->calibration().Replace(std::move(function));
           })
      .def("tvm_tensorrt.network_of",
           [](const ffi::Module& module) {
             const GraphSource* source = RegionOf(module)->source();
             if (source == nullptr) Refuse("the region holds only a plan");
             return NetworkOf(*source);
           })
      .def_packed("tvm_tensorrt.repeater", Repeater)
      .def("tvm_tensorrt.view_plan", ViewPlan)
      .def("tvm_tensorrt.live_modules", LiveModules)
      .def("tvm_tensorrt.describe_driver", DescribeDriver)
      .def("tvm_tensorrt.load_native_driver", [] { return NativeDriver() != nullptr; })
      // From a TVMTensorRTRegion* that the Relay adapter lends, and to one that it takes over.
      .def("tvm_tensorrt.module_of_region",
           [](void* region) { return ModuleOf(*static_cast<std::shared_ptr<Region>*>(region)); })
      .def("tvm_tensorrt.share_region", [](const ffi::Module& module) -> void* {
        return new std::shared_ptr<Region>(RegionOf(module));
      });
}

}  // namespace tvm_tensorrt
