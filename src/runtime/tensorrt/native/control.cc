// The bindings driver's control.py makes the same calls in the same order, and gives the reasons.
#include "tensorrt/native/control.h"

#include <unordered_set>

namespace tvm_tensorrt::native {
namespace {

trt::ITensor* Output(trt::ILayer* layer) {
  trt::ITensor* tensor = Added(layer)->getOutput(0);
  tensor->getType();  // inferred now, before a recurrence closes a cycle
  return tensor;
}

// The names in a block that depend on its first `count` inputs.
std::unordered_set<std::string> Varying(const Field& block, size_t count) {
  std::unordered_set<std::string> names;
  const std::vector<Field> inputs = ItemsOf(block, "inputs");
  for (size_t i = 0; i < count; ++i) names.insert(inputs.at(i)["name"].String());
  for (const Field& layer : ItemsOf(block, "layers")) {
    const std::vector<Field> operands = ItemsOf(layer, "inputs");
    if (std::any_of(operands.begin(), operands.end(),
                    [&](const Field& x) { return !x.is_null() && names.count(x.String()); })) {
      for (const Field& output : ItemsOf(layer, "outputs")) names.insert(output["name"].String());
    }
  }
  return names;
}

Tensors AddConditional(const Request& r, const Field& entry, const BlockAdder& add_block) {
  trt::IIfConditional* conditional = Added(r.network.addIfConditional());
  conditional->setName(entry["name"].String().c_str());
  Added(conditional->setCondition(*r.inputs.at(0)));
  std::vector<Tensors> sides;
  for (const Field& block : ItemsOf(entry, "blocks")) {
    Tensors inputs;
    for (size_t i = 1; i < r.inputs.size(); ++i) {
      inputs.push_back(Output(conditional->addInput(*r.inputs[i])));
    }
    sides.push_back(add_block(block, inputs));
  }
  Tensors outputs;
  for (size_t i = 0; i < sides.at(0).size(); ++i) {
    outputs.push_back(Output(conditional->addOutput(*sides[0][i], *sides.at(1).at(i))));
  }
  return outputs;
}

trt::ITensor* Row(const Request& r, trt::ILoop& loop, trt::ITensor& rows, bool reverse) {
  if (rows.getType() != trt::DataType::kBOOL) return Output(loop.addIterator(rows, 0, reverse));
  trt::ITensor* wide = Output(r.network.addCast(rows, trt::DataType::kINT32));
  return Output(r.network.addCast(*Row(r, loop, *wide, reverse), trt::DataType::kBOOL));
}

Tensors AddLoop(const Request& r, const Field& entry, const BlockAdder& add_block) {
  trt::ILoop* loop = Added(r.network.addLoop());
  loop->setName(entry["name"].String().c_str());
  const bool scans = entry["kind"].String() == "scan", reverse = scans && r.attrs["reverse"].Bool();
  const size_t carried = r.attrs["carried"].Int();
  const size_t captured = carried + (scans ? r.attrs["scanned"].Int() : 0);
  Tensors inputs(r.inputs.begin() + scans, r.inputs.end());
  std::vector<trt::IRecurrenceLayer*> recurrences;
  for (size_t i = 0; i < carried; ++i) {
    inputs[i] = Output(recurrences.emplace_back(loop->addRecurrence(*inputs.at(i))));
  }
  for (size_t i = carried; i < captured; ++i) inputs[i] = Row(r, *loop, *inputs.at(i), reverse);
  Added(scans ? loop->addTripLimit(*r.inputs[0], trt::TripLimit::kCOUNT)
              : loop->addTripLimit(*inputs[0], trt::TripLimit::kWHILE));

  const Field block = ItemsOf(entry, "blocks").at(0);
  const Tensors results = add_block(block, inputs);
  for (size_t i = 0; i < carried; ++i) recurrences[i]->setInput(1, *results.at(i));
  Tensors outputs;
  for (size_t i = 0; i < carried; ++i) {
    outputs.push_back(Output(loop->addLoopOutput(*inputs[i], trt::LoopOutput::kLAST_VALUE)));
  }
  const auto order = reverse ? trt::LoopOutput::kREVERSE : trt::LoopOutput::kCONCATENATE;
  const auto varying = Varying(block, captured);
  const std::vector<Field> names = ItemsOf(block, "outputs");
  for (size_t i = carried; i < results.size(); ++i) {
    trt::ITensor* row = results[i];
    if (varying.count(names[i].String()) == 0) {
      trt::IRecurrenceLayer* fixed = loop->addRecurrence(*row);
      row = Output(fixed);
      fixed->setInput(1, *results[i]);
    }
    trt::ILoopOutputLayer* stack = Added(loop->addLoopOutput(*row, order, 0));
    stack->setInput(1, *r.inputs[0]);
    outputs.push_back(Output(stack));
  }
  return outputs;
}

}  // namespace

Tensors AddControl(const Request& r, const Field& entry, const BlockAdder& add_block) {
  return (entry["kind"].String() == "conditional" ? AddConditional : AddLoop)(r, entry, add_block);
}

}  // namespace tvm_tensorrt::native
