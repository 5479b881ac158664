#include "build/sensitivity.h"

#include <cmath>

#include "build/layer_traits.h"

namespace tvm_tensorrt {
namespace {

// What a value that is no constant may hold. A mix of two is the later one.
enum class Content {
  kBytes,    // whole numbers from 8 bits or a bool, which fp16 holds exactly
  kReal,     // an ordinary activation
  kCounted,  // made from a size or a wide integer, so of any magnitude, and every digit may count
};

bool IsInteger(DType dtype) {
  return dtype == DType::kInt64 || dtype == DType::kInt32 || dtype == DType::kInt8 ||
         dtype == DType::kUint8 || dtype == DType::kInt4;
}

bool IsWhole(const Value& constant) {
  if (constant.dtype != DType::kFloat32) return IsInteger(constant.dtype);
  const float* floats = FloatsOf(constant);
  return std::all_of(floats, floats + CountElements(constant.shape),
                     [](float x) { return x == std::floor(x); });
}

class ContentTracker {
 public:
  explicit ContentTracker(const Graph& graph) : graph_(graph) {
    for (const Value& value : graph.values) {
      const bool wide = value.dtype == DType::kInt64 || value.dtype == DType::kInt32;
      const bool narrow = IsInteger(value.dtype) || value.dtype == DType::kBool;
      contents_.push_back(wide ? Content::kCounted : narrow ? Content::kBytes : Content::kReal);
    }
  }

  // Takes the layers in order. Returns whether this one is a product of integers.
  bool Add(const Layer& layer) {
    const Content result = ResultOf(layer);
    for (ValueId id : layer.outputs) {
      const bool widens = layer.kind == "cast" && contents_[id] == Content::kCounted;
      if (contents_[id] == Content::kReal || (widens && result == Content::kBytes)) {
        contents_[id] = result;
      }
    }
    return IsProduct(layer) && result == Content::kCounted;
  }

 private:
  Content ResultOf(const Layer& layer) const {
    if (layer.kind == "fill") return Content::kCounted;
    if (layer.kind == "cast") return contents_[layer.inputs[0]];
    if (layer.kind == "dequantize" || Saturates(layer) ||
        Computes(layer, "unary", {"sin", "cos", "erf", "exp", "log", "sqrt", "recip", "sign"})) {
      return Content::kReal;
    }
    std::vector<Content> operands;
    std::vector<const Value*> constants;
    for (ValueId id : OperandsOf(layer)) {
      const Value& value = graph_.values[id];
      if (value.dtype != graph_.values[layer.outputs[0]].dtype) continue;  // an index or a shape
      if (value.IsConstant()) {
        constants.push_back(&value);
      } else {
        operands.push_back(contents_[id]);
      }
    }
    if (operands.empty()) return Content::kReal;
    const Content most = *std::max_element(operands.begin(), operands.end());
    if (Computes(layer, "elementwise", {"prod", "div"}) && most == Content::kCounted) {
      // An activation under a mask or a scale, or a ratio such as a position over a length.
      const bool scales = std::count(operands.begin(), operands.end(), Content::kReal) != 0;
      const ValueId second = layer.inputs[1];
      const bool ratio =
          Computes(layer, "elementwise", {"div"}) && contents_[second] == Content::kCounted;
      return scales || ratio ? Content::kReal : most;
    }
    if (most != Content::kBytes) return most;

    if (!std::all_of(constants.begin(), constants.end(), [](auto* c) { return IsWhole(*c); })) {
      return Content::kReal;
    }
    if (IsProduct(layer) || layer.kind == "cumulative" ||
        Computes(layer, "reduce", {"sum", "prod"})) {
      return Content::kCounted;
    }
    if (Computes(layer, "elementwise", {"div"})) return Content::kReal;
    const bool grows = std::any_of(constants.begin(), constants.end(), [](const Value* constant) {
      return constant->dtype == DType::kFloat32 && LargestFinite(*constant) > 256;
    });
    return grows ? Content::kCounted : Content::kBytes;
  }

  const Graph& graph_;
  std::vector<Content> contents_;
};

// Whether a small relative error in an operand makes a large one in the result.
bool ReadsEveryDigit(const Layer& layer, const Graph& graph) {
  return (layer.kind == "cast" && IsInteger(graph.values[layer.outputs[0]].dtype)) ||
         Computes(layer, "unary", {"sin", "cos", "tan", "floor", "ceil", "round"}) ||
         Computes(layer, "elementwise", {"floor_div"});
}

// How far back from such a layer fp32 reaches. Without an end, one rounded output would take a
// whole network out of fp16.
enum class Reach { kNone, kThroughProducts, kThroughAll };

}  // namespace

std::vector<bool> LayersThatNeedFloat32(const Graph& graph) {
  std::vector<bool> needs;
  std::vector<bool> tested_for_nan(graph.values.size());
  ContentTracker contents(graph);
  for (const Layer& layer : graph.layers) {
    needs.push_back(contents.Add(layer));
    if (Computes(layer, "unary", {"isnan"})) tested_for_nan[layer.inputs[0]] = true;
  }

  std::vector<Reach> reaches(graph.values.size());
  for (size_t i = graph.layers.size(); i-- > 0;) {
    const Layer& layer = graph.layers[i];
    const std::vector<ValueId> operands = OperandsOf(layer);
    Reach reach = Reach::kNone;
    for (ValueId id : layer.outputs) reach = std::max(reach, reaches[id]);
    // Attention's guard against NaN must keep the precision of its softmax.
    const bool guard = layer.kind == "select" && tested_for_nan[layer.inputs.back()];
    if (ReadsEveryDigit(layer, graph)) {
      reach = Reach::kThroughAll;
    } else if (reach == Reach::kNone || Saturates(layer) || guard) {
      continue;
    } else if (IsProduct(layer)) {
      reach = Reach::kThroughProducts;
    } else if (reach == Reach::kThroughProducts && !MovesData(layer)) {
      continue;
    }
    needs[i] = true;
    for (ValueId id : operands) {
      if (graph.values[id].dtype == DType::kFloat32) reaches[id] = std::max(reaches[id], reach);
    }
  }
  return needs;
}

}  // namespace tvm_tensorrt
