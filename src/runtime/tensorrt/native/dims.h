// Shapes to and from TensorRT's type for them.
#ifndef TVM_TENSORRT_NATIVE_DIMS_H_
#define TVM_TENSORRT_NATIVE_DIMS_H_

#include <algorithm>

#include "errors.h"
#include "tensorrt/driver.h"
#include "tensorrt/native/library.h"

namespace tvm_tensorrt::native {

inline trt::Dims ToDims(const Dims& dims) {
  if (dims.size() > trt::Dims::MAX_DIMS) Refuse(ShapeText(dims), " has too many dimensions");
  trt::Dims result{static_cast<int32_t>(dims.size()), {}};
  std::copy(dims.begin(), dims.end(), result.d);
  return result;
}

inline Dims FromDims(const trt::Dims& dims) {
  if (dims.nbDims < 0) Fail("it cannot infer a shape");
  return Dims(dims.d, dims.d + dims.nbDims);
}

}  // namespace tvm_tensorrt::native

#endif  // TVM_TENSORRT_NATIVE_DIMS_H_
