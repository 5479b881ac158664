// Adds each layer kind of docs/internals/formats.md to an INetworkDefinition.
#ifndef TVM_TENSORRT_NATIVE_LAYERS_H_
#define TVM_TENSORRT_NATIVE_LAYERS_H_

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "graph/fields.h"
#include "tensorrt/native/dims.h"

namespace tvm_tensorrt::native {

// The runtime has validated the network, so its lists need no limit here.
inline constexpr size_t kAny = SIZE_MAX;

struct Constant {
  trt::Weights weights;
  Dims shape;
};

// One entry of `layers`, with its names resolved.
struct Request {
  trt::INetworkDefinition& network;
  std::vector<trt::ITensor*> inputs;  // null for a skipped slot
  std::map<std::string, Constant> weights;
  Field attrs;
  Field output;  // the first
  std::deque<std::vector<float>>& keep_alive;
};

// The items of a list that may be absent.
std::vector<Field> ItemsOf(const Field& object, const char* key);

template <typename Layer>
Layer* Added(Layer* layer) {
  if (layer == nullptr) Fail("it gives no reason");
  return layer;
}

// Throws where TensorRT returns no layer.
trt::ILayer* AddLayer(const std::string& kind, const Request& request);

trt::DataType ToDataType(const Field& name);
std::string DataTypeName(trt::DataType type);

}  // namespace tvm_tensorrt::native

#endif  // TVM_TENSORRT_NATIVE_LAYERS_H_
