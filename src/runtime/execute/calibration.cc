#include "execute/calibration.h"

#include "build/network.h"
#include "errors.h"
#include "gil.h"

namespace tvm_tensorrt {

void Calibration::Request(const GraphSource* source) {
  const auto lock = Lock(mutex_);
  if (state_ != kIdle) return;
  const auto start = ffi::Function::GetGlobal("tvm_tensorrt.start_calibration");
  if (!start) {
    Refuse("TVM_TENSORRT_USE_INT8 calibrates in Python, and needs `import tvm_tensorrt`. ",
           "Or unset it, and compile with --precision int8");
  }
  if (source == nullptr) {
    Refuse("TVM_TENSORRT_USE_INT8 needs the graph, and this library holds only the plan");
  }
  observer_ = (*start)(source->text, source->constants).cast<ffi::Function>();
  state_ = observer_ != nullptr ? kObserving : kDeclined;
}

void Calibration::Replace(ffi::Function function) {
  const auto lock = Lock(mutex_);
  if (state_ == kReplaced) Refuse("the region has been replaced already");
  replacement_ = std::move(function);
  state_ = kReplaced;
}

ffi::Any Calibration::Call(const ffi::Function& function, const Arguments& tensors) {
  std::vector<ffi::AnyView> arguments(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i] != nullptr) arguments[i] = const_cast<DLTensor*>(tensors[i]);
  }
  ffi::Any result;
  function.CallPacked(arguments.data(), static_cast<int32_t>(arguments.size()), &result);
  return result;
}

// The observer gives the int8 region's function once it has seen enough, or false if there is none.
void Calibration::Record(const Arguments& tensors) {
  const auto lock = Lock(mutex_);
  if (state_ != kObserving) return;
  if (const ffi::Any result = Call(observer_, tensors); result != nullptr) {
    replacement_ = result.as<ffi::Function>().value_or(nullptr);
    observer_ = nullptr;
    state_ = replacement_ != nullptr ? kReplaced : kDeclined;
  }
}

ffi::Array<ffi::Any> NetworkOf(const GraphSource& source) {
  const Network network = Resolve(source.graph, source.graph.signature.options);
  return {json::Stringify(network.document), network.constants};
}

}  // namespace tvm_tensorrt
