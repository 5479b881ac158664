// Which range of shapes an engine is built for. Sizes are all the inputs' dimensions end to end.
#ifndef TVM_TENSORRT_RANGES_H_
#define TVM_TENSORRT_RANGES_H_

#include <optional>
#include <vector>

#include "graph/signature.h"

namespace tvm_tensorrt {

// The shapes for the build while compiling: static, a profile's best, or the sample.
std::optional<std::vector<Dims>> CompileTimeShapes(const Signature& signature);

class RangePolicy {
 public:
  struct Candidate {
    Range range;
    int floor = 0;             // how far the minimum was tightened
    Dims refused_max = {};     // the maximum that was tried just before this one
    bool last_resort = false;  // one shape only, which need not cover the earlier range
  };

  explicit RangePolicy(const Signature& signature);

  // Ranges that hold `sizes`, the most generous first. Their ends keep the guards, as `sizes` must,
  // but TensorRT may still refuse one, as for lack of memory.
  std::vector<Candidate> Candidates(const Dims& sizes, bool engine_per_batch) const;

  // Records the range that was built, for the next to grow from.
  void Accept(const Candidate& candidate);

  bool Serves(const Range& range, const Dims& sizes, bool engine_per_batch) const;

 private:
  enum class Dimension { kStatic, kLeading, kInner };

  bool IsBatch(size_t i) const { return implicit_batch_ && dimensions_[i] == Dimension::kLeading; }
  int64_t Lowest(size_t i, int64_t size, int floor) const;
  int64_t Highest(size_t i, int64_t size, int step) const;
  Range Guarded(Range wanted, const Dims& sizes) const;
  std::optional<Dims> Balanced(const Dims& sizes) const;
  Dims Approach(Dims valid, Dims wanted) const;

  std::vector<Dimension> dimensions_;
  std::vector<std::vector<size_t>> groups_;  // the unknown dimensions, those of one name together
  Guards guards_;
  bool implicit_batch_;
  std::optional<Range> profile_;  // spans all the user's profiles
  std::optional<Range> current_;
  // What earlier refusals taught, so that they are not repeated on each growth.
  int floor_ = 0;
  Dims refused_max_;
  bool batch_has_grown_ = false;
};

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_RANGES_H_
