#include "execute/loaded_engine.h"

#include "errors.h"
#include "store/digest.h"

namespace tvm_tensorrt {

LoadedEngine::LoadedEngine(std::shared_ptr<Driver> driver, int device, const Signature& signature,
                           const Plan& plan, const Network* network, EngineCache cache,
                           std::optional<int64_t> weight_budget)
    : driver_(std::move(driver)),
      device_(device),
      range_(plan.range),
      cache_(std::move(cache)),
      kernels_unsaved_(cache_.enabled()) {
  Bindings bindings;
  for (const Input& input : signature.inputs) bindings.inputs.push_back(input.name);
  for (const TensorType& output : signature.outputs) bindings.outputs.push_back(output.name);

  if (cache_.enabled()) {
    const DriverInfo& info = driver_->Info();
    Digest key;
    key.AddPart(info.flavour).AddPart(info.version).AddPart(plan.blob.bytes);
    key.AddPart(device == kHost ? "host" : cuda::DescribeDevice(device));
    kernels_entry_ = key.Hex() + ".kernels";
    known_kernels_ = cache_.Read(kernels_entry_).value_or("");
  }

  auto load = [&] {
    auto engine = driver_->Load(plan.blob.bytes, bindings, network, known_kernels_);
    if (plan.options.weight_streaming) engine->StreamWeights(weight_budget);
    contexts_.emplace(device, std::move(engine), signature);
  };
  try {
    load();
  } catch (const ffi::Error& error) {
    RethrowIfInterrupt(error);
    if (known_kernels_.empty()) throw;
    known_kernels_.clear();  // They may be from before an update of the CUDA driver.
    load();
  }
}

// TensorRT-RTX compiles kernels as it loads and first runs, so this is when there are most to keep.
void LoadedEngine::SaveKernels() {
  if (!kernels_unsaved_ || !kernels_unsaved_.exchange(false)) return;
  const std::string known = std::exchange(known_kernels_, {});
  try {
    const std::string kernels = contexts_->engine().RuntimeCache();
    if (!kernels.empty() && kernels != known) cache_.Write(kernels_entry_, kernels);
  } catch (const ffi::Error& error) {
    RethrowIfInterrupt(error);
    Warn("cannot save TensorRT's runtime cache: " + error.message());
  }
}

}  // namespace tvm_tensorrt
