#include "execute/arguments.h"

#include <algorithm>

#include "errors.h"

namespace tvm_tensorrt {
namespace {

template <typename... Parts>
[[noreturn]] void RefuseArgument(const Signature& signature, size_t i, const Parts&... parts) {
  const size_t inputs = signature.inputs.size();
  if (i < inputs) Refuse("input '", signature.inputs[i].name, "' ", parts...);
  Refuse("output '", signature.outputs[i - inputs].name, "' ", parts...);
}

bool HasType(const DLTensor& tensor, DType dtype) {
  constexpr DLDataType kRelayBool = {kDLUInt, 1, 1};  // which takes a byte too
  return tensor.dtype == DLPackTypeOf(dtype) ||
         (dtype == DType::kBool && tensor.dtype == kRelayBool);
}

bool HasNoElements(const DLTensor& tensor) {
  return std::count(tensor.shape, tensor.shape + tensor.ndim, 0) != 0;
}

bool IsCompact(const DLTensor& tensor) {
  if (tensor.strides == nullptr) return true;
  uint64_t expected = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    if (tensor.shape[axis] != 1 && static_cast<uint64_t>(tensor.strides[axis]) != expected) {
      return false;
    }
    expected *= tensor.shape[axis];
  }
  return true;
}

}  // namespace

void CheckArguments(const Signature& signature, const std::vector<const DLTensor*>& tensors) {
  const size_t inputs = signature.inputs.size();
  if (tensors.size() != inputs + signature.outputs.size()) {
    Refuse("takes ", inputs + signature.outputs.size(), " arguments (", inputs, " in, then ",
           signature.outputs.size(), " out), but got ", tensors.size());
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorType& type = i < inputs ? signature.inputs[i] : signature.outputs[i - inputs];
    if (tensors[i] == nullptr) RefuseArgument(signature, i, "is not a tensor");
    const DLTensor& tensor = *tensors[i];
    if (!HasType(tensor, type.dtype)) {
      RefuseArgument(signature, i, "has dtype ", ffi::DLDataTypeToString(tensor.dtype),
                     ", but must have ", NameOf(type.dtype));
    }
    if (tensor.ndim != static_cast<int>(type.shape.size())) {
      RefuseArgument(signature, i, "has shape ",
                     ShapeText({tensor.shape, tensor.shape + std::max(tensor.ndim, 0)}),
                     ", but must have ", ShapeText(type.shape));
    }
    if (!IsCompact(tensor) && !HasNoElements(tensor)) {
      RefuseArgument(signature, i, "is strided; pass a compact row-major copy");
    }
    if (tensor.data == nullptr && !HasNoElements(tensor))
      RefuseArgument(signature, i, "has no data");
  }
}

Layouts::Layouts(const std::vector<const DLTensor*>& tensors) {
  for (const DLTensor* tensor : tensors) {
    if (tensor == nullptr) Refuse("an argument is not a tensor");
    layouts_.push_back(
        {tensor->dtype, tensor->device, {tensor->shape, tensor->shape + tensor->ndim}});
  }
}

bool Layouts::Match(const std::vector<const DLTensor*>& tensors) const {
  auto matches = [](const Layout& layout, const DLTensor* tensor) {
    return tensor != nullptr && tensor->dtype == layout.dtype &&
           tensor->device.device_type == layout.device.device_type &&
           tensor->device.device_id == layout.device.device_id &&
           std::equal(layout.shape.begin(), layout.shape.end(), tensor->shape,
                      tensor->shape + tensor->ndim) &&
           IsCompact(*tensor);
  };
  return std::equal(layouts_.begin(), layouts_.end(), tensors.begin(), tensors.end(), matches);
}

void CheckOnHost(const Signature& signature, const std::vector<const DLTensor*>& tensors) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    const DLDeviceType type = tensors[i]->device.device_type;
    if (type != kDLCPU && type != kDLCUDAHost) {
      RefuseArgument(signature, i, "is on a device (DLPack type ", type,
                     "), but the simulator takes host tensors");
    }
  }
}

}  // namespace tvm_tensorrt
