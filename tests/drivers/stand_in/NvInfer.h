// A stand-in for the parts of TensorRT that need a GPU, under the names that the native driver
// uses. Every engine has one input, x, and one output, y, which is twice as long.
#ifndef TVM_TENSORRT_TESTS_STAND_IN_NVINFER_H_
#define TVM_TENSORRT_TESTS_STAND_IN_NVINFER_H_

#include <cuda_runtime_api.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#define TRT_MAJOR_RTX 1
#define NV_TENSORRT_MAJOR 1
#define NV_TENSORRT_MINOR 6
#define NV_TENSORRT_VERSION 10600

namespace nvinfer1 {

enum class ErrorCode { kSUCCESS, kUNSPECIFIED_ERROR };
enum class TensorLocation { kDEVICE, kHOST };
enum class DynamicShapesKernelSpecializationStrategy { kLAZY, kEAGER };
enum class CudaGraphStrategy { kDISABLED, kWHOLE_GRAPH_CAPTURE };

struct Dims {
  static constexpr int32_t MAX_DIMS = 8;
  int32_t nbDims;
  int64_t d[MAX_DIMS];
};

struct ILogger {
  enum class Severity { kERROR, kWARNING };
  virtual ~ILogger() = default;
  virtual void log(Severity, const char*) noexcept = 0;
};

struct IProfiler {
  virtual void reportLayerTime(const char*, float) noexcept = 0;
};

struct IProgressMonitor {
  virtual void phaseStart(const char*, const char*, int32_t) noexcept = 0;
  virtual bool stepComplete(const char*, int32_t) noexcept = 0;
  virtual void phaseFinish(const char*) noexcept = 0;
};

struct IErrorRecorder {
  using ErrorDesc = const char*;
  using RefCount = int32_t;
  virtual bool reportError(ErrorCode, ErrorDesc) noexcept = 0;
  virtual void clear() noexcept = 0;
  virtual int32_t getNbErrors() const noexcept = 0;
  virtual ErrorCode getErrorCode(int32_t) const noexcept = 0;
  virtual ErrorDesc getErrorDesc(int32_t) const noexcept = 0;
  virtual bool hasOverflowed() const noexcept = 0;
  virtual RefCount incRefCount() noexcept = 0;
  virtual RefCount decRefCount() noexcept = 0;
};

// What the test sets and reads.
struct World {
  std::string failing;  // this call reports an error and fails
  std::string logging;  // this call only logs an error, and succeeds
  std::vector<std::string> tensors{"x", "y"};
  TensorLocation location = TensorLocation::kDEVICE;
  int64_t streamable = 1000;
  int64_t declared_length = -1;
  const char* aliased = nullptr;  // the input that y is written over

  int64_t budget = -1;
  std::string freed;
  std::map<std::string, void*> addresses;
  void* stream = nullptr;
  bool profiled = false, own_graphs = false;
  int32_t profile = 0;

  ILogger* logger = nullptr;
  IErrorRecorder* recorder = nullptr;

  // `to` is the recorder of the object that is called, where that is not the runtime's.
  bool Call(const std::string& name, IErrorRecorder* to = nullptr) {
    if (to == nullptr) to = recorder;
    if (name == logging) logger->log(ILogger::Severity::kERROR, "logged");
    if (name != failing) return true;
    const std::string message = "(" + name + " went wrong. In f at /src/a.cpp:12)";
    to->reportError(ErrorCode::kUNSPECIFIED_ERROR, message.c_str());
    to->reportError(ErrorCode::kUNSPECIFIED_ERROR, "noise");
    return false;
  }
};

inline World world;

struct IBuilder {};

struct IHostMemory {
  std::string bytes;
  const void* data() const { return bytes.data(); }
  size_t size() const { return bytes.size(); }
};

struct IRuntimeCache {
  ~IRuntimeCache() { world.freed += "cache "; }
  bool deserialize(const void* blob, size_t size) {
    if (!world.Call("read_cache")) return false;
    content.assign(static_cast<const char*>(blob), size);
    return true;
  }
  IHostMemory* serialize() const { return new IHostMemory{content + "kernels"}; }
  std::string content;
};

struct IRuntimeConfig {
  using Strategy = DynamicShapesKernelSpecializationStrategy;
  ~IRuntimeConfig() { world.freed += "config "; }
  void setDynamicShapesKernelSpecializationStrategy(Strategy s) { lazy = s == Strategy::kLAZY; }
  bool setCudaGraphStrategy(CudaGraphStrategy strategy) {
    world.own_graphs = strategy == CudaGraphStrategy::kWHOLE_GRAPH_CAPTURE;
    return true;
  }
  IRuntimeCache* createRuntimeCache() const { return new IRuntimeCache; }
  bool setRuntimeCache(const IRuntimeCache&) { return cached = world.Call("set_cache"); }
  bool lazy = false, cached = false;
};

struct IExecutionContext {
  ~IExecutionContext() { world.freed += "context "; }
  bool setOptimizationProfileAsync(int32_t index, cudaStream_t) {
    profile = index, length = 0;
    return world.Call("set_profile", recorder);
  }
  bool setInputShape(const char* name, const Dims& dims) {
    length = dims.d[0];
    return name == std::string("x") && world.Call("set_shape", recorder);
  }
  int32_t inferShapes(int32_t, const char**) { return world.Call("infer", recorder) ? 0 : -1; }
  Dims getTensorShape(const char*) const { return {1, {length > 0 ? 2 * length : -1}}; }
  bool setTensorAddress(const char* name, void* address) {
    world.addresses[name] = address;
    return world.Call("set_address", recorder);
  }
  void setErrorRecorder(IErrorRecorder* value) { recorder = value; }
  bool isStreamCapturable(cudaStream_t stream) const { return stream == world.stream; }
  void setProfiler(IProfiler* value) { profiler = value; }
  bool enqueueV3(cudaStream_t stream) {
    world.stream = stream;
    world.profile = profile;
    world.profiled = profiler != nullptr;
    if (profiler) profiler->reportLayerTime("conv \"1\"", 0.25F);
    return length > 0 && world.Call("execute", recorder);
  }
  int32_t profile = 0;
  int64_t length = 0;
  IProfiler* profiler = nullptr;
  IErrorRecorder* recorder = nullptr;
};

struct ICudaEngine {
  ~ICudaEngine() { world.freed += "engine "; }
  int32_t getNbIOTensors() const { return static_cast<int32_t>(world.tensors.size()); }
  const char* getIOTensorName(int32_t index) const { return world.tensors[index].c_str(); }
  TensorLocation getTensorLocation(const char*) const { return world.location; }
  Dims getTensorShape(const char*) const { return {1, {world.declared_length}}; }
  const char* getAliasedInputTensor(const char*) const { return world.aliased; }
  int64_t getStreamableWeightsSize() const { return world.streamable; }
  int64_t getWeightStreamingAutomaticBudget() const { return 600; }
  bool setWeightStreamingBudgetV2(int64_t bytes) {
    world.budget = bytes;
    return world.Call("set_budget");
  }
  IRuntimeConfig* createRuntimeConfig() {
    return world.Call("create_config") ? new IRuntimeConfig : nullptr;
  }
  IExecutionContext* createExecutionContext(IRuntimeConfig* config) {
    const bool ready = config->lazy && config->cached && world.Call("create_context");
    return ready ? new IExecutionContext : nullptr;
  }
};

struct IRuntime {
  ~IRuntime() { world.freed += "runtime"; }
  void setErrorRecorder(IErrorRecorder* recorder) { world.recorder = recorder; }
  ICudaEngine* deserializeCudaEngine(const void*, size_t) {
    return world.Call("deserialize") ? new ICudaEngine : nullptr;
  }
};

}  // namespace nvinfer1

#endif  // TVM_TENSORRT_TESTS_STAND_IN_NVINFER_H_
