#include "graph/graph.h"

#include <unordered_map>

#include "errors.h"

namespace tvm_tensorrt {
namespace {

class GraphReader {
 public:
  Graph Read(const Field& document, const ffi::Array<ffi::Tensor>& constants) {
    graph_.signature = ReadSignature(document);
    for (const Input& input : graph_.signature.inputs) Define(input);

    const std::vector<Field> declared = document["constants"].Items(kMaxConstants);
    if (declared.size() != constants.size()) {
      Refuse("the graph declares ", declared.size(), " constants, but ", constants.size(),
             " came with it");
    }
    for (size_t i = 0; i < declared.size(); ++i) ReadConstant(declared[i], constants[i]);

    const ValueId first_result = graph_.values.size();
    for (const Field& layer : document["layers"].Items(kMaxLayers)) ReadLayer(layer);

    std::unordered_set<ValueId> marked;
    for (const Field& output : document["outputs"].Items(kMaxArguments)) {
      const ValueId id = Lookup(output);
      const Value& value = graph_.values[id];
      if (id < first_result) Refuse("output '", value.name, "' is not the output of a layer");
      if (!marked.insert(id).second) Refuse("output '", value.name, "' is listed twice");
      CheckPassable(value);
      graph_.outputs.push_back(id);
      graph_.signature.outputs.push_back(value);
    }
    if (graph_.outputs.empty()) Refuse("the graph has no output");
    return std::move(graph_);
  }

 private:
  ValueId Define(const TensorType& type, ffi::Tensor data = {}) {
    const ValueId id = graph_.values.size();
    if (!ids_.emplace(type.name, id).second) Refuse("tensor '", type.name, "' is defined twice");
    graph_.values.push_back({type, std::move(data)});
    return id;
  }

  ValueId Lookup(const Field& field) const {
    const std::string name = field.Name();
    auto found = ids_.find(name);
    if (found == ids_.end()) Refuse("tensor '", name, "' is used before it is defined");
    return found->second;
  }

  void ReadConstant(const Field& field, const ffi::Tensor& data) {
    const TensorType type = ReadTensorType(field);
    Within("constant", type.name, [&] {
      if (!type.IsStatic()) Refuse("its shape has an unknown dimension");
      if (!data.defined() || data.device().device_type != kDLCPU || data.ndim() != 1 ||
          data.dtype() != DLPackTypeOf(DType::kUint8) || !data.IsContiguous()) {
        Refuse("its data must be a flat uint8 tensor on the host");
      }
      const int64_t bits = DLPackTypeOf(type.dtype).bits, width = (bits + 7) / 8;
      const int64_t size = (CountElements(type.shape) * bits + 7) / 8;
      if (data.numel() != size) {
        Refuse(NameOf(type.dtype), ShapeText(type.shape), " takes ", size, " bytes, but it has ",
               data.numel());
      }
      if (reinterpret_cast<uintptr_t>(BytesOf(data).data()) % width != 0) {
        Refuse("its data is not aligned to ", width, " bytes");
      }
    });
    Define(type, data);
  }

  void ReadLayer(const Field& field) {
    Layer layer;
    layer.name = field["name"].Name();
    Within("layer", layer.name, [&] {
      if (!layer_names_.insert(layer.name).second) Refuse("another layer has this name");
      layer.kind = field["kind"].Name();
      for (const Field& input : field["inputs"].Items(kMaxArguments)) {
        layer.inputs.push_back(input.is_null() ? kSkipped : Lookup(input));
      }
      while (!layer.inputs.empty() && layer.inputs.back() == kSkipped) layer.inputs.pop_back();
      if (auto weights = field.Find("weights")) {
        for (const Field& weight : weights->Members()) {
          if (!weight.is_null()) layer.weights.emplace_back(weight.key(), Lookup(weight));
        }
      }
      if (auto attrs = field.Find("attrs")) {
        for (const Field& attr : attrs->Members()) {
          if (!attr.is_null()) layer.attrs.Set(attr.key(), attr.value());
        }
      }
      if (auto precise = field.Find("precise")) layer.precise = precise->Bool();
      for (const Field& output : field["outputs"].Items(kMaxArguments)) {
        layer.outputs.push_back(Define(ReadTensorType(output)));
      }
      CheckLayer(layer, graph_);
    });
    graph_.layers.push_back(std::move(layer));
  }

  Graph graph_;
  std::unordered_map<std::string, ValueId> ids_;
  std::unordered_set<std::string> layer_names_;
};

}  // namespace

GraphSource ReadGraph(std::string_view text, ffi::Array<ffi::Tensor> constants,
                      const std::string& known_name) {
  std::string name = known_name;
  const Field document = WithinRegion(known_name, [&] {
    Field parsed = Field::Parse(text, "the graph");
    if (auto own = parsed.Find("name")) name = own->Name();
    return parsed;
  });
  Graph graph = WithinRegion(name, [&] {
    if (document["format"].String() != "tvm-tensorrt") Refuse("'format' must be 'tvm-tensorrt'");
    const int64_t version = document["version"].Int();
    if (version > kGraphVersion) {
      Refuse("its graph has format version ", version, ", and this release reads up to version ",
             kGraphVersion, ". Upgrade tvm-tensorrt");
    }
    if (version < 1) Refuse("there is no format version ", version);
    return GraphReader().Read(document, constants);
  });
  return {std::string(text), std::move(constants), std::move(graph)};
}

FreshNames::FreshNames(const Graph& graph) {
  for (const Value& value : graph.values) taken_.insert(value.name);
  for (const Layer& layer : graph.layers) taken_.insert(layer.name);
}

std::string FreshNames::Take(std::string wanted) {
  while (!taken_.insert(wanted).second) wanted += "_" + std::to_string(taken_.size());
  return wanted;
}

ffi::Tensor ViewAsConstant(std::string_view bytes, std::shared_ptr<const void> owner) {
  struct Borrow {
    const char* data;
    std::shared_ptr<const void> owner;
    void AllocData(DLTensor* tensor) { tensor->data = const_cast<char*>(data); }
    void FreeData(DLTensor*) {}
  };
  return ffi::Tensor::FromNDAlloc(Borrow{bytes.data(), std::move(owner)},
                                  ffi::Shape({static_cast<int64_t>(bytes.size())}),
                                  DLPackTypeOf(DType::kUint8), DLDevice{kDLCPU, 0});
}

}  // namespace tvm_tensorrt
