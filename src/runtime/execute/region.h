// One offloaded region: its graph, its plans and the engines loaded from them.
#ifndef TVM_TENSORRT_REGION_H_
#define TVM_TENSORRT_REGION_H_

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "build/plan_provider.h"
#include "execute/loaded_engine.h"

namespace tvm_tensorrt {

// Safe to call from any thread. Errors name the region, and leave it usable.
class Region {
 public:
  static std::shared_ptr<Region> Create(RegionContents contents);
  // Every region of the process, the oldest first.
  static std::vector<std::shared_ptr<Region>> Live();

  // `tensors` holds the inputs, then the outputs; null stands for an argument that is no tensor.
  void Run(const Tensors& tensors);
  std::string ProfileLayers(const Tensors& tensors);

  // Loads an engine to ask it, unless the outputs' shapes are static.
  std::vector<Dims> OutputShapes(const std::vector<Dims>& inputs);

  // Builds the plan that exports hold. False where this machine cannot build one.
  bool Build();

  std::string Save();
  std::optional<Plan> EmbeddedPlan();
  json::Object Stats();

  const Signature& signature() const { return provider_.contents().signature; }
  // Null where the export dropped the graph.
  const GraphSource* source() const { return provider_.contents().source.get(); }

 private:
  explicit Region(RegionContents contents) : provider_(std::move(contents)) {}

  template <typename Action>
  void Call(const Tensors& tensors, Action&& action);
  void ReadEnvironment();
  void ChooseDrivers();
  bool IsPrepared(int device, const Tensors& tensors) const;
  bool Prepare(int device, const Tensors& tensors);
  LoadedEngine& EngineFor(int device, const std::vector<Dims>& inputs);
  void MakeRoom(int device, const Range& range);

  std::mutex mutex_;
  PlanProvider provider_;
  int64_t runs_ = 0;

  EnvironmentWatch watch_;  // as it was when environment_ was read
  Environment environment_;
  std::shared_ptr<Driver> runner_;  // chosen on the first call
  bool on_host_ = false;

  std::list<LoadedEngine> engines_;   // the most recently used first
  LoadedEngine* prepared_ = nullptr;  // set to the shapes below
  std::vector<Dims> input_shapes_, output_shapes_;
};

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_REGION_H_
