// tvm-ffi functions for devices and their memory: what Python needs to use a GPU with no framework.
#include <tvm/ffi/container/shape.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/function.h>
#include <tvm/ffi/reflection/registry.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "cuda/device.h"
#include "cuda/hidden_tensors.h"
#include "cuda/resources.h"

namespace tvm_tensorrt::cuda {
namespace {

namespace ffi = tvm::ffi;

struct Owned {
  void AllocData(DLTensor* tensor) { tensor->data = buffer->data(); }
  void FreeData(DLTensor*) {}

  std::shared_ptr<Buffer> buffer;  // tvm-ffi copies an allocator
};

struct Borrowed {
  void AllocData(DLTensor* tensor) { tensor->data = address; }
  void FreeData(DLTensor*) {}

  void* address;
};

ffi::Tensor Empty(ffi::Shape shape, DLDataType dtype, int device) {
  auto buffer = AllocateOnDevice(device, BytesFor(shape, dtype));
  return ffi::Tensor::FromNDAlloc(Owned{std::move(buffer)}, shape, dtype,
                                  DLDevice{kDLCUDA, device});
}

// A tensor over memory that its owner keeps alive.
ffi::Tensor View(int64_t address, ffi::Shape shape, DLDataType dtype, DLDevice device) {
  return ffi::Tensor::FromNDAlloc(Borrowed{reinterpret_cast<void*>(address)}, shape, dtype, device);
}

ffi::Any WithDevice(int device, ffi::Function use) {
  DeviceScope scope(device);
  return use();
}

void SynchronizeStream(int device, int64_t stream) {
  DeviceScope scope(device);
  Check(Cu().StreamSynchronize(AsStream(stream)), "finish the queued work");
  HiddenTensors::RaiseAfterWait(AsStream(stream));
}

// Copies after the work on TVM's current stream, and waits.
void Copy(DLTensor* to, DLTensor* from) {
  size_t bytes = ffi::GetDataSize(*to);
  if (bytes != ffi::GetDataSize(*from) || !ffi::IsContiguous(*to) || !ffi::IsContiguous(*from)) {
    TVM_FFI_THROW(ValueError) << "a copy needs compact tensors of one size";
  }
  if (bytes == 0) return;
  char* target = static_cast<char*>(to->data) + to->byte_offset;
  const char* source = static_cast<const char*>(from->data) + from->byte_offset;
  auto on_gpu = [](const DLTensor* tensor) {
    return tensor->device.device_type == kDLCUDA || tensor->device.device_type == kDLCUDAManaged;
  };
  if (!on_gpu(to) && !on_gpu(from)) {
    std::memmove(target, source, bytes);
    return;
  }
  int device = ChooseDevice({to, from});
  DeviceScope scope(device);
  auto stream = static_cast<StreamHandle>(TVMFFIEnvGetStream(kDLCUDA, device));
  Check(!on_gpu(from) ? Cu().MemcpyHtoDAsync(OnDevice(target), source, bytes, stream)
        : !on_gpu(to) ? Cu().MemcpyDtoHAsync(target, OnDevice(source), bytes, stream)
                      : Cu().MemcpyDtoDAsync(OnDevice(target), OnDevice(source), bytes, stream),
        "copy a tensor");
  Check(Cu().StreamSynchronize(stream), "finish the queued work");
  HiddenTensors::RaiseAfterWait(stream);
}

// Makes later work on `waiting` follow what `first` holds now.
void OrderStreams(int device, int64_t first, int64_t waiting) {
  DeviceScope scope(device);
  Event event = MakeEvent();
  Record(event, AsStream(first));
  Await(event, AsStream(waiting));
}

// The bytes in use on the device by all processes, then its size.
ffi::Shape Memory(int device) {
  DeviceScope scope(device);
  size_t free = 0;
  size_t total = 0;
  Check(Cu().MemGetInfo(&free, &total), "read the GPU's free memory");
  return ffi::Shape({static_cast<int64_t>(total - free), static_cast<int64_t>(total)});
}

}  // namespace

TVM_FFI_STATIC_INIT_BLOCK() {
  ffi::reflection::GlobalDef()
      .def("tvm_tensorrt.cuda.why_unavailable", WhyUnavailable)
      .def("tvm_tensorrt.cuda.describe_device", DescribeDevice)
      .def("tvm_tensorrt.cuda.driver_version", DriverVersion)
      .def("tvm_tensorrt.cuda.current_device", [] { return ChooseDevice({}); })
      .def("tvm_tensorrt.cuda.with_device", WithDevice)
      .def("tvm_tensorrt.cuda.device_of_address",
           [](int64_t address) { return DeviceOfAddress(reinterpret_cast<void*>(address)); })
      .def("tvm_tensorrt.cuda.memory", Memory)
      .def("tvm_tensorrt.cuda.empty", Empty)
      .def("tvm_tensorrt.cuda.view", View)
      .def("tvm_tensorrt.cuda.copy", Copy)
      .def("tvm_tensorrt.cuda.synchronize", SynchronizeStream)
      .def("tvm_tensorrt.cuda.raise_faults", [] { HiddenTensors::RaiseAfterWait(nullptr); })
      .def("tvm_tensorrt.cuda.order_streams", OrderStreams);
}

}  // namespace tvm_tensorrt::cuda
