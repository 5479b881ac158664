#include "execute/context.h"

namespace tvm_tensorrt {

Context::Context(int device, std::unique_ptr<ExecutionContext> context, const Signature& signature)
    : signature_(signature), inputs_(signature.inputs.size()) {
  if (device == kHost) {
    host_context_ = std::move(context);
  } else {
    executor_.emplace(device, std::move(context), signature.inputs.size(), signature.name,
                      signature.options.weight_streaming);
  }
}

bool Context::HasShapes(const Tensors& tensors) const {
  for (size_t i = 0; has_shapes_ && i < inputs_.size(); ++i) {
    if (!HasShape(tensors[i], inputs_[i])) return false;
  }
  return has_shapes_;
}

const std::vector<Dims>& Context::SetShapes(const Tensors& tensors) {
  if (HasShapes(tensors)) return outputs_;
  has_shapes_ = false;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    inputs_[i].assign(tensors[i]->shape, tensors[i]->shape + tensors[i]->ndim);
  }
  const int profile = signature_.ProfileFor(inputs_);
  if (executor_) {
    outputs_ = executor_->SetShapes(inputs_, profile);
  } else {
    if (profile != host_profile_) host_context_->SelectProfile(profile, nullptr);
    host_profile_ = profile;
    outputs_ = host_context_->SetShapes(inputs_);
  }
  has_shapes_ = true;
  return outputs_;
}

void Context::Run(const Tensors& tensors) {
  if (executor_) return executor_->Run(tensors);
  host_context_->Enqueue(HostAddresses(tensors), nullptr);
}

std::string Context::ProfileLayers(const Tensors& tensors) {
  return executor_ ? executor_->ProfileLayers(tensors)
                   : host_context_->ProfileLayers(HostAddresses(tensors), nullptr);
}

const std::vector<void*>& Context::HostAddresses(const Tensors& tensors) {
  host_addresses_.clear();
  for (const DLTensor* tensor : tensors) {
    host_addresses_.push_back(static_cast<char*>(tensor->data) + tensor->byte_offset);
  }
  return host_addresses_;
}

}  // namespace tvm_tensorrt
