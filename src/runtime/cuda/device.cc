#include "cuda/device.h"

#include <tvm/ffi/error.h>
#include <tvm/ffi/extra/c_env_api.h>

#include <map>
#include <mutex>

namespace tvm_tensorrt::cuda {
namespace {

int DeviceCount() {
  int count = 0;
  Check(Cu().DeviceGetCount(&count), "count the GPUs");
  return count;
}

int DeviceHandle(int device) {
  if (int count = DeviceCount(); device < 0 || device >= count) {
    TVM_FFI_THROW(ValueError) << "there is no GPU " << device << ": this process sees " << count;
  }
  int handle = 0;
  Check(Cu().DeviceGet(&handle, device), "find the GPU");
  return handle;
}

int CurrentDevice() {
  int handle = 0;
  if (!WhyUnavailable().empty() || Cu().CtxGetDevice(&handle) != kSuccess) return 0;
  for (int device = DeviceCount() - 1; device > 0; --device) {
    if (DeviceHandle(device) == handle) return device;
  }
  return 0;
}

}  // namespace

std::string WhyUnavailable() {
  try {
    Cu();
    return "";
  } catch (const tvm::ffi::Error& error) {
    return error.message();
  }
}

// It is retained for good, as the CUDA runtime does, since releasing the last reference would free
// every library's memory.
int DriverVersion() {
  int version = 0;
  Check(Cu().DriverGetVersion(&version), "read the driver's version");
  return version;
}

ContextHandle PrimaryContext(int device) {
  // Never destroyed, because modules may be freed while the process exits.
  static auto* contexts = new std::map<int, ContextHandle>;
  static auto* mutex = new std::mutex;
  std::lock_guard lock(*mutex);
  if (auto found = contexts->find(device); found != contexts->end()) return found->second;
  ContextHandle context = nullptr;
  Check(Cu().DevicePrimaryCtxRetain(&context, DeviceHandle(device)), "open the GPU");
  return (*contexts)[device] = context;
}

std::string DescribeDevice(int device) {
  int handle = DeviceHandle(device);
  char name[256] = {};
  int major = 0;
  int minor = 0;
  Check(Cu().DeviceGetName(name, sizeof(name) - 1, handle), "describe the GPU");
  Check(Cu().DeviceGetAttribute(&major, kComputeCapabilityMajor, handle), "describe the GPU");
  Check(Cu().DeviceGetAttribute(&minor, kComputeCapabilityMinor, handle), "describe the GPU");
  return std::string(name) + " (sm_" + std::to_string(major) + std::to_string(minor) + ")";
}

int ChooseDevice(const std::vector<const DLTensor*>& tensors) {
  const DLDevice* chosen = nullptr;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const DLDevice& device = tensors[i]->device;
    // Pinned and managed memory belong to no one GPU: DLPack gives them the id 0.
    if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost ||
        device.device_type == kDLCUDAManaged) {
      continue;
    }
    if (device.device_type != kDLCUDA) {
      TVM_FFI_THROW(ValueError) << "argument " << i << " is on a device of DLPack type "
                                << device.device_type << ", which is neither CPU nor CUDA";
    }
    if (chosen != nullptr && chosen->device_id != device.device_id) {
      TVM_FFI_THROW(ValueError) << "argument " << i << " is on GPU " << device.device_id
                                << ", but an earlier one is on GPU " << chosen->device_id;
    }
    chosen = &device;
  }
  return chosen != nullptr ? chosen->device_id : CurrentDevice();
}

int DeviceOfAddress(const void* address) {
  int device = 0;
  Check(Cu().PointerGetAttribute(&device, kPointerDeviceOrdinal, OnDevice(address)),
        "find the GPU that holds the array");
  return device;
}

uintptr_t CurrentStreamKey(int device) {
  const auto handle = reinterpret_cast<uintptr_t>(TVMFFIEnvGetStream(kDLCUDA, device));
  if (handle != kStreamPerThread) return handle < kStreamPerThread ? 0 : handle;
  thread_local char this_thread;
  return reinterpret_cast<uintptr_t>(&this_thread);
}

bool CurrentStreamIsCapturing(int device) {
  int status = kCaptureStatusNone;
  const auto stream = static_cast<StreamHandle>(TVMFFIEnvGetStream(kDLCUDA, device));
  // An error is for the call to report, if it uses this stream at all.
  return Cu().StreamIsCapturing(stream, &status) == kSuccess && status != kCaptureStatusNone;
}

CaptureModeScope::CaptureModeScope(int mode) : mode_(mode) {
  Check(Cu().ThreadExchangeStreamCaptureMode(&mode_), "set the thread's capture mode");
}

CaptureModeScope::~CaptureModeScope() { Cu().ThreadExchangeStreamCaptureMode(&mode_); }

DeviceScope::DeviceScope(int device) {
  ContextHandle wanted = PrimaryContext(device);
  ContextHandle current = nullptr;
  Check(Cu().CtxGetCurrent(&current), "read the current context");
  if (current != wanted) {
    Check(Cu().CtxPushCurrent(wanted), "select the GPU");
    pushed_ = true;
  }
  try {
    relaxed_.emplace(kCaptureModeRelaxed);
  } catch (...) {
    Pop();
    throw;
  }
}

DeviceScope::~DeviceScope() {
  relaxed_.reset();
  Pop();
}

void DeviceScope::Pop() {
  ContextHandle popped = nullptr;
  if (pushed_) Cu().CtxPopCurrent(&popped);
}

}  // namespace tvm_tensorrt::cuda
