// Checks layers against ir/layer_schema.py. Drivers index operands and attributes on the
// strength of these checks; what a layer's values mean is left to TensorRT.
#include <algorithm>
#include <map>

#include "errors.h"
#include "graph/graph.h"

namespace tvm_tensorrt {
namespace {

enum class AttrType {
  kBool,
  kInt,
  kNumber,
  kText,
  kEnum,
  kAxis,
  kAxisBit,
  kAxes,
  kPermutation,
  kInts,
  kNumbers
};

struct Attr {
  const char* name;
  AttrType type;
  bool optional;
  size_t input_slot;  // where not 0, the input that may stand in for the attribute
};

struct Kind {
  size_t min_inputs, max_inputs, outputs, blocks;
  int traits;
  std::vector<Attr> attrs;
};

const std::map<std::string, Kind>& Kinds() {
  static const std::map<std::string, Kind> kinds = {
#include "generated/layer_kinds.inc"
  };
  return kinds;
}

void CheckAttrValue(const Field& field, AttrType type) {
  switch (type) {
    case AttrType::kBool:
      field.Bool();
      break;
    case AttrType::kInt:
      // TensorRT takes some of these as 32-bit numbers.
      if (field.Int() < 0 || field.Int() > INT32_MAX) {
        Refuse("'", field.key(), "' is out of range: ", field.Int());
      }
      break;
    case AttrType::kNumber:
      field.Number();
      break;
    case AttrType::kText:
    case AttrType::kEnum:
      field.Name();
      break;
    case AttrType::kAxis:
    case AttrType::kAxisBit:
      if (field.Int() < 0 || field.Int() >= static_cast<int64_t>(kMaxRank)) {
        Refuse("'", field.key(), "' has ", field.Int(), ", which is not an axis");
      }
      break;
    case AttrType::kInts:
      field.Ints(kMaxRank);
      break;
    case AttrType::kAxes:
    case AttrType::kPermutation:
      for (const Field& item : field.Items(kMaxRank)) CheckAttrValue(item, AttrType::kAxis);
      break;
    case AttrType::kNumbers:
      for (const Field& item : field.Items(kMaxRank)) item.Number();
      break;
  }
}

bool HasInput(const Layer& layer, size_t slot) {
  return slot < layer.inputs.size() && layer.inputs[slot] != kSkipped;
}

void CheckAttrs(const Layer& layer, const Kind& kind) {
  const Field attrs(layer.attrs, "attrs");
  for (const Field& given : attrs.Members()) {
    // An attribute that the drivers passed over would give a wrong result in silence.
    if (std::none_of(kind.attrs.begin(), kind.attrs.end(),
                     [&](const Attr& attr) { return given.key() == attr.name; })) {
      Refuse(layer.kind, " has no attribute '", given.key(), "'");
    }
  }
  for (const Attr& attr : kind.attrs) {
    const bool is_input = attr.input_slot != 0 && HasInput(layer, attr.input_slot);
    if (auto given = attrs.Find(attr.name)) {
      if (is_input) Refuse("'", attr.name, "' is both an attribute and an input");
      CheckAttrValue(*given, attr.type);
    } else if (!attr.optional && !is_input) {
      Refuse("attribute '", attr.name, "' is missing");
    }
  }
  if (layer.kind == "resize" && !HasInput(layer, 1) &&
      attrs.Find("shape").has_value() == attrs.Find("scales").has_value()) {
    Refuse("resize takes one of 'shape', 'scales' and a second input");
  }
}

// Convolutions and pooling: each list has one entry for each of 2 or 3 spatial dimensions.
void CheckWindow(const Layer& layer, const Graph& graph) {
  const size_t rank = graph.values[layer.inputs[0]].shape.size();
  const Field attrs(layer.attrs, "attrs");
  const size_t spatial = attrs["stride"].Ints(kMaxRank).size();
  if (spatial < 2 || spatial > 3 || rank <= spatial) {
    Refuse(layer.kind, " is 2-D or 3-D, but has ", spatial, " strides and an input of rank ", rank);
  }
  for (const char* name : {"window", "stride", "dilation", "pre_padding", "post_padding"}) {
    auto field = attrs.Find(name);
    if (field && field->Ints(kMaxRank).size() != spatial) {
      Refuse("'", name, "' must have ", spatial, " entries");
    }
  }
}

void CheckKernel(const Layer& layer, const Graph& graph) {
  const Value* kernel = HasInput(layer, 1) ? &graph.values[layer.inputs[1]] : nullptr;
  const Value* bias = nullptr;
  for (const auto& [role, id] : layer.weights) {
    const Value& value = graph.values[id];
    if (!value.IsConstant()) Refuse("weight '", value.name, "' is not a constant");
    if (role == "bias") {
      bias = &value;
    } else if (role != "kernel") {
      Refuse(layer.kind, " has no weight '", role, "'");
    } else if (std::exchange(kernel, &value) != nullptr) {
      Refuse("the kernel is both a weight and an input");
    }
  }
  if (kernel == nullptr) Refuse("the kernel is missing");

  const Field attrs(layer.attrs, "attrs");
  const size_t rank = attrs["stride"].Ints(kMaxRank).size() + 2;
  if (kernel->shape.size() != rank) {
    Refuse("the kernel's shape ", ShapeText(kernel->shape), " must have rank ", rank);
  }
  const int64_t groups = attrs["groups"].Int();
  if (groups < 1) Refuse("'groups' must be positive");
  if (bias == nullptr) return;
  const int64_t count = CountElements(bias->shape);
  const bool matches = layer.kind == "convolution"
                           ? count == kernel->shape[0]
                           : count % groups == 0 && count / groups == kernel->shape[1];
  if (!matches) Refuse("the bias ", ShapeText(bias->shape), " needs one value per output channel");
}

// The fallbacks for an older TensorRT compute with these sizes.
void CheckHeads(const Layer& layer, const Graph& graph) {
  const bool attends = layer.kind == "attention";
  auto shape = [&](size_t slot) -> const Dims& { return graph.values[layer.inputs[slot]].shape; };
  for (size_t slot = 0; slot < (attends ? 3 : 2); ++slot) {
    if (shape(slot).size() != 4) Refuse("input ", slot, " must have rank 4");
    if (attends && (shape(slot)[1] < 1 || shape(0)[1] % shape(slot)[1] != 0)) {
      Refuse("the heads of input ", slot, " must be known, and divide the query's");
    }
  }
}

}  // namespace

bool HasTrait(const Layer& layer, Trait trait) { return Kinds().at(layer.kind).traits & trait; }

void CheckLayer(const Layer& layer, const Graph& graph) {
  auto found = Kinds().find(layer.kind);
  if (found == Kinds().end()) Refuse("unknown kind '", layer.kind, "'");
  const Kind& kind = found->second;

  if (layer.inputs.size() > kind.max_inputs) {
    Refuse(layer.kind, " takes at most ", kind.max_inputs, " inputs, not ", layer.inputs.size());
  }
  const bool any_number = kind.max_inputs == kMaxArguments;
  const size_t needed = std::max(kind.min_inputs, any_number ? layer.inputs.size() : 0);
  for (size_t slot = 0; slot < needed; ++slot) {
    if (!HasInput(layer, slot)) Refuse("input ", slot, " is missing");
  }
  if (layer.blocks.size() != kind.blocks) {
    Refuse(layer.kind, " has ", kind.blocks, " blocks, not ", layer.blocks.size());
  }
  if (kind.blocks == 0 && layer.outputs.size() != kind.outputs) {
    Refuse(layer.kind, " has ", kind.outputs, " outputs, not ", layer.outputs.size());
  }
  CheckAttrs(layer, kind);
  if (kind.blocks != 0) CheckBlocks(layer, graph);
  if (layer.kind == "attention" || layer.kind == "kv_cache_update") CheckHeads(layer, graph);

  const bool convolves = layer.kind == "convolution" || layer.kind == "deconvolution";
  if (convolves || layer.kind == "pooling") CheckWindow(layer, graph);
  if (convolves) {
    CheckKernel(layer, graph);
  } else if (!layer.weights.empty()) {
    Refuse(layer.kind, " takes no weights");
  }
}

}  // namespace tvm_tensorrt
