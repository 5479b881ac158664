// A plan holds most weights unchanged, though often transposed or side by side with others. An
// export stores those once, and says where in the plan each is. This takes no knowledge of the
// plan's format: a place is found by searching, and kept only if every byte matches.
#ifndef TVM_TENSORRT_WEIGHTS_IN_PLAN_H_
#define TVM_TENSORRT_WEIGHTS_IN_PLAN_H_

#include <map>
#include <mutex>

#include "blob.h"
#include "graph/graph.h"

namespace tvm_tensorrt {

// A constant as a strided array of the plan's bytes. The last stride is 1.
struct Place {
  int64_t offset;
  Dims shape;
  Dims strides;
};

// By the constant's position in `source`. Together they are no larger than the plan.
std::map<size_t, Place> FindWeights(const GraphSource& source, std::string_view plan);

// The constants that a loaded export keeps in its plan. They take no memory until restored.
class WeightsInPlan {
 public:
  explicit WeightsInPlan(Blob plan) : plan_(std::move(plan)) {}

  // Refuses a place that is not inside the plan. The tensor's bytes are set by `Restore`, so
  // `ReadGraph`, which comes first, must not look at them.
  ffi::Tensor Add(Place place);
  void Restore();

 private:
  Blob plan_;
  std::vector<std::pair<Place, std::shared_ptr<char[]>>> pending_;
  int64_t total_ = 0;
  std::once_flag restored_;
};

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_WEIGHTS_IN_PLAN_H_
