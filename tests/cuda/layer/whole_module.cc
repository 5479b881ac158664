// The real module over the CUDA layer, with the test engine in TensorRT's place.
#include <tvm/ffi/extra/module.h>
#include <tvm/ffi/function.h>

#include <atomic>
#include <mutex>

#include "harness.h"

extern thread_local long heap_allocations;

namespace tvm_tensorrt {

// What the test engine's contexts call as they are made, and as they queue a run.
std::function<void()> on_context, on_run;

class TestEngine : public Engine {
  void StreamWeights(std::optional<int64_t>) override {}

  std::unique_ptr<ExecutionContext> CreateContext() override {
    if (on_context) on_context();
    auto context = std::make_unique<cuda::TestContext>(shared_from_this());
    context->on_enqueue = on_run;
    return context;
  }
};

class TestDriver : public Driver {
 public:
  const DriverInfo& Info() const override { return info_; }
  Blob Build(const Network&, std::string*) override { return Blob::From("plan"); }
  std::shared_ptr<Engine> Load(std::string_view, const Bindings&, const Network*,
                               std::string_view) override {
    return std::make_shared<TestEngine>();
  }

 private:
  DriverInfo info_{"native", "test", "0", true, false};
};

std::shared_ptr<Driver> NativeDriver() { return std::make_shared<TestDriver>(); }

namespace cuda {

// The function of a new module whose one dimension is unknown, so that larger calls rebuild it.
ffi::Function MakeModule() {
  const std::string graph = R"({
    "format": "tvm-tensorrt", "version": 1, "name": "f",
    "options": {"tf32": false, "fp16": false, "implicit_batch": true, "workspace": null,
                "export": "both"},
    "inputs": [{"name": "x", "dtype": "float32", "shape": [-1]}], "constants": [],
    "layers": [{"kind": "identity", "name": "layer", "inputs": ["x"], "attrs": {},
                "outputs": [{"name": "y", "dtype": "float32", "shape": [-1]}]}],
    "outputs": ["y"]})";
  auto create = ffi::Function::GetGlobalRequired("tvm_tensorrt.create_module");
  return *create(ffi::Bytes(graph), ffi::Array<ffi::Tensor>())
              .cast<ffi::Module>()
              ->GetFunction("f");
}

SCENARIO(threads_on_one_module_give_the_serial_results) {
  ffi::Function run = MakeModule();
  InThreads(4, [&](int thread) {
    const DLDevice devices[] = {kHost, kHost, kGpu, {kDLCUDA, 1}};
    for (int call = 0; call < 40; ++call) {
      int64_t size = 1 + thread + call / 4 * 7;  // which replaces engines that others are using
      std::optional<DeviceScope> scope(devices[thread].device_id);
      Array x(devices[thread], size), y(devices[thread], size);
      x.Fill(100 * thread + call);
      scope.reset();  // the module must select the GPU itself
      run(&x.tensor, &y.tensor);
      scope.emplace(devices[thread].device_id);
      Cu().StreamSynchronize(nullptr);
      EXPECT(y.Answers(100 * thread + call));
    }
  });
}

// A new module whose first engine serves every size that the scenarios use, and its contexts.
ffi::Function MakeLoadedModule(int* contexts) {
  static std::mutex mutex;
  on_context = [contexts] {
    std::lock_guard lock(mutex);
    ++*contexts;
  };
  ffi::Function run = MakeModule();
  Array x(kHost, 64), y(kHost, 64);
  run(&x.tensor, &y.tensor);
  return run;
}

SCENARIO(threads_are_inside_one_engine_at_once) {
  // Relaxed, so that it does not order the threads for the sanitizer.
  std::atomic<int> inside = -1;
  on_run = [&] {
    if (inside.fetch_add(1, std::memory_order_relaxed) < 0) return;
    while (inside.load(std::memory_order_relaxed) < 4) std::this_thread::yield();
  };
  int contexts = 0;
  ffi::Function run = MakeLoadedModule(&contexts);
  InThreads(4, [&](int thread) {
    for (int call = 0; call < 30; ++call) {
      Array x(kHost, 1 + thread + call % 3), y(kHost, x.size);
      x.Fill(100 * thread + call);
      run(&x.tensor, &y.tensor);
      EXPECT(y.Answers(100 * thread + call));
    }
  });
  EXPECT(contexts == 4);
}

SCENARIO(more_threads_than_contexts_take_turns) {
  setenv("TVM_TENSORRT_MAX_CONTEXTS", "2", 1);
  on_run = [] { std::this_thread::yield(); };
  int contexts = 0;
  ffi::Function run = MakeLoadedModule(&contexts);
  InThreads(6, [&](int thread) {
    DeviceScope scope(0);
    Stream stream = MakeStream();
    UseStream use(stream.get());
    Array x(kGpu, 8 + thread, 4), y(kGpu, 8 + thread, 4);  // misaligned, so buffers are shared
    for (int call = 0; call < 30; ++call) {
      x.Fill(100 * thread + call);
      run(&x.tensor, &y.tensor);
      Cu().StreamSynchronize(stream.get());
      EXPECT(y.Answers(100 * thread + call));
    }
  });
  EXPECT(contexts <= 2);
}

SCENARIO(a_stream_does_not_wait_for_another_and_keeps_its_graph) {
  DeviceScope scope(0);
  int contexts = 0;
  ffi::Function run = MakeLoadedModule(&contexts);
  Stream streams[] = {MakeStream(), MakeStream()};
  Array x[] = {{kGpu, 8}, {kGpu, 8}}, y[] = {{kGpu, 8}, {kGpu, 8}};
  for (int call = 0; call < 6; ++call) {
    UseStream use(streams[call % 2].get());
    x[call % 2].Fill(call % 2);
    Calls();
    run(&x[call % 2].tensor, &y[call % 2].tensor);
    if (call >= 4) EXPECT_CALLS("StreamIsCapturing StreamWaitEvent GraphLaunch EventRecord");
  }
  Cu().StreamSynchronize(streams[1].get());
  EXPECT(y[1].Answers(1) && !y[0].Answers(0));  // the stand-in runs only what is waited for
  Cu().StreamSynchronize(streams[0].get());
  EXPECT(y[0].Answers(0) && contexts == 2);
}

SCENARIO(streams_that_never_overlap_share_one_context) {
  DeviceScope scope(0);
  int contexts = 0;
  ffi::Function run = MakeLoadedModule(&contexts);
  Array x(kGpu, 8), y(kGpu, 8);
  for (const Stream& stream : {MakeStream(), MakeStream(), MakeStream()}) {
    UseStream use(stream.get());
    run(&x.tensor, &y.tensor);
    Cu().StreamSynchronize(stream.get());
  }
  EXPECT(contexts == 1);
}

SCENARIO(a_capture_takes_the_context_that_another_stream_warmed) {
  DeviceScope scope(0);
  int contexts = 0;
  ffi::Function run = MakeLoadedModule(&contexts);
  Array x(kGpu, 8), y(kGpu, 8);
  run(&x.tensor, &y.tensor);
  Stream stream = MakeStream();
  UseStream use(stream.get());
  EXPECT(Capture(stream.get(), [&] { run(&x.tensor, &y.tensor); }) != nullptr);
  EXPECT(contexts == 1);
}

SCENARIO(a_steady_call_of_the_module_allocates_nothing) {
  DeviceScope scope(0);
  for (DLDevice device : {kHost, kGpu}) {
    Array x(device, 8), y(device, 8);
    ffi::Function run = MakeModule();
    for (int call = 0; call < 3; ++call) run(&x.tensor, &y.tensor);
    long before = heap_allocations;
    run(&x.tensor, &y.tensor);
    EXPECT(heap_allocations == before);
  }
}

SCENARIO(a_module_works_once_the_driver_does) {
  ffi::Function run = MakeModule();
  Array x(kHost, 8), y(kHost, 8);
  x.Fill(1);
  stand_in_set_device_count(0);
  EXPECT_ERROR(run(&x.tensor, &y.tensor), "region 'f': no GPU can be used");
  EXPECT_ERROR(run(&x.tensor, &y.tensor), "CUDA_ERROR_NO_DEVICE");
  stand_in_set_device_count(1);
  run(&x.tensor, &y.tensor);
  EXPECT(y.Answers(1));
}

}  // namespace cuda
}  // namespace tvm_tensorrt
