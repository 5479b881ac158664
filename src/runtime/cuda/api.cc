#include "cuda/api.h"

#include <dlfcn.h>
#include <tvm/ffi/error.h>

#include <atomic>
#include <mutex>
#include <string>

#include "errors.h"

namespace tvm_tensorrt::cuda {
namespace {

// The driver installs this name. libcuda.so may be the toolkit's link-time stub.
constexpr char kLibrary[] = "libcuda.so.1";

std::string Explain(const Api& api, Result result) {
  const char* name = nullptr;
  const char* text = nullptr;
  if (api.GetErrorName(result, &name) != kSuccess ||
      api.GetErrorString(result, &text) != kSuccess) {
    return "error " + std::to_string(result);
  }
  return std::string(text) + " (" + name + ")";
}

void* Find(void* library, const char* symbol) {
  void* address = dlsym(library, symbol);
  if (address == nullptr) {
    TVM_FFI_THROW(RuntimeError) << "the NVIDIA driver is too old: " << kLibrary << " has no "
                                << symbol;
  }
  return address;
}

Api Load() {
  // Never closed: the driver starts threads, and other libraries in the process share it.
  void* library = dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const char* cause = dlerror();
    TVM_FFI_THROW(RuntimeError) << "no NVIDIA driver was found (" << (cause ? cause : kLibrary)
                                << ")";
  }
  Api api{};
#define TVM_TENSORRT_FIND(name, suffix, parameters) \
  api.name = reinterpret_cast<decltype(api.name)>(Find(library, "cu" #name #suffix));
  TVM_TENSORRT_CUDA_FUNCTIONS(TVM_TENSORRT_FIND)
#undef TVM_TENSORRT_FIND

  int count = 0;
  Result result = api.Init(0);
  if (result == kSuccess) result = api.DeviceGetCount(&count);
  if (result != kSuccess) {
    TVM_FFI_THROW(RuntimeError) << "the NVIDIA driver did not start: " << Explain(api, result);
  }
  if (count == 0) TVM_FFI_THROW(RuntimeError) << "the NVIDIA driver sees no GPU";
  return api;
}

}  // namespace

const Api& Cu() {
  static Api api;
  static std::atomic<bool> loaded{false};
  static std::mutex mutex;
  if (!loaded.load(std::memory_order_acquire)) {
    std::lock_guard lock(mutex);
    if (!loaded.load(std::memory_order_relaxed)) {
      api = Load();
      loaded.store(true, std::memory_order_release);
    }
  }
  return api;
}

void Fail(Result result, const char* action) {
  tvm_tensorrt::Fail("CUDA could not ", action, ": ", Explain(Cu(), result));
}

}  // namespace tvm_tensorrt::cuda
