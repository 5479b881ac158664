#include "tensorrt/native/definition.h"

#include <algorithm>

// Where every network is strongly typed, the flag that asks for it is deprecated.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace tvm_tensorrt::native {
namespace {

// The message already names the layer at fault, which is in a block.
struct RefusedInside {
  ffi::Error error;
};

void CheckType(const trt::ITensor& tensor, const Field& declared) {
  const Dims shape = FromDims(tensor.getDimensions()), expected = declared["shape"].Ints(kAny);
  auto agree = [](int64_t a, int64_t b) { return a == b || a < 0 || b < 0; };
  if (tensor.getType() != ToDataType(declared["dtype"]) ||
      !std::equal(shape.begin(), shape.end(), expected.begin(), expected.end(), agree)) {
    Fail("it infers ", DataTypeName(tensor.getType()), ShapeText(shape), " for ",
         declared["name"].String(), ", and the graph declares ", declared["dtype"].String(),
         ShapeText(expected));
  }
}

}  // namespace

Definition::Definition(const Network& source, Errors& errors) : errors_(errors) {
  const Field document(source.document, "network");
  int64_t index = 0;
  for (const Field& entry : ItemsOf(document, "constants")) {
    const Dims shape = entry["shape"].Ints(kAny);
    int64_t count = 1;
    for (int64_t size : shape) count *= size;
    const ffi::Tensor bytes = source.constants[index++];
    const char* data = count ? static_cast<char*>(bytes.data_ptr()) + bytes.byte_offset() : nullptr;
    constants_[entry["name"].String()] = {{ToDataType(entry["dtype"]), data, count}, shape};
  }

  builder_ = Library::Get().CreateBuilder(Logger());
  errors_.Check(builder_ != nullptr, "TensorRT cannot create a builder");
  builder_->setErrorRecorder(&errors_);
  const auto strongly_typed = static_cast<int>(trt::NetworkDefinitionCreationFlag::kSTRONGLY_TYPED);
  network_.reset(builder_->createNetworkV2(1U << strongly_typed));
  errors_.Check(network_ != nullptr, "TensorRT cannot create a network");
  network_->setName(document["name"].String().c_str());

  for (const Field& entry : ItemsOf(document, "inputs")) AddInput(entry);
  for (const Field& entry : ItemsOf(document, "layers")) Add(entry);
  for (const Field& output : ItemsOf(document, "outputs")) {
    network_->markOutput(tensor(output.String()));
    errors_.Check(true, "TensorRT refuses output ", output.String());
  }
}

void Definition::AddInput(const Field& entry) {
  const std::string name = entry["name"].String();
  const Dims shape = entry["shape"].Ints(kAny);
  trt::ITensor* input = network_->addInput(name.c_str(), ToDataType(entry["dtype"]), ToDims(shape));
  errors_.Check(input != nullptr, "TensorRT refuses input ", name);
  int32_t axis = 0;
  for (const Field& field : ItemsOf(entry, "dim_names")) {
    const std::string dim_name = field.String();
    if (!dim_name.empty() && shape.at(axis) < 0) input->setDimensionName(axis, dim_name.c_str());
    ++axis;
  }
  errors_.Check(true, "TensorRT refuses input ", name);
  tensors_[name] = input;
}

void Definition::Add(const Field& entry) {
  const std::string name = entry["name"].String(), kind = entry["kind"].String();
  const std::vector<Field> outputs = ItemsOf(entry, "outputs");
  const Field attrs = entry.Find("attrs").value_or(Field(json::Object(), "attrs"));
  Request request{*network_, {}, {}, attrs, outputs.at(0), keep_alive_};
  for (const Field& input : ItemsOf(entry, "inputs")) {
    request.inputs.push_back(input.is_null() ? nullptr : &tensor(input.String()));
  }
  if (const auto weights = entry.Find("weights")) {
    for (const Field& role : weights->Members()) {
      request.weights[role.key()] = constants_.at(role.String());
    }
  }

  std::string fault;
  try {
    Tensors results;
    if (entry.Find("blocks")) {
      results = AddControl(request, entry, [this](const Field& block, const Tensors& inputs) {
        return AddBlock(block, inputs);
      });
    } else {
      trt::ILayer* layer = AddLayer(kind, request);
      layer->setName(name.c_str());
      for (size_t i = 0; i < outputs.size(); ++i) results.push_back(layer->getOutput(i));
    }
    size_t index = 0;
    for (const Field& declared : outputs) {
      trt::ITensor* output = tensors_[declared["name"].String()] = results.at(index++);
      if (output == nullptr) Fail("it has too few outputs");
      output->setName(declared["name"].String().c_str());
      CheckType(*output, declared);
    }
  } catch (const RefusedInside& inner) {
    throw inner.error;
  } catch (const ffi::Error& error) {
    fault = error.message();
  }
  if (errors_.getNbErrors() > 0) fault = errors_.Cause();  // TensorRT's own account comes first
  if (!fault.empty()) Fail("TensorRT refuses layer ", name, " (", kind, "): ", fault);
}

Tensors Definition::AddBlock(const Field& block, const Tensors& inputs) {
  size_t index = 0;
  for (const Field& declared : ItemsOf(block, "inputs")) {
    CheckType(*inputs.at(index), declared);
    tensors_[declared["name"].String()] = inputs[index++];
  }
  errors_.Check(true, "it refuses an input");
  try {
    for (const Field& entry : ItemsOf(block, "layers")) Add(entry);
  } catch (const ffi::Error& error) {
    throw RefusedInside{error};
  }
  Tensors outputs;
  for (const Field& name : ItemsOf(block, "outputs")) outputs.push_back(&tensor(name.String()));
  return outputs;
}

}  // namespace tvm_tensorrt::native
