#include "build/ranges.h"

#include <algorithm>
#include <functional>
#include <unordered_map>
#include <unordered_set>

namespace tvm_tensorrt {
namespace {

// The minimums to try, in order. Only the last takes the batch off 1.
enum Floor { kOne, kPowerOfTwo, kSeen, kSeenBatchToo };

// Each step halves the headroom above the size; the last leaves none.
constexpr int kLastStep = 4;

// How many sizes next to a range's end are tried, for a guard that asks for a multiple.
constexpr int64_t kLargestMultiple = 64;

int64_t CeilToPowerOfTwo(int64_t size) {
  int64_t power = 1;
  while (power < size) power *= 2;
  return power;
}

void Append(Dims* all, const Dims& part) { all->insert(all->end(), part.begin(), part.end()); }

// The least range that holds each of an input's profiles, with the first one's best shape.
Range Hull(const Input& input) {
  if (input.profiles.empty()) return {input.shape, input.shape, input.shape};
  Range hull = input.profiles[0];
  for (const Range& range : input.profiles) {
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      hull.min[axis] = std::min(hull.min[axis], range.min[axis]);
      hull.max[axis] = std::max(hull.max[axis], range.max[axis]);
    }
  }
  return hull;
}

}  // namespace

std::optional<std::vector<Dims>> CompileTimeShapes(const Signature& signature) {
  std::vector<Dims> shapes;
  for (const Input& input : signature.inputs) {
    if (input.IsStatic()) {
      shapes.push_back(input.shape);
    } else if (!input.profiles.empty()) {
      shapes.push_back(input.profiles[0].opt);
    } else if (input.sample) {
      shapes.push_back(*input.sample);
    } else {
      return std::nullopt;
    }
  }
  return shapes;
}

RangePolicy::RangePolicy(const Signature& signature)
    : guards_(signature.guards), implicit_batch_(signature.options.implicit_batch) {
  // Dimensions of one name must get one range, so a name that is also inner is no batch.
  std::unordered_set<std::string> inner;
  for (const Input& input : signature.inputs) {
    for (size_t axis = 1; axis < input.shape.size(); ++axis) inner.insert(input.dim_names[axis]);
  }
  inner.erase("");
  if (signature.CountProfiles() != 0) profile_.emplace();
  std::unordered_map<std::string, size_t> group_of;
  for (const Input& input : signature.inputs) {
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      if (input.shape[axis] == -1) {
        const std::string& name = input.dim_names[axis];
        const size_t next = groups_.size();
        const size_t group = name.empty() ? next : group_of.try_emplace(name, next).first->second;
        if (group == next) groups_.emplace_back();
        groups_[group].push_back(dimensions_.size());
      }
      const bool leading = axis == 0 && inner.count(input.dim_names[0]) == 0;
      dimensions_.push_back(input.shape[axis] != -1 ? Dimension::kStatic
                            : leading               ? Dimension::kLeading
                                                    : Dimension::kInner);
    }
    if (!profile_) continue;
    const Range part = Hull(input);
    Append(&profile_->min, part.min);
    Append(&profile_->opt, part.opt);
    Append(&profile_->max, part.max);
  }
}

int64_t RangePolicy::Lowest(size_t i, int64_t size, int floor) const {
  int64_t lowest = size;
  if (floor == kOne || (IsBatch(i) && floor != kSeenBatchToo)) {
    lowest = std::min<int64_t>(size, 1);
  } else if (floor == kPowerOfTwo) {
    lowest = CeilToPowerOfTwo(size + 1) / 2;
  }
  return current_ ? std::min(lowest, current_->min[i]) : lowest;
}

int64_t RangePolicy::Highest(size_t i, int64_t size, int step) const {
  if (current_ && size <= current_->max[i]) return current_->max[i];
  // Activation memory follows the maximum, so a batch gets headroom only once it keeps growing.
  if (step == kLastStep) return size;
  if (IsBatch(i) && !batch_has_grown_) return std::max<int64_t>(size, 1);
  int64_t ceiling = CeilToPowerOfTwo(size);
  if (!refused_max_.empty() && size < refused_max_[i]) {
    ceiling = std::min(ceiling, (size + refused_max_[i]) / 2);
  }
  return size + ((ceiling - size) >> step);
}

// These sizes with one raised, where that mends a guard such as `mask = past + new`.
std::optional<Dims> RangePolicy::Balanced(const Dims& sizes) const {
  const int64_t gap = guards_.Imbalance(sizes);
  for (size_t index = 0; gap && index < groups_.size(); ++index) {
    Dims raised = sizes;
    for (size_t i : groups_[index]) raised[i] += gap;
    if (raised[groups_[index][0]] <= INT32_MAX && guards_.Hold(raised)) return raised;
  }
  return std::nullopt;
}

// Sizes that keep the guards, as `valid` does, and lie as far from it towards `wanted` as is found.
Dims RangePolicy::Approach(Dims valid, Dims wanted) const {
  if (guards_.Hold(wanted)) return wanted;
  const bool upward = wanted > valid;
  for (Dims point = wanted; point != valid;) {
    const std::optional<Dims> found = Balanced(point);
    if (found &&
        (upward || std::equal(found->begin(), found->end(), valid.begin(), std::less_equal<>()))) {
      if (point == wanted) return *found;
      for (size_t i = 0; upward && i < valid.size(); ++i) {
        wanted[i] = std::max(wanted[i], (*found)[i]);
      }
      valid = *found;
      break;
    }
    for (size_t i = 0; i < valid.size(); ++i) point[i] = valid[i] + (point[i] - valid[i]) / 2;
  }
  auto bisect = [&](Dims broken) {
    for (Dims middle = valid;;) {
      for (size_t i = 0; i < valid.size(); ++i) middle[i] = valid[i] + (broken[i] - valid[i]) / 2;
      if (middle == valid) return;
      (guards_.Hold(middle) ? valid : broken) = middle;
    }
  };
  bisect(wanted);  // All together first, since a guard may tie one size to another.
  for (const std::vector<size_t>& group : groups_) {
    const int64_t from = valid[group[0]], to = wanted[group[0]];
    auto with = [&](int64_t size) {
      Dims sizes = valid;
      for (size_t i : group) sizes[i] = size;
      return sizes;
    };
    int64_t size = to;
    bool holds = guards_.Hold(with(size));
    for (int64_t tries = 1; !holds && tries < kLargestMultiple; ++tries) {
      holds = guards_.Hold(with(size += from < to ? -1 : 1));
    }
    if (holds) {
      valid = with(size);
    } else {
      bisect(with(size));
    }
  }
  return valid;
}

Range RangePolicy::Guarded(Range wanted, const Dims& sizes) const {
  // The present range is kept whole where the guards allow that.
  Dims low = sizes, high = sizes;
  for (size_t i = 0; current_ && i < sizes.size(); ++i) {
    low[i] = std::clamp(current_->min[i], wanted.min[i], sizes[i]);
    high[i] = std::clamp(current_->max[i], sizes[i], wanted.max[i]);
  }
  Range range{Approach(guards_.Hold(low) ? low : sizes, wanted.min), sizes,
              Approach(guards_.Hold(high) ? high : sizes, wanted.max)};
  // Kernels that were chosen for an empty tensor would serve the later calls badly.
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] == 0) range.opt[i] = range.max[i];
  }
  if (!guards_.Hold(range.opt)) range.opt = sizes;
  return range;
}

std::vector<RangePolicy::Candidate> RangePolicy::Candidates(const Dims& sizes,
                                                            bool engine_per_batch) const {
  if (profile_) return {{*profile_}};
  std::vector<Candidate> candidates;
  auto add = [&](Candidate next) {
    if (std::none_of(candidates.begin(), candidates.end(), [&](const Candidate& other) {
          return other.range.min == next.range.min && other.range.max == next.range.max;
        })) {
      candidates.push_back(std::move(next));
    }
  };
  Dims previous_max = refused_max_;
  for (int step = 0; step <= kLastStep; ++step) {
    Range range{sizes, sizes, sizes};
    for (int floor = floor_; floor <= kSeenBatchToo; ++floor) {
      for (size_t i = 0; i < sizes.size(); ++i) {
        if (dimensions_[i] == Dimension::kStatic) continue;
        if (dimensions_[i] == Dimension::kLeading && engine_per_batch) continue;
        range.min[i] = Lowest(i, sizes[i], floor);
        range.max[i] = Highest(i, sizes[i], step);
      }
      add({Guarded(range, sizes), floor, previous_max});
    }
    previous_max = range.max;
  }
  add({{sizes, sizes, sizes}, floor_, refused_max_, true});
  return candidates;
}

void RangePolicy::Accept(const Candidate& candidate) {
  if (candidate.last_resort && current_) return;
  for (size_t i = 0; current_ && i < dimensions_.size(); ++i) {
    batch_has_grown_ |= IsBatch(i) && candidate.range.max[i] > current_->max[i];
  }
  current_ = candidate.range;
  floor_ = candidate.floor;
  refused_max_ = candidate.refused_max;
}

bool RangePolicy::Serves(const Range& range, const Dims& sizes, bool engine_per_batch) const {
  if (engine_per_batch && !profile_) {
    for (size_t i = 0; i < sizes.size(); ++i) {
      if (dimensions_[i] == Dimension::kLeading && range.opt[i] != sizes[i]) return false;
    }
  }
  return range.Contains(sizes);
}

}  // namespace tvm_tensorrt
