#include "tensorrt/native/engine.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "tensorrt/native/diagnostics.h"
#include "tensorrt/native/dims.h"

namespace tvm_tensorrt::native {
namespace {

class Profiler final : public trt::IProfiler {
 public:
  void reportLayerTime(const char* name, float ms) noexcept override {
    ffi::json::Object entry;
    entry.Set(ffi::String("layer"), ffi::String(name));
    entry.Set(ffi::String("ms"), static_cast<double>(ms));
    layers.push_back(entry);
  }

  ffi::json::Array layers;
};

class NativeEngine final : public Engine {
 public:
  NativeEngine(std::string_view plan, const Bindings& bindings,
               [[maybe_unused]] std::string_view runtime_cache) {
    Errors::Scope scope(errors_);
    runtime_ = Library::Get().CreateRuntime(Logger());
    errors_.Check(runtime_ != nullptr, "TensorRT cannot create a runtime");
    runtime_->setErrorRecorder(&errors_);
    engine_.reset(runtime_->deserializeCudaEngine(plan.data(), plan.size()));
    errors_.Check(engine_ != nullptr, "TensorRT cannot load the plan");
    Bind(bindings);
#ifdef TRT_MAJOR_RTX
    AttachCache(runtime_cache);
#endif
  }

  void StreamWeights(std::optional<int64_t> budget) override {
    Errors::Scope scope(errors_);
    const int64_t all = engine_->getStreamableWeightsSize();
    if (all == 0) return;
    const int64_t bytes =
        std::min(budget ? *budget : engine_->getWeightStreamingAutomaticBudget(), all);
    errors_.Check(engine_->setWeightStreamingBudgetV2(bytes), "TensorRT cannot keep ", bytes,
                  " bytes of weights on the GPU");
  }

  std::unique_ptr<ExecutionContext> CreateContext() override;

  // The context reports to `errors`, whose scope the caller has entered.
  std::unique_ptr<trt::IExecutionContext> NewContext(Errors& errors) {
    const std::lock_guard<std::mutex> lock(mutex_);
    errors_.clear();
#ifdef TRT_MAJOR_RTX
    std::unique_ptr<trt::IExecutionContext> context(engine_->createExecutionContext(config_.get()));
#else
    std::unique_ptr<trt::IExecutionContext> context(engine_->createExecutionContext());
#endif
    const char* failure = "TensorRT cannot create an execution context";
    errors.Check(true, failure);  // what was merely logged
    errors_.Check(context != nullptr, failure);
    context->setErrorRecorder(&errors);
    return context;
  }

  const std::vector<std::string>& names() const { return names_; }
  size_t num_inputs() const { return num_inputs_; }

#if defined(TRT_MAJOR_RTX) || NV_TENSORRT_MAJOR * 100 + NV_TENSORRT_MINOR >= 1016
  std::vector<Alias> Aliases() const override {
    std::vector<Alias> aliases;
    for (size_t i = num_inputs_; i < names_.size(); ++i) {
      const char* name = engine_->getAliasedInputTensor(names_[i].c_str());
      if (name == nullptr || *name == '\0') continue;
      const size_t input = std::find(names_.begin(), names_.end(), name) - names_.begin();
      aliases.push_back({input, i - num_inputs_});
    }
    return aliases;
  }
#endif

#ifdef TRT_MAJOR_RTX
  std::string RuntimeCache() override {
    const std::lock_guard<std::mutex> lock(mutex_);
    const std::unique_ptr<trt::IHostMemory> memory(cache_->serialize());
    return memory ? std::string(static_cast<const char*>(memory->data()), memory->size()) : "";
  }
#endif

 private:
  void Bind(const Bindings& bindings) {
    std::set<std::string> unclaimed;
    for (int32_t i = 0; i < engine_->getNbIOTensors(); ++i) {
      const char* name = engine_->getIOTensorName(i);
      if (engine_->getTensorLocation(name) != trt::TensorLocation::kDEVICE) {
        Fail("the plan wants tensor ", name, " in host memory");
      }
      unclaimed.insert(name);
    }
    auto differs = [](const std::string& name) {
      Fail("the plan is of another graph: tensor ", name, " differs");
    };
    for (const std::string& name : bindings.inputs) {
      names_.push_back(unclaimed.erase(name) ? name : "");
    }
    num_inputs_ = names_.size();
    for (const std::string& name : bindings.outputs) {
      if (!unclaimed.erase(name)) differs(name);
      names_.push_back(name);
    }
    if (!unclaimed.empty()) differs(*unclaimed.begin());
  }

#ifdef TRT_MAJOR_RTX
  bool EnableOwnGraphs() override {
    const bool shapes_vary = std::any_of(names_.begin(), names_.end(), [&](const auto& name) {
      if (name.empty()) return false;
      const trt::Dims dims = engine_->getTensorShape(name.c_str());
      return std::count(dims.d, dims.d + dims.nbDims, -1) > 0;
    });
    return shapes_vary &&
           config_->setCudaGraphStrategy(trt::CudaGraphStrategy::kWHOLE_GRAPH_CAPTURE);
  }

  void AttachCache(std::string_view stored) {
    const char* failure = "TensorRT cannot create a runtime cache";
    config_.reset(engine_->createRuntimeConfig());
    errors_.Check(config_ != nullptr, failure);
    // A new shape runs general kernels, while its own are compiled in the background.
    config_->setDynamicShapesKernelSpecializationStrategy(
        trt::DynamicShapesKernelSpecializationStrategy::kLAZY);
    cache_.reset(config_->createRuntimeCache());
    errors_.Check(cache_ != nullptr, failure);
    if (!stored.empty()) {  // one that is refused stays empty, which only costs time
      cache_->deserialize(stored.data(), stored.size());
      errors_.clear();
    }
    errors_.Check(config_->setRuntimeCache(*cache_), failure);
  }
#endif

  std::vector<std::string> names_;  // the inputs, then the outputs; "" for a dropped input
  size_t num_inputs_ = 0;
  std::mutex mutex_;  // for errors_ and cache_, as contexts are made

  // Each of these must outlive those after it.
  Errors errors_;
  std::unique_ptr<trt::IRuntime> runtime_;
  std::unique_ptr<trt::ICudaEngine> engine_;
#ifdef TRT_MAJOR_RTX
  std::unique_ptr<trt::IRuntimeCache> cache_;
  std::unique_ptr<trt::IRuntimeConfig> config_;
#endif
};

class NativeContext final : public ExecutionContext {
 public:
  explicit NativeContext(NativeEngine& engine)
      : ExecutionContext(engine.shared_from_this()),
        native_(engine),
        names_(engine.names()),
        num_inputs_(engine.num_inputs()) {
    Errors::Scope scope(errors_);
    context_ = engine.NewContext(errors_);
  }

  void SelectProfile(int profile, void* stream) override {
    Errors::Scope scope(errors_);
    ApplyProfile(*context_, profile, stream);
    profile_ = profile;
  }

  std::vector<Dims> SetShapes(const std::vector<Dims>& inputs) override {
    Errors::Scope scope(errors_);
    shapes_ = inputs;
    return ApplyShapes(*context_);
  }

  void Enqueue(const std::vector<void*>& addresses, void* stream) override {
    Errors::Scope scope(errors_);
    Run(*context_, addresses, stream);
  }

#ifdef TRT_MAJOR_RTX
  bool IsCapturable(void* stream) override {
    return context_->isStreamCapturable(static_cast<cudaStream_t>(stream));
  }
#endif

  std::string ProfileLayers(const std::vector<void*>& addresses, void* stream) override {
    // A profiler makes every run wait and cannot be detached, so it gets a context of its own.
    Errors::Scope scope(errors_);
    Profiler profiler;
    const auto context = native_.NewContext(errors_);
    if (profile_ != 0) ApplyProfile(*context, profile_, stream);
    ApplyShapes(*context);
    context->setProfiler(&profiler);
    for (int run = 0; run < 2; ++run) {  // a context's first run also loads its kernels
      profiler.layers.clear();
      Run(*context, addresses, stream);
    }
    return ffi::json::Stringify(profiler.layers);
  }

 private:
  void ApplyProfile(trt::IExecutionContext& context, int profile, void* stream) {
    errors_.Check(context.setOptimizationProfileAsync(profile, static_cast<cudaStream_t>(stream)),
                  "TensorRT cannot select profile ", profile);
  }

  std::vector<Dims> ApplyShapes(trt::IExecutionContext& context) {
    for (size_t i = 0; i < num_inputs_; ++i) {
      if (names_[i].empty()) continue;
      errors_.Check(context.setInputShape(names_[i].c_str(), ToDims(shapes_.at(i))),
                    "TensorRT refuses shape ", ShapeText(shapes_[i]), " of input ", names_[i]);
    }
    const char* failure = "TensorRT refuses the inputs' shapes";
    errors_.Check(context.inferShapes(0, nullptr) == 0, failure);
    std::vector<Dims> outputs;
    for (size_t i = num_inputs_; i < names_.size(); ++i) {
      const trt::Dims dims = context.getTensorShape(names_[i].c_str());
      errors_.Check(dims.nbDims >= 0, failure);
      if (std::count(dims.d, dims.d + dims.nbDims, -1) > 0) {
        Fail("the shape of output ", names_[i], " depends on the inputs' values");
      }
      outputs.push_back(FromDims(dims));
    }
    return outputs;
  }

  void Run(trt::IExecutionContext& context, const std::vector<void*>& addresses, void* stream) {
    for (size_t i = 0; i < names_.size(); ++i) {
      if (names_[i].empty()) continue;
      errors_.Check(context.setTensorAddress(names_[i].c_str(), addresses.at(i)),
                    "TensorRT refuses the address of ", names_[i]);
    }
    errors_.Check(context.enqueueV3(static_cast<cudaStream_t>(stream)),
                  "TensorRT cannot run the engine");
  }

  NativeEngine& native_;
  const std::vector<std::string>& names_;
  const size_t num_inputs_;
  int profile_ = 0;
  std::vector<Dims> shapes_;
  Errors errors_;  // its own, so that one context's failure is not another's
  std::unique_ptr<trt::IExecutionContext> context_;
};

std::unique_ptr<ExecutionContext> NativeEngine::CreateContext() {
  return std::make_unique<NativeContext>(*this);
}

}  // namespace

std::shared_ptr<Engine> LoadPlan(std::string_view plan, const Bindings& bindings,
                                 std::string_view runtime_cache) {
  return std::make_shared<NativeEngine>(plan, bindings, runtime_cache);
}

}  // namespace tvm_tensorrt::native
