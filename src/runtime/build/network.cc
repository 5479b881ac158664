#include "build/network.h"

#include <map>

#include "build/precision.h"
#include "errors.h"

namespace tvm_tensorrt {
namespace {

class Resolver {
 public:
  explicit Resolver(const Graph& graph)
      : graph_(graph), names_(graph), listed_(graph.values.size()) {}

  Network Run(const Options& options) {
    Add(graph_.layers, &layers_);
    return {{{"format", "tvm-tensorrt"},
             {"version", kGraphVersion},
             {"name", graph_.signature.name},
             {"options", ToJson(options, Scope::kDriver, /*all=*/false)},
             {"constants", constants_},
             {"layers", layers_},
             {"outputs", Names(graph_.outputs)}},
            data_};
  }

 private:
  json::Array Names(const std::vector<ValueId>& ids) const {
    json::Array names;
    for (ValueId id : ids) names.push_back(graph_.values[id].name);
    return names;
  }

  json::Array Types(const std::vector<ValueId>& ids) const {
    json::Array types;
    for (ValueId id : ids) types.push_back(ToJson(graph_.values[id]));
    return types;
  }

  void Add(const std::vector<Layer>& layers, json::Array* entries) {
    for (const Layer& layer : layers) {
      entries->push_back(Within("layer", layer.name, [&] { return Resolved(layer); }));
    }
  }

  json::Object Resolved(const Layer& layer) {
    json::Array inputs, blocks;
    json::Object weights;
    for (ValueId id : layer.inputs) {
      inputs.push_back(id == kSkipped ? json::Value() : json::Value(Operand(layer, id)));
    }
    for (const auto& [role, id] : layer.weights) weights.Set(role, Weight(id));
    for (const Block& block : layer.blocks) {
      json::Array layers;
      Add(block.layers, &layers);
      blocks.push_back(json::Object{
          {"inputs", Types(block.inputs)}, {"layers", layers}, {"outputs", Names(block.outputs)}});
    }
    json::Object entry =
        Entry(layer.kind, layer.name, inputs, weights, layer.attrs, Types(layer.outputs));
    if (!blocks.empty()) entry.Set("blocks", blocks);
    return entry;
  }

  static json::Object Entry(const std::string& kind, const std::string& name,
                            const json::Array& inputs, const json::Object& weights,
                            const json::Object& attrs, const json::Array& outputs) {
    return {{"kind", kind},       {"name", name},   {"inputs", inputs},
            {"weights", weights}, {"attrs", attrs}, {"outputs", outputs}};
  }

  // A weight keeps its whole shape: a leading 1 is a channel count, never a batch.
  const std::string& Weight(ValueId id) {
    const Value& value = graph_.values[id];
    if (!listed_[id]) {
      listed_[id] = true;
      constants_.push_back(ToJson(value));
      data_.push_back(value.data);
    }
    return value.name;
  }

  // A constant used as a tensor gets a layer of its own for each rank at which it is used.
  // These stand outside every block.
  const std::string& Operand(const Layer& layer, ValueId id) {
    const Value& value = graph_.values[id];
    if (!value.IsConstant()) return value.name;
    const size_t rank =
        (HasTrait(layer, kBroadcasts) ? graph_.values[layer.outputs[0]] : value).shape.size();
    if (value.shape.size() > rank) {
      Refuse("constant '", value.name, "' of shape ", ShapeText(value.shape),
             " has a higher rank than the layer's output");
    }
    auto [entry, is_new] = tensors_.try_emplace({id, rank});
    if (is_new) {
      TensorType type = value;
      type.name = entry->second = names_.Take(value.name + "_rank" + std::to_string(rank));
      type.shape.insert(type.shape.begin(), rank - type.shape.size(), 1);
      layers_.push_back(
          Entry("constant", type.name, {}, {{"values", Weight(id)}}, {}, {ToJson(type)}));
    }
    return entry->second;
  }

  const Graph& graph_;
  FreshNames names_;
  std::vector<bool> listed_;
  std::map<std::pair<ValueId, size_t>, std::string> tensors_;
  json::Array layers_, constants_;
  ffi::Array<ffi::Tensor> data_;
};

}  // namespace

Network Resolve(const Graph& graph, const Options& options) {
  if (!options.fp16 && !options.bf16) return Resolver(graph).Run(options);
  const Graph mixed = ToMixedPrecision(graph, options);
  return Resolver(mixed).Run(options);
}

Network WithRange(Network network, const Signature& signature, const Range& range) {
  json::Array inputs;
  size_t offset = 0;
  for (Input input : signature.inputs) {
    auto part = [&](const Dims& all) {
      return Dims(all.begin() + offset, all.begin() + offset + input.shape.size());
    };
    if (!input.IsStatic() && input.profiles.empty()) {
      input.profiles = {{{part(range.min), part(range.opt), part(range.max)}, part(range.max)}};
    }
    for (Profile& profile : input.profiles) profile.max = profile.build_max;
    offset += input.shape.size();
    inputs.push_back(ToJson(input));
  }
  for (const std::string& key : signature.hidden.Inputs()) inputs.push_back(ToJson(KeyType(key)));
  network.document.Set("inputs", inputs);
  return network;
}

}  // namespace tvm_tensorrt
