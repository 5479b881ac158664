// drivers/layers.py makes the same calls in the same order, so that the plans are equal.
#include "tensorrt/native/layers.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tensorrt/native/enums.h"

// One source serves every version, so it keeps to calls that the newest ones deprecate.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace tvm_tensorrt::native {
namespace {

template <typename Layer>
Layer* Added(Layer* layer) {
  if (layer == nullptr) Fail("it gives no reason");
  return layer;
}

bool HasInput(const Request& r, size_t slot) { return slot < r.inputs.size() && r.inputs[slot]; }
trt::ITensor& In(const Request& r, size_t slot) { return *r.inputs.at(slot); }
trt::DataType Type(const Request& r) { return ToDataType(r.output["dtype"]); }
size_t Rank(const Request& r) { return r.output["shape"].Ints(kAny).size(); }
trt::Dims Sizes(const Request& r, const char* key) { return ToDims(r.attrs[key].Ints(kAny)); }
float Float(const Request& r, const char* key) { return static_cast<float>(r.attrs[key].Number()); }

int32_t Int(const Request& r, const char* key) {
  const int64_t value = r.attrs[key].Int();
  if (value != static_cast<int32_t>(value)) Fail(key, " ", value, " is too large");
  return static_cast<int32_t>(value);
}

uint32_t Mask(const Dims& axes) {
  uint32_t mask = 0;
  for (int64_t axis : axes) mask |= 1U << axis;
  return mask;
}

// Sets the optional inputs from slot `first` on.
trt::ILayer* Connect(const Request& r, trt::ILayer* layer, size_t first) {
  for (size_t slot = first; slot < r.inputs.size(); ++slot) {
    if (HasInput(r, slot)) layer->setInput(static_cast<int32_t>(slot), In(r, slot));
  }
  return layer;
}

trt::ILayer* Activation(const Request& r) {
  const trt::ActivationType type = Lookup(kActivations, r.attrs["type"]);
  auto* layer = Added(r.network.addActivation(In(r, 0), type));
  auto parameter = [&](const char* key) {
    const float value = Float(r, key);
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

trt::ILayer* Concatenation(const Request& r) {
  const auto count = static_cast<int32_t>(r.inputs.size());
  auto* layer = Added(r.network.addConcatenation(r.inputs.data(), count));
  layer->setAxis(Int(r, "axis"));
  return layer;
}

template <bool kForward>
trt::ILayer* Convolution(const Request& r) {
  const trt::Weights none{Type(r), nullptr, 0};
  const Constant kernel =
      HasInput(r, 1) ? Constant{none, FromDims(In(r, 1).getDimensions())} : r.weights.at("kernel");
  const trt::Weights bias = r.weights.count("bias") ? r.weights.at("bias").weights : none;
  const int64_t groups = Int(r, "groups");
  const int64_t channels = kForward ? kernel.shape.at(0) : kernel.shape.at(1) * groups;
  if (kernel.shape.size() < 2) Fail("the kernel has no channel axes");
  const trt::Dims window = ToDims(Dims(kernel.shape.begin() + 2, kernel.shape.end()));
  auto* layer = Added([&] {
    if constexpr (kForward) {
      return r.network.addConvolutionNd(In(r, 0), channels, window, kernel.weights, bias);
    } else {
      return r.network.addDeconvolutionNd(In(r, 0), channels, window, kernel.weights, bias);
    }
  }());
  layer->setStrideNd(Sizes(r, "stride"));
  layer->setDilationNd(Sizes(r, "dilation"));
  layer->setPrePadding(Sizes(r, "pre_padding"));
  layer->setPostPadding(Sizes(r, "post_padding"));
  layer->setNbGroups(groups);
  return Connect(r, layer, 1);
}

template <typename Layer>
trt::ILayer* WithScaleAxis(const Request& r, Layer* layer) {
  if (Added(layer) && r.attrs.Find("axis")) layer->setAxis(Int(r, "axis"));
  return layer;
}

trt::ILayer* Fill(const Request& r) {
  const trt::FillOperation operation = Lookup(kFillOperations, r.attrs["operation"]);
  return Connect(r, Added(r.network.addFill(ToDims(Dims(Rank(r), 1)), operation, Type(r))), 0);
}

trt::ILayer* Gather(const Request& r) {
  const trt::GatherMode mode = Lookup(kGatherModes, r.attrs["mode"]);
  auto* layer = Added(r.network.addGatherV2(In(r, 0), In(r, 1), mode));
  if (mode != trt::GatherMode::kND) layer->setGatherAxis(Int(r, "axis"));
  layer->setNbElementWiseDims(Int(r, "elementwise_dims"));
  return layer;
}

trt::ILayer* Normalize(const Request& r, trt::INormalizationLayer* layer) {
  Added(layer)->setEpsilon(Float(r, "epsilon"));
  layer->setNbGroups(Int(r, "groups"));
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
  const int64_t groups = Int(r, "groups");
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

trt::ILayer* Pooling(const Request& r) {
  const trt::PoolingType type = Lookup(kPoolingTypes, r.attrs["type"]);
  auto* layer = Added(r.network.addPoolingNd(In(r, 0), type, Sizes(r, "window")));
  layer->setStrideNd(Sizes(r, "stride"));
  layer->setPrePadding(Sizes(r, "pre_padding"));
  layer->setPostPadding(Sizes(r, "post_padding"));
  layer->setAverageCountExcludesPadding(r.attrs["average_count_excludes_padding"].Bool());
  return layer;
}

trt::ILayer* Resize(const Request& r) {
  auto* layer = Added(r.network.addResize(In(r, 0)));
  if (r.attrs.Find("shape")) layer->setOutputDimensions(Sizes(r, "shape"));
  if (const auto field = r.attrs.Find("scales")) {
    std::vector<float> scales;
    for (const Field& scale : field->Items(kAny)) {
      scales.push_back(static_cast<float>(scale.Number()));
    }
    layer->setScales(scales.data(), static_cast<int32_t>(scales.size()));
  }
  layer->setResizeMode(Lookup(kInterpolations, r.attrs["mode"]));
  layer->setCoordinateTransformation(
      Lookup(kCoordinateTransformations, r.attrs["coordinate_transformation"]));
  layer->setNearestRounding(Lookup(kRoundModes, r.attrs["nearest_rounding"]));
  layer->setSelectorForSinglePixel(Lookup(kSelectors, r.attrs["selector_for_single_pixel"]));
  layer->setCubicCoeff(Float(r, "cubic_coeff"));
  layer->setExcludeOutside(r.attrs["exclude_outside"].Bool());
  return Connect(r, layer, 1);
}

trt::ILayer* Scatter(const Request& r) {
  const trt::ScatterMode mode = Lookup(kScatterModes, r.attrs["mode"]);
  auto* layer = Added(r.network.addScatter(In(r, 0), In(r, 1), In(r, 2), mode));
  if (mode != trt::ScatterMode::kND) layer->setAxis(Int(r, "axis"));
  return layer;
}

trt::Permutation Order(const Request& r, const char* key) {
  const trt::Dims axes = Sizes(r, key);
  trt::Permutation permutation;
  std::iota(std::begin(permutation.order), std::end(permutation.order), 0);
  std::copy_n(axes.d, axes.nbDims, permutation.order);
  return permutation;
}

trt::ILayer* Shuffle(const Request& r) {
  auto* layer = Added(r.network.addShuffle(In(r, 0)));
  layer->setZeroIsPlaceholder(false);
  if (r.attrs.Find("first_transpose")) layer->setFirstTranspose(Order(r, "first_transpose"));
  if (r.attrs.Find("reshape")) layer->setReshapeDimensions(Sizes(r, "reshape"));
  if (r.attrs.Find("second_transpose")) layer->setSecondTranspose(Order(r, "second_transpose"));
  return Connect(r, layer, 1);
}

trt::ILayer* Slice(const Request& r) {
  auto part = [&](size_t slot, const char* key) {
    return HasInput(r, slot) ? ToDims(Dims(Rank(r), 1)) : Sizes(r, key);
  };
  auto* layer =
      Added(r.network.addSlice(In(r, 0), part(1, "start"), part(2, "size"), part(3, "stride")));
  layer->setMode(Lookup(kSampleModes, r.attrs["mode"]));
  return Connect(r, layer, 1);
}

trt::ILayer* Softmax(const Request& r) {
  auto* layer = Added(r.network.addSoftMax(In(r, 0)));
  layer->setAxes(Mask({Int(r, "axis")}));
  return layer;
}

trt::ILayer* Dispatch(const std::string& kind, const Request& r) {
  trt::INetworkDefinition& network = r.network;
  auto operation = [&](const auto& table) { return Lookup(table, r.attrs["operation"]); };
  auto axes = [&] { return Mask(r.attrs["axes"].Ints(kAny)); };

  if (kind == "activation") return Activation(r);
  if (kind == "cast") return network.addCast(In(r, 0), Type(r));
  if (kind == "concatenation") return Concatenation(r);
  if (kind == "constant") {
    return network.addConstant(ToDims(r.output["shape"].Ints(kAny)),
                               r.weights.at("values").weights);
  }
  if (kind == "convolution") return Convolution<true>(r);
  if (kind == "cumulative") {
    return network.addCumulative(In(r, 0), In(r, 1), operation(kCumulativeOperations),
                                 r.attrs["exclusive"].Bool(), r.attrs["reverse"].Bool());
  }
  if (kind == "deconvolution") return Convolution<false>(r);
  if (kind == "dequantize") {
    return WithScaleAxis(r, network.addDequantize(In(r, 0), In(r, 1), Type(r)));
  }
  if (kind == "einsum") {
    return network.addEinsum(r.inputs.data(), static_cast<int32_t>(r.inputs.size()),
                             r.attrs["equation"].String().c_str());
  }
  if (kind == "elementwise") {
    return network.addElementWise(In(r, 0), In(r, 1), operation(kElementwiseOperations));
  }
  if (kind == "fill") return Fill(r);
  if (kind == "gather") return Gather(r);
  if (kind == "identity") return network.addIdentity(In(r, 0));
  if (kind == "lrn") {
    return network.addLRN(In(r, 0), Int(r, "window_size"), Float(r, "alpha"), Float(r, "beta"),
                          Float(r, "k"));
  }
  if (kind == "matrix_multiply") {
    return network.addMatrixMultiply(In(r, 0), Lookup(kMatrixOperations, r.attrs["op0"]), In(r, 1),
                                     Lookup(kMatrixOperations, r.attrs["op1"]));
  }
  if (kind == "normalization") return Normalization(r, network, axes(), 0);
  if (kind == "parametric_relu") return network.addParametricReLU(In(r, 0), In(r, 1));
  if (kind == "pooling") return Pooling(r);
  if (kind == "quantize") return WithScaleAxis(r, network.addQuantize(In(r, 0), In(r, 1), Type(r)));
  if (kind == "reduce") {
    return network.addReduce(In(r, 0), operation(kReduceOperations), axes(),
                             r.attrs["keep_dims"].Bool());
  }
  if (kind == "resize") return Resize(r);
  if (kind == "scatter") return Scatter(r);
  if (kind == "select") return network.addSelect(In(r, 0), In(r, 1), In(r, 2));
  if (kind == "shape") return network.addShape(In(r, 0));
  if (kind == "shuffle") return Shuffle(r);
  if (kind == "slice") return Slice(r);
  if (kind == "softmax") return Softmax(r);
  if (kind == "topk") {
    return network.addTopK(In(r, 0), operation(kTopKOperations), Int(r, "k"),
                           Mask({Int(r, "axis")}));
  }
  if (kind == "unary") return network.addUnary(In(r, 0), operation(kUnaryOperations));
  Fail("the kind is unknown");
}

}  // namespace

trt::ILayer* AddLayer(const std::string& kind, const Request& request) {
  return Added(Dispatch(kind, request));
}

trt::DataType ToDataType(const Field& name) { return Lookup(kDataTypes, name); }

std::string DataTypeName(trt::DataType type) {
  for (const auto& entry : kDataTypes) {
    if (entry.value == type) return entry.name;
  }
  return Text("dtype ", static_cast<int>(type));
}

}  // namespace tvm_tensorrt::native
