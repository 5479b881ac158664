// The driver on NvInfer.h: one source for TensorRT 10, TensorRT 11 and TensorRT-RTX.
#include "tensorrt/driver.h"

#include "errors.h"
#include "tensorrt/native/builder.h"
#include "tensorrt/native/engine.h"
#include "tensorrt/native/library.h"

namespace tvm_tensorrt {
namespace {

class Native final : public Driver {
 public:
  Native()
      : info_{"native",
              native::kFlavour,
              native::Library::Get().version(),
              native::kRtx,
              false,
              native::Library::Get().folder(),
              Text(NV_TENSORRT_MAJOR, ".", NV_TENSORRT_MINOR)} {}

  const DriverInfo& Info() const override { return info_; }

  Blob Build(const Network& network, std::string* timing_cache) override {
    return native::BuildPlan(network, timing_cache);
  }

  std::shared_ptr<Engine> Load(std::string_view plan, const Bindings& bindings, const Network*,
                               std::string_view runtime_cache) override {
    return native::LoadPlan(plan, bindings, runtime_cache);
  }

 private:
  DriverInfo info_;
};

}  // namespace

std::shared_ptr<Driver> NativeDriver() { return std::make_shared<Native>(); }

}  // namespace tvm_tensorrt
