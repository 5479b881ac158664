// The tensors that an engine has beside its caller's. docs/internals/formats.md describes them.
#ifndef TVM_TENSORRT_HIDDEN_H_
#define TVM_TENSORRT_HIDDEN_H_

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "graph/fields.h"

namespace tvm_tensorrt {

// What a call's random numbers are computed from. No word is negative.
struct Key {
  std::array<int32_t, 2> entropy;
  int32_t call;     // how many calls the region had before this one
  int32_t replays;  // how often a caller's own CUDA graph has run the engine

  // Its entropy is the system's, so a forked process has its own.
  static Key ForCall(uint64_t call);
};

// An index that was out of range.
struct Fault {
  int64_t check;  // counted from 1, or 0 where all were in range
  int64_t index;
  int64_t size;  // of the axis
};

// A name is empty where the engine has no such tensor.
struct Hidden {
  Hidden() = default;
  // Reads the optional "draws" and "checks" of a graph or of an export's signature.
  explicit Hidden(const Field& document);
  void WriteTo(json::Object* document) const;

  bool draws() const { return !key.empty(); }
  bool checks() const { return !fault.empty(); }

  // Their names, in the order in which they follow the caller's.
  std::vector<std::string> Inputs() const;
  std::vector<std::string> Outputs() const;

  // Adds their addresses to those of the caller's inputs and outputs.
  void Insert(size_t num_inputs, Key* key, Key* next_key, Fault* fault,
              std::vector<void*>* addresses) const;

  std::string Describe(const Fault& found) const;

  std::string key, next_key, fault;
  std::vector<std::string> messages;  // one for each check
};

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_HIDDEN_H_
