// What mixed precision asks about layers and fp32 constants.
#ifndef TVM_TENSORRT_LAYER_TRAITS_H_
#define TVM_TENSORRT_LAYER_TRAITS_H_

#include <algorithm>
#include <cmath>

#include "graph/graph.h"

namespace tvm_tensorrt {

inline const float* FloatsOf(const Value& constant) {
  return reinterpret_cast<const float*>(BytesOf(constant.data).data());
}

// Infinities are left out, since fp16 holds them exactly.
inline float LargestFinite(const Value& constant) {
  const float* floats = FloatsOf(constant);
  float largest = 0;
  for (int64_t i = 0, count = CountElements(constant.shape); i < count; ++i) {
    const float size = std::fabs(floats[i]);
    if (size > largest && !std::isinf(size)) largest = size;
  }
  return largest;
}

inline bool IsAnyOf(const std::string& text, std::initializer_list<const char*> choices) {
  return std::find(choices.begin(), choices.end(), text) != choices.end();
}

inline Field AttrOf(const Layer& layer, const char* name) {
  return Field(layer.attrs, "attrs")[name];
}

inline bool Computes(const Layer& layer, const char* kind,
                     std::initializer_list<const char*> operations) {
  return layer.kind == kind && IsAnyOf(AttrOf(layer, "operation").String(), operations);
}

inline bool IsProduct(const Layer& layer) {
  // An einsum of one operand is a sum.
  return HasTrait(layer, kProduct) && (layer.kind != "einsum" || layer.inputs.size() == 2);
}

inline bool MovesData(const Layer& layer) { return HasTrait(layer, kMovesData); }

// Whether the result is small however large the operand.
inline bool Saturates(const Layer& layer) {
  return HasTrait(layer, kSaturates) ||
         (layer.kind == "activation" &&
          IsAnyOf(AttrOf(layer, "type").String(), {"sigmoid", "tanh", "hard_sigmoid", "softsign"}));
}

// The inputs, then the weights. Not an attention's mask, which ends in its softmax.
inline std::vector<ValueId> OperandsOf(const Layer& layer) {
  std::vector<ValueId> operands;
  for (ValueId id : layer.inputs) {
    if (id != kSkipped) operands.push_back(id);
  }
  if (layer.kind == "attention") operands.resize(3);
  for (const auto& weight : layer.weights) operands.push_back(weight.second);
  return operands;
}

// For analyses: the layers with their blocks laid out in line, and an identity for each edge. A
// value may then be written twice, and a loop's state is written after it is read.
inline void Flatten(const std::vector<Layer>& layers, bool precise, std::vector<Layer>* flat) {
  for (const Layer& layer : layers) {
    if (layer.blocks.empty()) {
      flat->emplace_back(layer).precise |= precise;
      continue;
    }
    const std::vector<Edge> edges = EdgesOf(layer);
    auto add_edges = [&](bool entering) {
      for (const Edge& edge : edges) {
        if (entering != (edge.role == Edge::kIn || edge.role == Edge::kRowIn)) continue;
        flat->push_back({"identity", /*name=*/"", {edge.from}, {}, {}, {edge.to}});
      }
    };
    add_edges(true);
    for (const Block& block : layer.blocks) Flatten(block.layers, precise || layer.precise, flat);
    add_edges(false);
  }
}

inline bool IsEdge(const Layer& layer) { return layer.name.empty(); }

// Repeats a pass over flattened layers until what it learns has gone round every loop. The pass
// may only raise the entries of `facts`.
template <typename Facts, typename Pass>
void Settle(const Facts& facts, const std::vector<Layer>& flat, Pass pass) {
  const bool has_blocks = std::any_of(flat.begin(), flat.end(), IsEdge);
  Facts before;
  do {
    before = facts;
    pass();
  } while (has_blocks && before != facts);
}

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_LAYER_TRAITS_H_
