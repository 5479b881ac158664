// The bytes that stand for a region in an exported library. See docs/internals/formats.md.
#ifndef TVM_TENSORRT_EXPORT_H_
#define TVM_TENSORRT_EXPORT_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "build/network.h"
#include "store/weights_in_plan.h"

namespace tvm_tensorrt {

// A serialized engine, and what it was built for.
struct Plan {
  Blob blob;
  Range range;
  Options options;  // after the environment and the GPU have had their say
  std::string flavour;
  std::string version;
  std::string gpu;  // "" where the plan is portable
};

// A pointer to a graph, or null. Following it first restores the weights that are kept in a plan,
// so a region that only runs its plan never pays for them.
class StoredSource {
 public:
  StoredSource(std::shared_ptr<GraphSource> source = nullptr,
               std::shared_ptr<WeightsInPlan> weights = nullptr)
      : source_(std::move(source)), weights_(std::move(weights)) {}

  const GraphSource* get() const {
    if (weights_) weights_->Restore();
    return source_.get();
  }
  const GraphSource* operator->() const { return get(); }
  const GraphSource& operator*() const { return *get(); }
  explicit operator bool() const { return source_ != nullptr; }
  void reset() { *this = {}; }

 private:
  std::shared_ptr<const GraphSource> source_;
  std::shared_ptr<WeightsInPlan> weights_;
};

// Has a source, a plan or both.
struct RegionContents {
  Signature signature;
  StoredSource source;
  std::optional<Plan> plan;
};

// TVM makes several copies of what a module saves. So a thread that has called the global function
// "tvm_tensorrt.divert_exports" gets a stand-in here, from a function that is given the real parts.
std::string WriteExport(const RegionContents& contents);

// The constants and the plan are views of `blob`.
RegionContents ReadExport(Blob blob);

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_EXPORT_H_
