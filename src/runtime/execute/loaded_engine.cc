#include "execute/loaded_engine.h"

#include "errors.h"
#include "store/digest.h"

namespace tvm_tensorrt {

LoadedEngine::LoadedEngine(std::shared_ptr<Driver> driver, int device, const Signature& signature,
                           const Plan& plan, const Network* network, EngineCache cache)
    : driver_(std::move(driver)), device_(device), range_(plan.range), cache_(std::move(cache)) {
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

  std::unique_ptr<ExecutionContext> context;
  try {
    context = driver_->Load(plan.blob.bytes, bindings, network, known_kernels_)->CreateContext();
  } catch (const ffi::Error& error) {
    RethrowIfInterrupt(error);
    if (known_kernels_.empty()) throw;
    known_kernels_.clear();  // They may be from before an update of the CUDA driver.
    context = driver_->Load(plan.blob.bytes, bindings, network, {})->CreateContext();
  }
  if (device == kHost) {
    host_context_ = std::move(context);
  } else {
    executor_.emplace(device, std::move(context), signature.inputs.size(), signature.name);
  }
}

const std::vector<Dims>& LoadedEngine::SetShapes(const std::vector<Dims>& inputs, int profile) {
  if (executor_) return executor_->SetShapes(inputs, profile);
  if (profile != host_profile_) host_context_->SelectProfile(profile, nullptr);
  host_profile_ = profile;
  return host_shapes_ = host_context_->SetShapes(inputs);
}

void LoadedEngine::Run(const Tensors& tensors) {
  if (executor_) {
    executor_->Run(tensors);
  } else {
    host_context_->Enqueue(HostAddresses(tensors), nullptr);
  }
  if (!kernels_entry_.empty()) SaveKernels();
}

std::string LoadedEngine::ProfileLayers(const Tensors& tensors) {
  return executor_ ? executor_->ProfileLayers(tensors)
                   : host_context_->ProfileLayers(HostAddresses(tensors), nullptr);
}

const std::vector<void*>& LoadedEngine::HostAddresses(const Tensors& tensors) {
  host_addresses_.clear();
  for (const DLTensor* tensor : tensors) {
    host_addresses_.push_back(static_cast<char*>(tensor->data) + tensor->byte_offset);
  }
  return host_addresses_;
}

// TensorRT-RTX compiles kernels as it loads and first runs, so this is when there are most to keep.
void LoadedEngine::SaveKernels() {
  const std::string entry = std::exchange(kernels_entry_, {});
  const std::string known = std::exchange(known_kernels_, {});
  try {
    const std::string kernels =
        (executor_ ? executor_->engine() : host_context_->engine()).RuntimeCache();
    if (!kernels.empty() && kernels != known) cache_.Write(entry, kernels);
  } catch (const ffi::Error& error) {
    RethrowIfInterrupt(error);
    Warn("cannot save TensorRT's runtime cache: " + error.message());
  }
}

}  // namespace tvm_tensorrt
