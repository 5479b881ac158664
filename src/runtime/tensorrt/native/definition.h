// A network's JSON as a strongly typed INetworkDefinition.
#ifndef TVM_TENSORRT_NATIVE_DEFINITION_H_
#define TVM_TENSORRT_NATIVE_DEFINITION_H_

#include <deque>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "tensorrt/native/control.h"
#include "tensorrt/native/diagnostics.h"
#include "tensorrt/native/layers.h"

namespace tvm_tensorrt::native {

// The weights point into `source`, which must outlive the definition, as must `errors`.
class Definition {
 public:
  Definition(const Network& source, Errors& errors);

  trt::IBuilder& builder() { return *builder_; }
  trt::INetworkDefinition& network() { return *network_; }
  trt::ITensor& tensor(const std::string& name) { return *tensors_.at(name); }

 private:
  void AddInput(const Field& entry);
  void Add(const Field& entry);
  Tensors AddBlock(const Field& block, const Tensors& inputs);

  Errors& errors_;
  std::unordered_map<std::string, Constant> constants_;
  std::unordered_map<std::string, trt::ITensor*> tensors_;
  std::deque<std::vector<float>> keep_alive_;
  std::unique_ptr<trt::IBuilder> builder_;
  std::unique_ptr<trt::INetworkDefinition> network_;
};

}  // namespace tvm_tensorrt::native

#endif  // TVM_TENSORRT_NATIVE_DEFINITION_H_
