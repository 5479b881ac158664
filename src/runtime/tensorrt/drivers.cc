#include "tensorrt/drivers.h"

#include <atomic>

#include "cuda/device.h"
#include "errors.h"

namespace tvm_tensorrt {
namespace {

constexpr const char* kNoNative =
    "this runtime was built without the native driver; build it with TENSORRT_ROOT set to a "
    "TensorRT SDK";

std::shared_ptr<Driver> NamedDriver(const std::string& name) {
  if (auto driver = name == "native" ? NativeDriver() : RegisteredDriver(name)) return driver;
  if (name == "native") Fail("TVM_TENSORRT_DRIVER is 'native', but ", kNoNative);
  if (name == "bindings" || name == "simulator") {
    Fail("the ", name, " driver is written in Python, and needs `import tvm_tensorrt`");
  }
  Refuse("TVM_TENSORRT_DRIVER must be 'native' or 'bindings', not '", name, "'");
}

std::shared_ptr<Driver> DefaultDriver() {
  std::string native_error;
  try {
    if (auto native = NativeDriver()) return native;
  } catch (const ffi::Error& error) {
    native_error = error.message();
  }
  if (native_error.empty()) {
    if (auto bindings = RegisteredDriver("bindings")) return bindings;
    Fail("no TensorRT driver: the bindings driver needs Python's `import tvm_tensorrt`, and ",
         kNoNative);
  }
  std::shared_ptr<Driver> bindings;
  try {
    bindings = RegisteredDriver("bindings");
  } catch (const ffi::Error& error) {
    RethrowIfInterrupt(error);
    Fail(native_error, "; and ", error.message());
  }
  if (!bindings) Fail(native_error);
  static std::atomic<bool> warned{false};
  if (!warned.exchange(true)) Warn("using the bindings driver, not the native: " + native_error);
  return bindings;
}

void RequireGpu() {
  const std::string why = cuda::WhyUnavailable();
  if (why.empty()) return;
  Fail("no GPU can be used: ", why, ". To check results without one, set TVM_TENSORRT_SIMULATE=1");
}

}  // namespace

std::shared_ptr<Driver> DriverForBuilding(const Environment& environment) {
  if (!environment.driver.empty()) return NamedDriver(environment.driver);
  return environment.simulate ? NamedDriver("simulator") : DefaultDriver();
}

std::shared_ptr<Driver> DriverForRunning(const Environment& environment) {
  if (environment.simulate) return NamedDriver("simulator");
  std::shared_ptr<Driver> driver = DriverForBuilding(environment);
  if (!driver->Info().on_host) RequireGpu();
  return driver;
}

}  // namespace tvm_tensorrt
