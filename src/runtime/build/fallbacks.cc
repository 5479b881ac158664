#include "build/fallbacks.h"

#include "build/layer_traits.h"
#include "errors.h"
#include "tensorrt/versions.h"

namespace tvm_tensorrt {
namespace {

class Fallbacks {
 public:
  Fallbacks(Graph& graph, const DriverInfo& info) : graph_(graph), info_(info), names_(graph) {}

  std::vector<Layer> Replaced(std::vector<Layer> layers) {
    std::vector<Layer> outer = std::exchange(layers_, {});
    for (Layer& layer : layers) {
      for (Block& block : layer.blocks) block.layers = Replaced(std::move(block.layers));
      source_ = &layer;
      if (layer.kind == "kv_cache_update" && Lacks(info_, "kv_cache_update")) {
        CacheUpdate();
      } else if (layer.kind == "attention" &&
                 Lacks(info_, AttrOf(layer, "lower_right").Bool() ? "lower_right" : "attention")) {
        Attention();
      } else {
        layers_.push_back(std::move(layer));
      }
    }
    return std::exchange(layers_, std::move(outer));
  }

 private:
  void CacheUpdate() {
    const std::vector<ValueId>& in = source_->inputs;
    const ValueId start = Add("shuffle", {in[2]}, DType::kInt32, {-1, 1, 1, 1},
                              {{"reshape", json::Array{-1, 1, 1, 1}}});
    const ValueId places = Binary("sum", Counting(in[1], {0, 0, 1, 0}), start);
    Finish("scatter", {in[0], places, in[1]}, {{"mode", "element"}, {"axis", 2}});
  }

  // In the form that TensorRT fuses into one kernel.
  void Attention() {
    const std::vector<ValueId>& in = source_->inputs;
    const Value query = graph_.values[in[0]];
    const ValueId key = ForEachHead(in[1]), value = ForEachHead(in[2]);
    const Dims shape{query.shape[0], query.shape[1], query.shape[2], ShapeOf(key)[2]};
    ValueId scores = Add("matrix_multiply", {in[0], key}, query.dtype, shape,
                         {{"op0", "none"}, {"op1", "transpose"}});
    if (in.size() > 3 && in[3] != kSkipped) scores = Binary("sum", scores, in[3]);
    if (AttrOf(*source_, "causal").Bool()) scores = Binary("sum", scores, CausalMask(scores));
    scores = Add("softmax", {scores}, query.dtype, shape, {{"axis", 3}});
    Finish("matrix_multiply", {scores, value}, {{"op0", "none"}, {"op1", "none"}});
  }

  ValueId CausalMask(ValueId scores) {
    const ValueId sizes = Sizes(scores, {0, 0, 2, 3}, {0, 0, 1, 1}, {1, 1, 0, 0});
    const Dims shape{1, 1, ShapeOf(scores)[2], ShapeOf(scores)[3]};
    const ValueId ahead = Fill(sizes, shape, {0, 0, -1, 1});
    ValueId reach = Constant<int32_t>(DType::kInt32, {}, {0});
    if (AttrOf(*source_, "lower_right").Bool()) {
      reach = Binary("sub", Sizes(scores, {3}, {1}, {0}), Sizes(scores, {2}, {1}, {0}));
      reach = Add("cast", {reach}, DType::kInt32, {1}, {});
      reach = Add("shuffle", {reach}, DType::kInt32, Dims(4, 1), {{"reshape", ToJson(Dims(4, 1))}});
    }
    const ValueId hidden =
        Add("elementwise", {ahead, reach}, DType::kBool, shape, {{"operation", "greater"}});
    auto number = [&](float x) { return Constant<float>(DType::kFloat32, {}, {x}); };
    const ValueId mask =
        Add("select", {hidden, number(-INFINITY), number(0)}, DType::kFloat32, shape, {});
    return Add("cast", {mask}, graph_.values[scores].dtype, shape, {});
  }

  ValueId ForEachHead(ValueId x) {
    const Value own = graph_.values[x];
    const int64_t heads = ShapeOf(source_->inputs[0])[1], groups = own.shape[1];
    if (heads == groups) return x;
    const int64_t batch = own.shape[0], length = own.shape[2], size = own.shape[3];
    auto sizes = [&](int64_t n) {
      return Sizes(x, {0, 1, 0, 2, 3}, {1, 1, 0, 1, 1}, {0, 0, n, 0, 0});
    };
    ValueId y = Add("shuffle", {x, sizes(1)}, own.dtype, {batch, groups, 1, length, size}, {});
    y = Add("slice", {y, kSkipped, sizes(heads / groups)}, own.dtype,
            {batch, groups, heads / groups, length, size},
            {{"mode", "strict_bounds"},
             {"start", ToJson(Dims(5, 0))},
             {"stride", json::Array{1, 1, 0, 1, 1}}});
    const ValueId whole = Sizes(x, {0, 1, 2, 3}, {1, 0, 1, 1}, {0, heads, 0, 0});
    return Add("shuffle", {y, whole}, own.dtype, {batch, heads, length, size}, {});
  }

  // The sizes of `x` on these axes, each times a factor and plus a term.
  ValueId Sizes(ValueId x, const Dims& axes, const Dims& factors, const Dims& terms) {
    const Dims count{static_cast<int64_t>(axes.size())};
    auto vector = [&](const Dims& items) { return Constant(DType::kInt64, count, items); };
    const ValueId picked =
        Add("gather", {Add("shape", {x}, DType::kInt64, {4}, {}), vector(axes)}, DType::kInt64,
            count, {{"mode", "default"}, {"axis", 0}, {"elementwise_dims", 0}});
    return Binary("sum", Binary("prod", picked, vector(factors)), vector(terms));
  }

  // Integers in the shape of `like`, which grow from 0 by a step along each axis.
  ValueId Counting(ValueId like, const std::vector<int32_t>& steps) {
    return Fill(Add("shape", {like}, DType::kInt64, {4}, {}), ShapeOf(like), steps);
  }

  ValueId Fill(ValueId sizes, const Dims& shape, const std::vector<int32_t>& steps) {
    const ValueId zero = Constant<int32_t>(DType::kInt32, {}, {0});
    return Add("fill", {sizes, zero, Constant(DType::kInt32, {4}, steps)}, DType::kInt32, shape,
               {{"operation", "linspace"}});
  }

  ValueId Binary(const char* operation, ValueId a, ValueId b) {
    return Add("elementwise", {a, b}, graph_.values[a].dtype, ShapeOf(a),
               {{"operation", operation}});
  }

  Dims ShapeOf(ValueId id) const { return graph_.values[id].shape; }

  ValueId Define(DType dtype, const Dims& shape) {
    Value value;
    value.name = names_.Take(Text(source_->name, "_", graph_.values.size()));
    value.dtype = dtype;
    value.shape = shape;
    graph_.values.push_back(std::move(value));
    return graph_.values.size() - 1;
  }

  template <typename T>
  ValueId Constant(DType dtype, const Dims& shape, const std::vector<T>& items) {
    const auto owner = std::make_shared<std::vector<T>>(items);
    const ValueId id = Define(dtype, shape);
    const auto* bytes = reinterpret_cast<const char*>(owner->data());
    graph_.values[id].data = ViewAsConstant({bytes, items.size() * sizeof(T)}, owner);
    return id;
  }

  ValueId Add(const char* kind, std::vector<ValueId> inputs, DType dtype, const Dims& shape,
              json::Object attrs) {
    const ValueId id = Define(dtype, shape);
    layers_.push_back(
        {kind, graph_.values[id].name, std::move(inputs), {}, attrs, {id}, source_->precise});
    return id;
  }

  // The last layer keeps the name and the output of the one that it stands in for.
  void Finish(const char* kind, std::vector<ValueId> inputs, json::Object attrs) {
    layers_.push_back(
        {kind, source_->name, std::move(inputs), {}, attrs, source_->outputs, source_->precise});
  }

  Graph& graph_;
  const DriverInfo& info_;
  FreshNames names_;
  const Layer* source_ = nullptr;
  std::vector<Layer> layers_;  // of the block that is being written
};

}  // namespace

Graph WithFallbacks(Graph graph, const DriverInfo& info) {
  if (!Lacks(info, "lower_right")) return graph;  // the latest of them
  Fallbacks fallbacks(graph, info);
  graph.layers = fallbacks.Replaced(std::move(graph.layers));
  return graph;
}

}  // namespace tvm_tensorrt
