// The layer graph of docs/internals/formats.md, parsed and checked.
#ifndef TVM_TENSORRT_GRAPH_H_
#define TVM_TENSORRT_GRAPH_H_

#include <memory>
#include <string>
#include <string_view>
#include <unordered_set>
#include <utility>
#include <vector>

#include "graph/signature.h"

namespace tvm_tensorrt {

constexpr int64_t kGraphVersion = 4;
constexpr size_t kMaxLayers = 200000;
constexpr int kMaxBlockDepth = 16;
constexpr size_t kMaxConstants = 200000;

// An index into Graph::values.
using ValueId = size_t;
constexpr ValueId kSkipped = static_cast<ValueId>(-1);

struct Value : TensorType {
  ffi::Tensor data;  // a constant's bytes

  bool IsConstant() const { return data.defined(); }
};

struct Layer;

// A side of a conditional or the body of a loop. It reads only its inputs and the constants.
struct Block {
  std::vector<ValueId> inputs;
  std::vector<Layer> layers;
  std::vector<ValueId> outputs;
};

struct Layer {
  std::string kind;
  std::string name;
  std::vector<ValueId> inputs;  // kSkipped for an empty slot
  std::vector<std::pair<std::string, ValueId>> weights;
  json::Object attrs;
  std::vector<ValueId> outputs;
  bool precise = false;
  std::vector<Block> blocks = {};
  bool exact_operands = false;  // every digit of them counts, so their sources stay fp32 too
};

struct Graph {
  Signature signature;
  std::vector<Value> values;  // the caller's inputs first, in order, then the constants
  std::vector<Layer> layers;
  std::vector<ValueId> outputs;  // the caller's, then the hidden ones
};

// A graph with the text and constants it came from, which exports and cache keys use as they are.
struct GraphSource {
  std::string text;
  ffi::Array<ffi::Tensor> constants;
  Graph graph;
};

// Errors name the region: by the document's own name, or by `known_name` until that is read.
GraphSource ReadGraph(std::string_view text, ffi::Array<ffi::Tensor> constants,
                      const std::string& known_name = "?");

// Throws unless the layer has the operands and attributes that its kind takes.
void CheckLayer(const Layer& layer, const Graph& graph);

// A value that crosses the edge of a block.
struct Edge {
  enum Role {
    kIn,       // an operand, to a block's input
    kRowIn,    // the same, one row at a time
    kBack,     // a step's result, to the next step's input
    kOut,      // a block's result or a loop's last state, to the layer's output
    kRowsOut,  // each step's result, to a row of the layer's output
  } role;
  ValueId from, to;
};

// Those of a layer with blocks. Throws unless its operands, blocks and outputs pair up.
std::vector<Edge> EdgesOf(const Layer& layer);

// Throws unless the types agree across each edge.
void CheckBlocks(const Layer& layer, const Graph& graph);

// What ir/layer_schema.py says of a kind, under the same names.
enum Trait { kBroadcasts = 1, kProduct = 2, kMovesData = 4, kFollowsInputs = 8, kSaturates = 16 };

bool HasTrait(const Layer& layer, Trait trait);

// Hands out names that no value or layer of a graph has.
class FreshNames {
 public:
  explicit FreshNames(const Graph& graph);
  std::string Take(std::string wanted);

 private:
  void Note(const std::vector<Layer>& layers);

  std::unordered_set<std::string> taken_;
};

inline std::string_view BytesOf(const ffi::Tensor& constant) {
  if (constant.numel() == 0) return {};
  return {static_cast<const char*>(constant.data_ptr()) + constant.byte_offset(),
          static_cast<size_t>(constant.numel())};
}

// A flat uint8 tensor over `bytes`, which `owner` keeps alive.
ffi::Tensor ViewAsConstant(std::string_view bytes, std::shared_ptr<const void> owner);

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_GRAPH_H_
