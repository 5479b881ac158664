// Checks the native driver's loading and running against the stand-in. Prints the library's
// version, or why it was refused.
#include <cstdio>
#include <cstdlib>

// One translation unit compiles several times faster than several.
#include "build/progress.cc"
#include "errors.cc"
#include "tensorrt/native/diagnostics.cc"
#include "tensorrt/native/engine.cc"
#include "tensorrt/native/library.cc"
#include "tensorrt/native/monitor.h"

#define CHECK(condition) \
  ((condition) ? void() : (std::fprintf(stderr, "line %d: %s\n", __LINE__, #condition), abort()))

using nvinfer1::world;
using namespace tvm_tensorrt;

extern "C" void* StandInRuntime(void* logger) {
  world.logger = static_cast<nvinfer1::ILogger*>(logger);
  return new nvinfer1::IRuntime;
}

namespace {

char dropped, x, y, stream;

std::unique_ptr<ExecutionContext> Load(const char* cache = "") {
  return native::LoadPlan("plan", {{"dropped", "x"}, {"y"}}, cache)->CreateContext();
}

void Run(ExecutionContext& context) {
  CHECK(context.SetShapes({{1}, {3}}) == std::vector<Dims>{{6}});
  context.Enqueue({&dropped, &x, &y}, &stream);
}

template <typename Body>
bool FailsWith(const std::string& ending, Body body) {
  try {
    body();
  } catch (const ffi::Error& error) {
    const std::string message = error.message();
    return message.size() >= ending.size() &&
           message.substr(message.size() - ending.size()) == ending;
  }
  return false;
}

void RunsAndProfiles() {
  auto context = Load("old ");
  Run(*context);
  CHECK((world.addresses == std::map<std::string, void*>{{"x", &x}, {"y", &y}}));
  CHECK(world.stream == &stream);
  CHECK(context->engine().RuntimeCache() == "old kernels");

  const std::string layers = context->ProfileLayers({&dropped, &x, &y}, &stream);
  CHECK(layers == R"([{"layer":"conv \"1\"","ms":0.25}])");
  Run(*context);
  CHECK(!world.profiled);
  context.reset();
  CHECK(world.freed == "context context config cache engine runtime");
}

void FailedLoadsGiveTheFirstCause() {
  for (const char* call : {"deserialize", "create_config", "set_cache", "create_context"}) {
    world.failing = call;
    CHECK(FailsWith(Text(": (", call, " went wrong.)"), [] { Load(); }));
  }
  world.failing = "read_cache";
  CHECK(Load("foreign ")->engine().RuntimeCache() == "kernels");
}

void FailedRunsDoNotStick() {
  const auto context = Load();
  for (const char* call : {"set_shape", "infer", "set_address", "execute"}) {
    world.failing = call;
    CHECK(FailsWith(Text(": (", call, " went wrong.)"), [&] { Run(*context); }));
    world.failing = "";
    Run(*context);
  }
  CHECK(FailsWith("y depends on the inputs' values", [&] { context->SetShapes({{1}, {0}}); }));
  world.logging = "execute";
  CHECK(FailsWith("cannot run the engine: logged", [&] { Run(*context); }));
}

void ContextsShareAnEngineButNotTheirShapes() {
  auto first = Load(), second = first->engine().CreateContext();
  Run(*first);
  CHECK(FailsWith("cannot run the engine", [&] { second->Enqueue({&dropped, &x, &y}, &stream); }));
  first.reset();
  CHECK(world.freed == "context ");
  Run(*second);
}

void AProfileAlsoHoldsWhileLayersAreTimed() {
  const auto context = Load();
  context->SelectProfile(2, &stream);
  Run(*context);
  CHECK(std::exchange(world.profile, 0) == 2);
  context->ProfileLayers({&dropped, &x, &y}, &stream);
  CHECK(world.profile == 2);
  world.failing = "set_profile";
  CHECK(FailsWith("profile 1: (set_profile went wrong.)",
                  [&] { context->SelectProfile(1, &stream); }));
}

void AnUpdateInPlaceNamesItsInput() {
  world.aliased = "x";
  const auto aliases = native::LoadPlan("plan", {{"dropped", "x"}, {"y"}}, "")->Aliases();
  CHECK(aliases.size() == 1 && aliases[0].input == 1 && aliases[0].output == 0);
  world.aliased = nullptr;
}

void WeightsAreStreamedWithinABudget() {
  auto kept = [](std::optional<int64_t> budget) {
    native::LoadPlan("plan", {{"x"}, {"y"}}, "")->StreamWeights(budget);
    return std::exchange(world.budget, -1);
  };
  CHECK(kept(std::nullopt) == 600 && kept(0) == 0 && kept(5000) == 1000);
  world.failing = "set_budget";
  CHECK(FailsWith("7 bytes of weights on the GPU: (set_budget went wrong.)", [&] { kept(7); }));
  world.streamable = 0, world.budget = -1;
  CHECK(kept(7) == -1);
}

void ASkippedTacticIsNoFailure() {
  native::Errors errors;
  native::Errors::Scope scope(errors);
  const char* skipped = "Error Code: 9: Skipping tactic 0x1 due to exception";
  native::Logger().log(nvinfer1::ILogger::Severity::kERROR, skipped);
  CHECK(!errors.reportError(nvinfer1::ErrorCode::kUNSPECIFIED_ERROR, skipped));
  CHECK(errors.getNbErrors() == 0);
}

void AFailedAllocationIsRememberedWhileKernelsAreTried() {
  native::Errors errors;
  native::Errors::Scope scope(errors);
  const char* failed = "[defaultAllocator.cpp::allocate::31] Cuda Runtime (out of memory)";
  errors.TryKernels();
  native::Logger().log(nvinfer1::ILogger::Severity::kERROR, failed);
  CHECK(!errors.reportError(nvinfer1::ErrorCode::kUNSPECIFIED_ERROR, failed));
  CHECK(errors.getNbErrors() == 0 && errors.LackOfMemory() == failed);
  errors.clear();
  CHECK(errors.reportError(nvinfer1::ErrorCode::kUNSPECIFIED_ERROR, failed));
  CHECK(errors.Cause() == failed && errors.LackOfMemory().empty());
}

void OwnGraphsAreForShapesThatVary() {
  for (int64_t length : {3, -1}) {
    world.declared_length = length;
    const auto engine = native::LoadPlan("plan", {{"dropped", "x"}, {"y"}}, "");
    engine->TryOwnGraphs();
    const auto context = engine->CreateContext();
    CHECK(world.own_graphs == (length < 0) && context->has_own_graphs() == (length < 0));
    Run(*context);
    CHECK(context->IsCapturable(&stream) && !context->IsCapturable(&x));
  }
}

void ProgressIsShownAndAnInterruptStopsTheBuilder() {
  std::string said;
  const auto note = [&](ffi::Bytes line) {
    if (!said.empty()) throw ffi::Error("KeyboardInterrupt", "stop", "");
    said = line;
  };
  ffi::Function::SetGlobal("tvm_tensorrt.note", ffi::Function::FromTyped(note));
  native::Monitor monitor;
  BeginBuildProgress(/*slow=*/true);
  monitor.phaseStart("Timing", nullptr, 9);
  CHECK(monitor.stepComplete("Timing", 0) && monitor.stepComplete("Timing", 1));
  CHECK(said == "TensorRT is building: Timing, step 1 of 9");
  BeginBuildProgress(/*slow=*/true);
  CHECK(!monitor.stepComplete("Timing", 2) && !monitor.stepComplete("Timing", 3));
  CHECK(FailsWith("stop", [&] { monitor.ThrowIfStopped(); }));
}

void OtherPlansAreRefused() {
  world.tensors = {"x"};
  CHECK(FailsWith("tensor y differs", [] { Load(); }));
  world.tensors = {"x", "y", "z"};
  CHECK(FailsWith("tensor z differs", [] { Load(); }));
  world.location = nvinfer1::TensorLocation::kHOST;
  CHECK(FailsWith("tensor x in host memory", [] { Load(); }));
}

}  // namespace

int main() {
  try {
    std::puts(native::Library::Get().version().c_str());
  } catch (const ffi::Error& error) {
    std::puts(error.message().c_str());
    return 1;
  }
  for (auto check :
       {RunsAndProfiles, FailedLoadsGiveTheFirstCause, FailedRunsDoNotStick,
        ContextsShareAnEngineButNotTheirShapes, AProfileAlsoHoldsWhileLayersAreTimed,
        AnUpdateInPlaceNamesItsInput, WeightsAreStreamedWithinABudget, ASkippedTacticIsNoFailure,
        OtherPlansAreRefused, AFailedAllocationIsRememberedWhileKernelsAreTried,
        OwnGraphsAreForShapesThatVary, ProgressIsShownAndAnInterruptStopsTheBuilder}) {
    world = {};
    check();
  }
}
