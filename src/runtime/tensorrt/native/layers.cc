// The calls that ir/layer_schema.py describes, and a function for each kind that has no `add`
// there. The bindings driver's layers.py makes the same calls in the same order, so that plans are
// equal.
#include "tensorrt/native/layers.h"

#include <algorithm>
#include <cmath>
#include <numeric>

// One source serves every version, so it keeps to calls that the newest ones deprecate.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace tvm_tensorrt::native {
namespace {

template <typename Enum>
struct Named {
  const char* name;
  Enum value;
};

// For each enumeration E, a table kEs of the graph's names for its values.
#include "generated/tensorrt_enums.inc"

template <typename Enum, size_t N>
Enum Lookup(const Named<Enum> (&table)[N], const Field& field) {
  const std::string name = field.String();
  for (const auto& entry : table) {
    if (name == entry.name) return entry.value;
  }
  Fail(field.key(), " '", name, "' is unknown");
}

bool HasInput(const Request& r, size_t slot) { return slot < r.inputs.size() && r.inputs[slot]; }
trt::ITensor& In(const Request& r, size_t slot) { return *r.inputs.at(slot); }
trt::DataType Type(const Request& r) { return ToDataType(r.output["dtype"]); }
size_t Rank(const Request& r) { return r.output["shape"].Ints(kAny).size(); }

// An attribute of each of the schema's types, as TensorRT takes it.
bool AsBool(const Field& field) { return field.Bool(); }
float AsNumber(const Field& field) { return static_cast<float>(field.Number()); }
trt::Dims AsInts(const Field& field) { return ToDims(field.Ints(kAny)); }
int32_t AsInt(const Field& field) {
  return static_cast<int32_t>(field.Int());
}  // the reader checks
int32_t AsAxis(const Field& field) { return AsInt(field); }
uint32_t AsAxisBit(const Field& field) { return 1U << field.Int(); }

uint32_t AsAxes(const Field& field) {
  uint32_t mask = 0;
  for (const Field& axis : field.Items(kAny)) mask |= AsAxisBit(axis);
  return mask;
}

trt::Permutation AsPermutation(const Field& field) {
  const trt::Dims axes = AsInts(field);
  trt::Permutation permutation;
  std::iota(std::begin(permutation.order), std::end(permutation.order), 0);
  std::copy_n(axes.d, axes.nbDims, permutation.order);
  return permutation;
}

// Sets the optional inputs from slot `first` on.
trt::ILayer* Connect(const Request& r, trt::ILayer* layer, size_t first) {
  for (size_t slot = first; slot < r.inputs.size(); ++slot) {
    if (HasInput(r, slot)) layer->setInput(static_cast<int32_t>(slot), In(r, slot));
  }
  return layer;
}

auto* AddActivation(const Request& r) {
  const trt::ActivationType type = Lookup(kActivationTypes, r.attrs["type"]);
  auto* layer = Added(r.network.addActivation(In(r, 0), type));
  auto parameter = [&](const char* key) {
    const float value = AsNumber(r.attrs[key]);
    if (type != trt::ActivationType::kCLIP || !std::isfinite(value)) return value;
    // TensorRT writes a warning straight to standard output for a bound out of range.
    if (Type(r) == trt::DataType::kHALF) return std::clamp(value, -65504.F, 65504.F);
    if (Type(r) == trt::DataType::kBF16) return std::clamp(value, -0x1.fep127F, 0x1.fep127F);
    return value;
  };
  layer->setAlpha(parameter("alpha"));
  layer->setBeta(parameter("beta"));
  return layer;
}

#if defined(TRT_MAJOR_RTX) || NV_TENSORRT_MAJOR * 100 + NV_TENSORRT_MINOR >= 1016
// An IAttention is no layer. It adds two, of which the second has the result.
trt::ILayer* AddAttention(const Request& r) {
  auto* attention = Added(r.network.addAttention(In(r, 0), In(r, 1), In(r, 2),
                                                 trt::AttentionNormalizationOp::kSOFTMAX,
                                                 AsBool(r.attrs["causal"])));
#if defined(TRT_MAJOR_RTX) || NV_TENSORRT_MAJOR * 100 + NV_TENSORRT_MINOR >= 1101
  if (AsBool(r.attrs["lower_right"])) attention->setCausalKind(trt::CausalMaskKind::kLOWER_RIGHT);
#endif
  attention->setDecomposable(true);  // or it would fail where it has no fused kernel
  if (HasInput(r, 3)) attention->setMask(In(r, 3));
  return r.network.getLayer(r.network.getNbLayers() - 1);
}
#endif

auto* AddConstant(const Request& r) {
  return r.network.addConstant(AsInts(r.output["shape"]), r.weights.at("values").weights);
}

template <bool kForward>
auto* AnyConvolution(const Request& r) {
  const trt::Weights none{Type(r), nullptr, 0};
  const Constant kernel =
      HasInput(r, 1) ? Constant{none, FromDims(In(r, 1).getDimensions())} : r.weights.at("kernel");
  const trt::Weights bias = r.weights.count("bias") ? r.weights.at("bias").weights : none;
  const int64_t groups = AsInt(r.attrs["groups"]);
  const int64_t channels = kForward ? kernel.shape.at(0) : kernel.shape.at(1) * groups;
  if (kernel.shape.size() < 2) Fail("the kernel has no channel axes");
  const trt::Dims window = ToDims(Dims(kernel.shape.begin() + 2, kernel.shape.end()));
  if constexpr (kForward) {
    return r.network.addConvolutionNd(In(r, 0), channels, window, kernel.weights, bias);
  } else {
    return r.network.addDeconvolutionNd(In(r, 0), channels, window, kernel.weights, bias);
  }
}

auto* AddConvolution(const Request& r) { return AnyConvolution<true>(r); }
auto* AddDeconvolution(const Request& r) { return AnyConvolution<false>(r); }

auto* AddFill(const Request& r) {
  const trt::FillOperation operation = Lookup(kFillOperations, r.attrs["operation"]);
  return Connect(r, Added(r.network.addFill(ToDims(Dims(Rank(r), 1)), operation, Type(r))), 0);
}

auto* AddGather(const Request& r) {
  const trt::GatherMode mode = Lookup(kGatherModes, r.attrs["mode"]);
  auto* layer = Added(r.network.addGatherV2(In(r, 0), In(r, 1), mode));
  if (mode != trt::GatherMode::kND) layer->setGatherAxis(AsInt(r.attrs["axis"]));
  return layer;
}

trt::ILayer* Normalize(const Request& r, trt::INormalizationLayer* layer) {
  Added(layer)->setEpsilon(AsNumber(r.attrs["epsilon"]));
  layer->setNbGroups(AsInt(r.attrs["groups"]));
  return layer;
}

// Preferred wherever the headers have addNormalizationV2.
template <typename Network>
auto Normalization(const Request& r, Network& network, uint32_t axes, int)
    -> decltype(Normalize(r, network.addNormalizationV2(In(r, 0), In(r, 1), In(r, 2), axes))) {
  return Normalize(r, network.addNormalizationV2(In(r, 0), In(r, 1), In(r, 2), axes));
}

// Before TensorRT 10.15 the layer takes one scale for each group, so scale and shift after it.
template <typename Network>
trt::ILayer* Normalization(const Request& r, Network& network, uint32_t axes, ...) {
  const int64_t groups = AsInt(r.attrs["groups"]);
  if (groups == 1) {
    return Normalize(r, network.addNormalization(In(r, 0), In(r, 1), In(r, 2), axes));
  }
  Dims shape(Rank(r), 1);
  shape.at(1) = groups;
  auto neutral = [&](float value) {
    const float* values = r.keep_alive.emplace_back(groups, value).data();
    auto* constant = network.addConstant(ToDims(shape), {trt::DataType::kFLOAT, values, groups});
    return Added(network.addCast(*Added(constant)->getOutput(0), Type(r)))->getOutput(0);
  };
  trt::ITensor *ones = neutral(1), *zeros = neutral(0);
  trt::ILayer* layer = Normalize(r, network.addNormalization(In(r, 0), *ones, *zeros, axes));
  using Operation = trt::ElementWiseOperation;
  layer = Added(network.addElementWise(*layer->getOutput(0), In(r, 1), Operation::kPROD));
  return network.addElementWise(*layer->getOutput(0), In(r, 2), Operation::kSUM);
}

auto* AddNormalization(const Request& r) {
  return Normalization(r, r.network, AsAxes(r.attrs["axes"]), 0);
}

auto* AddResize(const Request& r) {
  auto* layer = Added(r.network.addResize(In(r, 0)));
  if (const auto field = r.attrs.Find("scales")) {
    std::vector<float> scales;
    for (const Field& scale : field->Items(kAny)) scales.push_back(AsNumber(scale));
    layer->setScales(scales.data(), static_cast<int32_t>(scales.size()));
  }
  return layer;
}

auto* AddScatter(const Request& r) {
  const trt::ScatterMode mode = Lookup(kScatterModes, r.attrs["mode"]);
  auto* layer = Added(r.network.addScatter(In(r, 0), In(r, 1), In(r, 2), mode));
  if (mode != trt::ScatterMode::kND) layer->setAxis(AsInt(r.attrs["axis"]));
  return layer;
}

auto* AddShuffle(const Request& r) {
  auto* layer = Added(r.network.addShuffle(In(r, 0)));
  layer->setZeroIsPlaceholder(false);
  return layer;
}

auto* AddSlice(const Request& r) {
  auto part = [&](size_t slot, const char* key) {
    return HasInput(r, slot) ? ToDims(Dims(Rank(r), 1)) : AsInts(r.attrs[key]);
  };
  return r.network.addSlice(In(r, 0), part(1, "start"), part(2, "size"), part(3, "stride"));
}

}  // namespace

std::vector<Field> ItemsOf(const Field& object, const char* key) {
  const auto list = object.Find(key);
  return list ? list->Items(kAny) : std::vector<Field>();
}

trt::ILayer* AddLayer(const std::string& kind, const Request& r) {
#include "generated/tensorrt_calls.inc"
  Fail("the kind is unknown");
}

trt::DataType ToDataType(const Field& name) { return Lookup(kDataTypes, name); }

std::string DataTypeName(trt::DataType type) {
  for (const auto& entry : kDataTypes) {
    if (entry.value == type) return entry.name;
  }
  return Text("dtype ", static_cast<int>(type));
}

}  // namespace tvm_tensorrt::native
