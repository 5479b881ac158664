// The real module over the CUDA layer, with the test engine in TensorRT's place.
#include <tvm/ffi/extra/module.h>
#include <tvm/ffi/function.h>

#include "harness.h"

extern thread_local long heap_allocations;

namespace tvm_tensorrt {

class TestEngine : public Engine {
  std::unique_ptr<ExecutionContext> CreateContext() override {
    return std::make_unique<cuda::TestContext>(shared_from_this());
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
