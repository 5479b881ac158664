#include "relay/bridge.h"

#include <tvm/ffi/extra/c_env_api.h>

#include <cstdlib>

#include "errors.h"
#include "execute/module.h"

namespace tvm_tensorrt {
namespace {

thread_local std::string last_error;

std::shared_ptr<Region>& RegionOf(TVMTensorRTRegion* handle) {
  return *reinterpret_cast<std::shared_ptr<Region>*>(handle);
}

template <typename Body>
int Guard(Body&& body) {
  try {
    body();
    return 0;
  } catch (const ffi::Error& error) {
    last_error = Text(error.kind(), ": ", error.message());
  } catch (const std::exception& error) {
    last_error = Text("RuntimeError: ", error.what());
  }
  return -1;
}

// TVM 0.19 keeps a current stream of its own, apart from tvm-ffi's.
class StreamScope {
 public:
  StreamScope(int gpu, void* stream) : gpu_(gpu) {
    if (gpu_ >= 0) TVM_FFI_CHECK_SAFE_CALL(TVMFFIEnvSetStream(kDLCUDA, gpu_, stream, &previous_));
  }
  ~StreamScope() {
    if (gpu_ >= 0) TVMFFIEnvSetStream(kDLCUDA, gpu_, previous_, nullptr);
  }

 private:
  int gpu_;
  void* previous_ = nullptr;
};

}  // namespace
}  // namespace tvm_tensorrt

using namespace tvm_tensorrt;

const char* TVMTensorRTLastError() { return last_error.c_str(); }

int TVMTensorRTLoad(char* data, size_t size, TVMTensorRTRegion** region) {
  return Guard([&] {
    Blob blob{{data, size}, std::shared_ptr<char>(data, std::free)};
    auto* handle = new std::shared_ptr<Region>(Region::Create(ReadExport(std::move(blob))));
    *region = reinterpret_cast<TVMTensorRTRegion*>(handle);
  });
}

int TVMTensorRTSave(TVMTensorRTRegion* region, TVMTensorRTSink sink, void* context) {
  return Guard([&] {
    const std::string bytes = RegionOf(region)->Save();
    sink(context, bytes.data(), bytes.size());
  });
}

void TVMTensorRTRelease(TVMTensorRTRegion* region) { delete &RegionOf(region); }

const char* TVMTensorRTName(TVMTensorRTRegion* region) {
  return RegionOf(region)->signature().name.c_str();
}

int TVMTensorRTRun(TVMTensorRTRegion* region, const DLTensor* const* tensors, size_t count, int gpu,
                   void* stream) {
  return Guard([&] {
    Tensors& arguments = ReusedByThread();
    arguments.assign(tensors, tensors + count);
    const StreamScope scope(gpu, stream);
    RegionOf(region)->Run(arguments);
  });
}

int TVMTensorRTQuery(TVMTensorRTRegion* region, const char* function, TVMTensorRTSink sink,
                     void* context) {
  return Guard([&] {
    const ffi::Any result = ModuleOf(RegionOf(region))->GetFunction(function).value()();
    if (auto text = result.as<ffi::String>()) sink(context, text->data(), text->size());
    if (auto bytes = result.as<ffi::Bytes>()) sink(context, bytes->data(), bytes->size());
  });
}
