#include "store/weights_in_plan.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <unordered_map>
#include <utility>

#include "errors.h"

namespace tvm_tensorrt {
namespace {

constexpr size_t kSmallest = 1024;  // bytes; a place takes about 100 to describe
constexpr size_t kStep = 4;         // the alignment at which rows are looked for
constexpr int64_t kAbsent = -1;

// Consecutive elements along one axis, by which a row is recognized in the plan.
using Probe = std::array<uint64_t, 2>;

struct Hash {
  size_t operator()(const Probe& p) const {
    return ((p[0] * 0x9E3779B185EBCA87) ^ p[1]) * 0xC2B2AE3D27D4EB4F;
  }
};

using Sightings = std::unordered_map<Probe, int64_t, Hash>;

// The guess that the plan has a constant's elements next to each other along `inner`.
struct Guess {
  size_t constant;
  Dims shape;
  int64_t width;
  size_t inner;
  Dims anchor;                // the middle row, since the first is more often padding
  std::vector<Probe> probes;  // for each axis the row after the anchor; for `inner`, the anchor
};

Guess MakeGuess(size_t constant, const char* data, const Dims& shape, int64_t width, size_t inner) {
  Guess guess{constant, shape, width, inner, Dims(shape.size()), {}};
  Dims strides(shape.size());
  for (int64_t axis = shape.size() - 1, stride = width; axis >= 0; stride *= shape[axis--]) {
    strides[axis] = stride;
    if (axis != static_cast<int64_t>(inner)) guess.anchor[axis] = (shape[axis] - 1) / 2;
    data += guess.anchor[axis] * stride;
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const char* row = data + (axis == inner ? 0 : strides[axis]);
    char* probe = reinterpret_cast<char*>(guess.probes.emplace_back().data());
    for (size_t i = 0; i < sizeof(Probe) / width; ++i) {
      std::memcpy(probe + i * width, row + i * strides[inner], width);
    }
  }
  return guess;
}

std::vector<Guess> Guesses(const GraphSource& source) {
  std::vector<Guess> guesses;
  for (size_t i = 0; i < source.constants.size(); ++i) {
    const Value& value = source.graph.values[source.graph.signature.inputs.size() + i];
    const std::string_view bytes = BytesOf(value.data);
    if (bytes.size() < kSmallest) continue;
    guesses.push_back(MakeGuess(i, bytes.data(), {static_cast<int64_t>(bytes.size())}, 1, 0));
    const int64_t width = DLPackTypeOf(value.dtype).bits / 8;
    Dims shape = value.shape;
    shape.erase(std::remove(shape.begin(), shape.end(), 1), shape.end());
    for (size_t axis = 0; shape.size() > 1 && axis < shape.size(); ++axis) {
      if (static_cast<size_t>(shape[axis] * width) < sizeof(Probe)) continue;
      guesses.push_back(MakeGuess(i, bytes.data(), shape, width, axis));
    }
  }
  return guesses;
}

// Where each probe first occurs, in one pass. The filter spares nearly every look-up.
Sightings Search(const std::vector<Guess>& guesses, std::string_view plan) {
  constexpr int kFilterBits = 20;
  std::vector<char> filter(1 << kFilterBits);
  Sightings sightings;
  for (const Guess& guess : guesses) {
    for (const Probe& probe : guess.probes) {
      sightings.emplace(probe, kAbsent);
      filter[Hash()(probe) >> (64 - kFilterBits)] = true;
    }
  }
  Probe probe;
  for (size_t at = 0; at + sizeof(probe) <= plan.size(); at += kStep) {
    std::memcpy(&probe, plan.data() + at, sizeof(probe));
    if (!filter[Hash()(probe) >> (64 - kFilterBits)]) continue;
    const auto found = sightings.find(probe);
    if (found != sightings.end() && found->second == kAbsent) found->second = at;
  }
  return sightings;
}

std::optional<Place> PlaceOf(const Guess& guess, const Sightings& sightings) {
  const int64_t anchor = sightings.at(guess.probes[guess.inner]);
  Place place{anchor, guess.shape, {}};
  for (size_t axis = 0; axis < guess.shape.size(); ++axis) {
    const int64_t next = sightings.at(guess.probes[axis]);
    if (next == kAbsent) return std::nullopt;
    place.strides.push_back(axis == guess.inner ? guess.width : next - anchor);
    place.offset -= guess.anchor[axis] * place.strides.back();
  }
  if (guess.inner + 1 == guess.shape.size()) {
    place.shape.back() *= guess.width;
    place.strides.back() = 1;
  } else {
    place.shape.push_back(guess.width);
    place.strides.push_back(1);
  }
  return place;
}

// The place's size in bytes, if it is inside the plan and at most `room`.
std::optional<int64_t> SizeOf(const Place& place, int64_t plan_size, int64_t room) {
  if (place.shape.empty() || place.shape.size() != place.strides.size() ||
      place.strides.back() != 1 || place.offset < 0 || place.offset >= plan_size) {
    return std::nullopt;
  }
  int64_t size = 1, rest = plan_size - 1 - place.offset;
  for (size_t axis = 0; axis < place.shape.size(); ++axis) {
    const int64_t count = place.shape[axis], stride = place.strides[axis];
    if (count < 1 || count > room / size || stride < 1 || count - 1 > rest / stride) {
      return std::nullopt;
    }
    size *= count;
    rest -= (count - 1) * stride;
  }
  return size;
}

// Calls `visit(bytes, size)` for each run of the place, in order, while it returns true.
template <typename Visit>
bool EachRun(const Place& place, const char* at, size_t axis, Visit& visit) {
  if (axis + 1 == place.shape.size()) return visit(at, place.shape[axis]);
  for (int64_t i = 0; i < place.shape[axis]; ++i) {
    if (!EachRun(place, at + i * place.strides[axis], axis + 1, visit)) return false;
  }
  return true;
}

}  // namespace

std::map<size_t, Place> FindWeights(const GraphSource& source, std::string_view plan) {
  const std::vector<Guess> guesses = Guesses(source);
  if (guesses.empty()) return {};
  const Sightings sightings = Search(guesses, plan);
  std::map<size_t, Place> places;
  int64_t room = plan.size();
  for (const Guess& guess : guesses) {
    if (places.count(guess.constant) != 0) continue;
    const std::optional<Place> place = PlaceOf(guess, sightings);
    const std::optional<int64_t> size = place ? SizeOf(*place, plan.size(), room) : std::nullopt;
    const char* wanted = BytesOf(source.constants[guess.constant]).data();
    auto matches = [&](const char* run, size_t length) {
      return std::memcmp(std::exchange(wanted, wanted + length), run, length) == 0;
    };
    if (!size || !EachRun(*place, plan.data() + place->offset, 0, matches)) continue;
    places.emplace(guess.constant, *place);
    room -= *size;
  }
  return places;
}

ffi::Tensor WeightsInPlan::Add(Place place) {
  const int64_t plan_size = plan_.bytes.size();
  const std::optional<int64_t> size = SizeOf(place, plan_size, plan_size - total_);
  if (!size) Refuse("the export places a constant outside its plan");
  total_ += *size;
  const std::shared_ptr<char[]> bytes(new char[*size]);  // untouched, so not yet resident
  pending_.emplace_back(std::move(place), bytes);
  return ViewAsConstant({bytes.get(), static_cast<size_t>(*size)}, bytes);
}

void WeightsInPlan::Restore() {
  std::call_once(restored_, [&] {
    for (const auto& [place, bytes] : pending_) {
      auto copy = [out = bytes.get()](const char* run, size_t length) mutable {
        out = std::copy_n(run, length, out);
        return true;
      };
      EachRun(place, plan_.bytes.data() + place.offset, 0, copy);
    }
  });
}

}  // namespace tvm_tensorrt
