// Checks on the tensors of a call. They run on every call, and allocate only to throw.
#ifndef TVM_TENSORRT_ARGUMENTS_H_
#define TVM_TENSORRT_ARGUMENTS_H_

#include <vector>

#include "graph/signature.h"

namespace tvm_tensorrt {

// The count, and each tensor's dtype, rank, layout and data. Sizes are checked when they change.
void CheckArguments(const Signature& signature, const std::vector<const DLTensor*>& tensors);

// For a driver that reads and writes host memory in place.
void CheckOnHost(const Signature& signature, const std::vector<const DLTensor*>& tensors);

// The dtype, device and shape of each tensor of one call.
class Layouts {
 public:
  explicit Layouts(const std::vector<const DLTensor*>& tensors);

  // Whether these tensors have the same, and are compact.
  bool Match(const std::vector<const DLTensor*>& tensors) const;

 private:
  struct Layout {
    DLDataType dtype;
    DLDevice device;
    Dims shape;
  };

  std::vector<Layout> layouts_;
};

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_ARGUMENTS_H_
