#include "build/precision.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <memory>
#include <numeric>

#include "build/layer_traits.h"
#include "build/sensitivity.h"

namespace tvm_tensorrt {
namespace {

constexpr float kLargestHalf = 65504.0f;
constexpr float kLargestBfloat = 0x1.FEp127f;
constexpr float kSmallestNormalHalf = 0x1p-14f;
// A gather from a table this large is an embedding, whose size is worth halving.
constexpr int64_t kEmbeddingElements = 4096;

// Rounds to nearest, ties to even.
uint16_t ToHalf(float value) {
  uint32_t bits;
  std::memcpy(&bits, &value, sizeof(bits));
  const uint32_t sign = bits >> 16 & 0x8000;
  const float size = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7E00;
  if (size >= 65520.0f) return sign | 0x7C00;
  if (size < kSmallestNormalHalf) return sign | std::lrint(size * 0x1p24f);
  const uint32_t rebiased = (bits & 0x7FFFFFFF) - ((127 - 15) << 23);
  return sign | (rebiased + 0xFFF + (rebiased >> 13 & 1)) >> 13;
}

uint16_t ToBfloat(float value) {
  uint32_t bits;
  std::memcpy(&bits, &value, sizeof(bits));
  return std::isnan(value) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

ffi::Tensor ToHalf(const Value& constant, DType half) {
  const size_t count = CountElements(constant.shape);
  std::shared_ptr<uint16_t[]> halves(new uint16_t[count]);
  const float* floats = FloatsOf(constant);
  std::transform(floats, floats + count, halves.get(),
                 [&](float x) { return half == DType::kFloat16 ? ToHalf(x) : ToBfloat(x); });
  return ViewAsConstant({reinterpret_cast<const char*>(halves.get()), count * 2}, halves);
}

bool FitsHalf(double value) {
  const double size = std::fabs(value);
  return size == 0 || std::isinf(size) || (size >= kSmallestNormalHalf && size <= kLargestHalf);
}

// TensorRT has no bf16 kernel for the first two, and bf16 is too coarse for a scale.
bool LacksBfloat(const Layer& layer) {
  return IsAnyOf(layer.kind, {"deconvolution", "resize", "quantize", "dequantize"});
}

// "Half" is fp16 or bf16. Both follow the same rules, since bf16 has even fewer digits.
class MixedPrecision {
 public:
  MixedPrecision(const Graph& graph, const Options& options, bool converts_weights)
      : source_(graph),
        half_(options.bf16 ? DType::kBfloat16 : DType::kFloat16),
        converts_weights_(converts_weights),
        names_(graph),
        states_(graph.values.size()),
        huge_(graph.values.size()) {
    result_.signature = graph.signature;
    result_.values = graph.values;
    result_.outputs = graph.outputs;
  }

  Graph Run() {
    for (ValueId id = 0; id < source_.values.size(); ++id) {
      if (!IsFloat32(id) || !source_.values[id].IsConstant()) continue;
      const float largest = LargestFinite(source_.values[id]);
      huge_[id] = largest > kLargestHalf;
      states_[id].pinned = !FitsHalf(largest);
    }
    std::vector<Layer> flat;
    Flatten(source_.layers, false, &flat);
    Settle(huge_, flat, [&] {
      for (const Layer& layer : flat) SpreadHuge(layer);
    });
    for (const Layer& layer : flat) {
      if (layer.kind == "reduce") states_[layer.inputs[0]].summed = true;
      if (Computes(layer, "unary", {"isnan"})) states_[layer.inputs[0]].guarded = true;
    }
    needs_float32_ = LayersThatNeedFloat32(source_, flat);
    for (const Layer& layer : flat) {
      if (half_ == DType::kBfloat16 && LacksBfloat(layer)) needs_float32_[layer.outputs[0]] = true;
    }
    JoinDequantized(flat);
    result_.layers = Converted(source_.layers, source_.outputs);
    return std::move(result_);
  }

 private:
  // What is known of one fp32 value of the source graph.
  struct State {
    ValueId half = kSkipped;  // its fp16 form, once there is one
    bool born_half = false;   // its layer runs in fp16
    bool widened = false;     // born in fp16, and already cast back
    bool pinned = false;      // must not be cast: too small for fp16, or straight from int8
    bool summed = false;      // a reduction reads it
    bool guarded = false;     // a test for NaN reads it
    bool normed = false;      // a normalization's result, which fits fp16
    bool scores = false;      // a matrix product in fp16, perhaps scaled and masked since
  };

  bool IsFloat32(ValueId id) const {
    return id != kSkipped && source_.values[id].dtype == DType::kFloat32;
  }

  void SpreadHuge(const Layer& layer) {
    for (ValueId operand : OperandsOf(layer)) {
      if (!huge_[operand] || Saturates(layer)) continue;
      for (ValueId id : layer.outputs) huge_[id] = IsFloat32(id);
    }
  }

  // A cast between a dequantize layer and its product would keep TensorRT from 8-bit kernels.
  // So where one of them needs fp32, all that are joined to it get that too.
  void JoinDequantized(const std::vector<Layer>& flat) {
    std::vector<ValueId> leaders(source_.values.size());
    std::iota(leaders.begin(), leaders.end(), 0);
    auto leader = [&](ValueId id) {
      while (leaders[id] != id) id = leaders[id] = leaders[leaders[id]];
      return id;
    };
    std::vector<bool> dequantized(leaders.size()), wide(leaders.size());
    for (const Layer& layer : flat) {
      const ValueId result = layer.outputs[0];
      if (layer.kind == "dequantize") dequantized[result] = true;
      if (!MovesData(layer) && !IsProduct(layer)) continue;
      for (ValueId id : OperandsOf(layer)) {
        if (!dequantized[id]) continue;
        leaders[leader(result)] = leader(id);
        if (MovesData(layer)) dequantized[result] = true;
      }
    }
    for (const Layer& layer : flat) {
      if (layer.kind != "dequantize" && !IsProduct(layer)) continue;
      bool needs = needs_float32_[layer.outputs[0]];
      for (ValueId id : OperandsOf(layer)) needs = needs || huge_[id] || states_[id].pinned;
      if (needs) wide[leader(layer.outputs[0])] = true;
    }
    for (const Layer& layer : flat) {
      const ValueId result = layer.outputs[0];
      if (layer.kind == "dequantize" && wide[leader(result)]) needs_float32_[result] = true;
    }
  }

  // The layers of the graph or of a block, whose outputs keep their types.
  std::vector<Layer> Converted(const std::vector<Layer>& layers,
                               const std::vector<ValueId>& outputs) {
    std::vector<Layer> outer = std::exchange(layers_, {});
    for (const Layer& layer : layers) layer.blocks.empty() ? Convert(layer) : ConvertBlocks(layer);
    for (ValueId id : outputs) AsFloat32(id);
    return std::exchange(layers_, std::move(outer));
  }

  // Every value crosses a block's edge in the dtype that it was declared with.
  void ConvertBlocks(Layer layer) {
    for (ValueId id : layer.inputs) AsFloat32(id);
    const std::vector<Edge> edges = EdgesOf(layer);
    auto pin = [&] {
      for (const Edge& edge : edges) states_[edge.to].pinned |= states_[edge.from].pinned;
    };
    pin();
    for (Block& block : layer.blocks) block.layers = Converted(block.layers, block.outputs);
    pin();
    layers_.push_back(std::move(layer));
  }

  // Cheap layers, which run in whichever precision their inputs have.
  bool FollowsInputs(const Layer& layer) const {
    if (MovesData(layer) || HasTrait(layer, kFollowsInputs)) return true;
    // TensorRT fuses a group norm with its activation only in 16 bits. Its statistics stay fp32.
    if (layer.kind == "normalization") return AttrOf(layer, "groups").Int() > 1;
    if (layer.kind == "activation") {
      return AttrOf(layer, "type").String() != "softplus" &&
             FitsHalf(AttrOf(layer, "alpha").Number()) && FitsHalf(AttrOf(layer, "beta").Number());
    }
    if (layer.kind != "unary" && layer.kind != "elementwise") return false;
    const std::string operation = AttrOf(layer, "operation").String();
    if (layer.kind == "elementwise" && operation == "prod") {
      // A square, or a product to be summed, is how a variance or a norm overflows.
      if (layer.inputs[0] == layer.inputs[1]) return false;
      return !states_[layer.outputs[0]].summed;
    }
    return IsAnyOf(operation, {"sum", "sub", "min", "max", "neg", "abs", "erf"});
  }

  // PyTorch exports attention with a guard that turns the softmax's NaNs to 0. TensorRT-RTX fuses
  // that at any length only if the softmax is fp16, and fails to build it if the guard is fp32.
  bool IsGuardedAttention(const Layer& layer) const {
    if (layer.kind != "softmax" || layer.precise) return false;
    const Dims& shape = source_.values[layer.inputs[0]].shape;
    const bool sum_fits = !shape.empty() && shape.back() <= kLargestHalf &&
                          AttrOf(layer, "axis").Number() == static_cast<double>(shape.size() - 1);
    return sum_fits && states_[layer.inputs[0]].scores && states_[layer.outputs[0]].guarded;
  }

  bool KeepsScores(const Layer& layer, bool huge) const {
    return MovesData(layer) || Computes(layer, "elementwise", {"sum", "sub"}) ||
           (!huge && Computes(layer, "elementwise", {"prod", "div"}));
  }

  bool RunsInHalf(const Layer& layer, const std::vector<ValueId>& operands) const {
    if (layer.precise || operands.empty()) return false;
    bool any_half = false, any_full = false;
    for (ValueId id : operands) {
      if (huge_[id] || states_[id].pinned) return false;
      if (!source_.values[id].IsConstant()) (states_[id].born_half ? any_half : any_full) = true;
    }
    if (IsProduct(layer) || layer.kind == "quantize" || layer.kind == "dequantize") return true;
    const Value& first = source_.values[operands[0]];
    if (layer.kind == "gather" && first.IsConstant()) {
      return first.shape.size() > 1 && CountElements(first.shape) >= kEmbeddingElements;
    }
    // Where the precisions differ the wider wins, since it may hold a sum or an exponential.
    return any_half && !any_full && FollowsInputs(layer);
  }

  void Convert(Layer layer) {
    layer.precise = needs_float32_[layer.outputs[0]];
    std::vector<ValueId> operands;
    for (ValueId id : OperandsOf(layer)) {
      if (IsFloat32(id)) operands.push_back(id);
    }
    auto any = [&](bool State::* flag) {
      return std::any_of(operands.begin(), operands.end(),
                         [&](ValueId id) { return states_[id].*flag; });
    };
    const bool attention = IsGuardedAttention(layer);
    const bool half = attention || RunsInHalf(layer, operands);
    const bool takes_either =
        layer.kind == "cast" || layer.kind == "shape" || Computes(layer, "unary", {"isnan"});
    // A block that ends in a norm adds that to the next block's result. If the addition reads the
    // fp16 copy that the block reads, the norm need not write its result twice.
    const bool is_residual = half_ == DType::kFloat16 && !layer.precise && any(&State::born_half) &&
                             Computes(layer, "elementwise", {"sum"});
    auto convert = [&](ValueId id) {
      if (!IsFloat32(id)) return id;
      if (is_residual && !half && states_[id].normed && states_[id].half != kSkipped) {
        return Add("cast", {states_[id].half}, DType::kFloat32, {});
      }
      if (attention && !states_[id].born_half) return Saturated(id);
      return half || (takes_either && states_[id].born_half) ? AsHalf(id) : AsFloat32(id);
    };
    const bool masked = layer.kind == "attention" && layer.inputs.size() > 3;
    const ValueId mask = masked && half ? layer.inputs[3] : kSkipped;
    const bool shifts = IsFloat32(mask) && !states_[mask].born_half;
    if (shifts) layer.inputs.pop_back();
    for (ValueId& id : layer.inputs) id = convert(id);
    if (shifts) {
      const auto [shifted, counts] = ShiftedMask(mask);
      const ValueId query = layer.inputs[0];
      layer.inputs[0] = Add("elementwise", {query, counts}, half_, {{"operation", "prod"}});
      layer.inputs.push_back(shifted);
    }
    for (auto& weight : layer.weights) weight.second = convert(weight.second);

    for (ValueId& id : layer.outputs) {
      if (!IsFloat32(id)) continue;
      State& state = states_[id];
      state.pinned =
          (layer.kind == "dequantize" && !half) || (MovesData(layer) && any(&State::pinned));
      // For the same reason as in IsGuardedAttention, an fp32 guard keeps its product in fp32.
      state.pinned |= layer.kind == "softmax" && state.guarded && !half;
      state.born_half = half;
      state.normed = layer.kind == "normalization" && !half;
      state.scores = (half && IsProduct(layer)) ||
                     (any(&State::scores) && !layer.precise && KeepsScores(layer, huge_[id]));
      if (half) id = DefineHalf(id);
    }
    layers_.push_back(std::move(layer));
  }

  ValueId DefineHalf(ValueId id) {
    Value value = source_.values[id];
    if (value.IsConstant() && converts_weights_) value.data = ToHalf(value, half_);
    value.name = names_.Take(value.name + (half_ == DType::kFloat16 ? "_fp16" : "_bf16"));
    value.dtype = half_;
    result_.values.push_back(std::move(value));
    return states_[id].half = result_.values.size() - 1;
  }

  ValueId AsHalf(ValueId id) {
    if (states_[id].half == kSkipped) {
      const ValueId half = DefineHalf(id);
      if (!source_.values[id].IsConstant()) AddCast(id, half);
    }
    return states_[id].half;
  }

  ValueId AsFloat32(ValueId id) {
    State& state = states_[id];
    if (state.born_half && !std::exchange(state.widened, true)) AddCast(state.half, id);
    return id;
  }

  // In fp16, with finite values still finite: a row that a mask of -3e38 covers gives no NaN.
  ValueId Saturated(ValueId id) {
    const ValueId infinite = Add("unary", {id}, DType::kBool, {{"operation", "isinf"}});
    const float largest = half_ == DType::kFloat16 ? kLargestHalf : kLargestBfloat;
    const json::Object limits{{"type", "clip"}, {"alpha", -largest}, {"beta", largest}};
    const ValueId clipped = Add("activation", {id}, DType::kFloat32, limits);
    const ValueId both = Add("select", {infinite, id, clipped}, DType::kFloat32, {});
    return Add("cast", {both}, half_, {});
  }

  // An attention's mask less each row's peak, which leaves the softmax as it was and fits 16 bits.
  // Then a factor for the queries, which is 0 where a peak such as -3e38 would drown the scores.
  std::pair<ValueId, ValueId> ShiftedMask(ValueId mask) {
    const bool is_shared = shifted_masks_.count(mask) && !source_.values[mask].IsConstant();
    if (is_shared) return shifted_masks_[mask];
    const ValueId peak = Add("reduce", {mask}, DType::kFloat32,
                             {{"operation", "max"}, {"axes", json::Array{3}}, {"keep_dims", true}});
    result_.values[peak].shape.back() = 1;
    const ValueId rest = Add("elementwise", {mask, peak}, DType::kFloat32, {{"operation", "sub"}});
    // This overflows from -2^26 on, where fp32 counts in steps of 8.
    const json::Object shrinking{{"type", "leaky_relu"}, {"alpha", 0x1p-10}, {"beta", 0}};
    ValueId counts = Add("activation", {peak}, DType::kFloat32, shrinking);
    counts = Add("cast", {counts}, DType::kFloat16, {});
    for (const char* operation : {"isinf", "not"}) {
      counts = Add("unary", {counts}, DType::kBool, {{"operation", operation}});
    }
    return shifted_masks_[mask] = {Add("cast", {rest}, half_, {}),
                                   Add("cast", {counts}, half_, {})};
  }

  // A layer whose output has the shape of its first input.
  ValueId Add(const std::string& kind, std::vector<ValueId> inputs, DType dtype,
              json::Object attrs) {
    Value value;
    value.name = names_.Take(result_.values[inputs[0]].name + "_" + kind);
    value.dtype = dtype;
    value.shape = result_.values[inputs[0]].shape;
    const ValueId id = result_.values.size();
    layers_.push_back({kind, value.name, std::move(inputs), {}, std::move(attrs), {id}});
    result_.values.push_back(std::move(value));
    return id;
  }

  void AddCast(ValueId from, ValueId to) {
    Layer cast;
    cast.kind = "cast";
    cast.name = names_.Take("cast_" + result_.values[to].name);
    cast.inputs = {from};
    cast.outputs = {to};
    layers_.push_back(std::move(cast));
  }

  const Graph& source_;
  const DType half_;
  const bool converts_weights_;
  Graph result_;
  FreshNames names_;
  std::vector<State> states_;
  std::vector<bool> huge_;  // may be past fp16's range, as a mask of -3e38 is
  std::vector<bool> needs_float32_;
  std::map<ValueId, std::pair<ValueId, ValueId>> shifted_masks_;
  std::vector<Layer> layers_;  // of the block that is being converted
};

}  // namespace

Graph ToMixedPrecision(const Graph& graph, const Options& options) {
  return MixedPrecision(graph, options, true).Run();
}

std::vector<std::string> LayersInHalf(const Graph& graph) {
  const Graph mixed = MixedPrecision(graph, graph.signature.options, false).Run();
  std::vector<Layer> flat;
  Flatten(mixed.layers, false, &flat);
  std::vector<std::string> names;
  for (const Layer& layer : flat) {
    const DType dtype = mixed.values[layer.outputs[0]].dtype;
    if (dtype == DType::kFloat16 || dtype == DType::kBfloat16) names.push_back(layer.name);
  }
  return names;
}

}  // namespace tvm_tensorrt
