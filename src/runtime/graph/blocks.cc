// How values pass into and out of the blocks of a conditional or a loop.
#include <algorithm>

#include "errors.h"
#include "graph/graph.h"

namespace tvm_tensorrt {
namespace {

std::string Describe(const Value& value) {
  return Text("'", value.name, "' (", NameOf(value.dtype), ShapeText(value.shape), ")");
}

void CheckEdge(Edge::Role role, const Value& from, const Value& to) {
  if (DLPackTypeOf(from.dtype).bits <= 8 && from.dtype != DType::kBool) {
    Refuse(Describe(from), " cannot cross the edge of a block. Cast it to a wider dtype");
  }
  const size_t skip_from = role == Edge::kRowIn, skip_to = role == Edge::kRowsOut;
  auto agree = [](int64_t a, int64_t b) { return a == b || a < 0 || b < 0; };
  if (from.dtype != to.dtype || from.shape.size() + skip_to != to.shape.size() + skip_from ||
      !std::equal(from.shape.begin() + skip_from, from.shape.end(), to.shape.begin() + skip_to,
                  agree)) {
    Refuse(skip_from ? "a row of " : "", Describe(from), " does not match ",
           skip_to ? "a row of " : "", Describe(to));
  }
}

}  // namespace

std::vector<Edge> EdgesOf(const Layer& layer) {
  const Field attrs(layer.attrs, "attrs");
  const bool branches = layer.kind == "conditional", scans = layer.kind == "scan";
  const size_t first = branches || scans;  // the condition or the count stays outside
  const size_t operands = layer.inputs.size() - first, results = layer.outputs.size();
  const size_t carried = branches ? 0 : attrs["carried"].Int();
  const size_t scanned = scans ? attrs["scanned"].Int() : 0;
  if (scans && scanned == 0) Refuse("'scanned' must be positive");
  if (carried + scanned > operands) {
    Refuse("it has ", operands, " operands, too few to carry ", carried, " and scan ", scanned);
  }
  if (results == 0) Refuse("it has no output");
  if (results < carried || (layer.kind == "while" && results != carried)) {
    Refuse("it carries ", carried, " values, but has ", results, " outputs");
  }

  std::vector<Edge> edges;
  for (const Block& block : layer.blocks) {
    if (block.inputs.size() != operands || block.outputs.size() != results) {
      Refuse("a block needs ", operands, " inputs and ", results, " outputs, not ",
             block.inputs.size(), " and ", block.outputs.size());
    }
    for (size_t i = 0; i < operands; ++i) {
      const bool row = i >= carried && i < carried + scanned;
      edges.push_back({row ? Edge::kRowIn : Edge::kIn, layer.inputs[first + i], block.inputs[i]});
    }
    for (size_t i = 0; i < results; ++i) {
      if (i < carried) {
        edges.push_back({Edge::kBack, block.outputs[i], block.inputs[i]});
        edges.push_back({Edge::kOut, block.inputs[i], layer.outputs[i]});
      } else {
        edges.push_back({scans ? Edge::kRowsOut : Edge::kOut, block.outputs[i], layer.outputs[i]});
      }
    }
  }
  return edges;
}

void CheckBlocks(const Layer& layer, const Graph& graph) {
  const Value& control = graph.values[layer.inputs[0]];
  const DType wanted = layer.kind == "scan" ? DType::kInt32 : DType::kBool;
  if (control.dtype != wanted || !control.shape.empty()) {
    Refuse("its first input ", Describe(control), " must be a scalar of ", NameOf(wanted));
  }
  for (const Edge& edge : EdgesOf(layer)) {
    CheckEdge(edge.role, graph.values[edge.from], graph.values[edge.to]);
  }
}

}  // namespace tvm_tensorrt
