// tvm-ffi functions that time work on a GPU. Each takes the work as a function.
#include <tvm/ffi/container/array.h>
#include <tvm/ffi/container/map.h>
#include <tvm/ffi/function.h>
#include <tvm/ffi/reflection/registry.h>
#include <tvm/ffi/string.h>

#include "cuda/device.h"
#include "cuda/resources.h"
#include "cuda/trace.h"

namespace tvm_tensorrt::cuda {
namespace {

namespace ffi = tvm::ffi;

// Returns `use(handle)` for a new stream, with the device selected.
ffi::Any WithStream(int device, ffi::Function use) {
  DeviceScope scope(device);
  Stream stream = MakeStream();
  ffi::Any result = use(reinterpret_cast<int64_t>(stream.get()));
  Check(Cu().StreamSynchronize(stream.get()), "finish the queued work");
  return result;
}

// Returns `use(launch)`, where `launch()` replays on `stream` what `work()` queues there.
ffi::Any WithGraph(int device, int64_t stream, ffi::Function work, ffi::Function use) {
  DeviceScope scope(device);
  // Shared, so that a `launch` kept for too long is still valid.
  std::shared_ptr<CUgraphExec_st> graph = Capture(AsStream(stream), [&] { work(); });
  return use(ffi::Function::FromTyped([graph, stream] {
    Check(Cu().GraphLaunch(graph.get(), AsStream(stream)), "launch a graph");
  }));
}

// The milliseconds between events on `stream` around `calls` calls of `work`, `samples` times.
// Each sample starts on an idle stream, so it includes the host's time to launch the work.
ffi::Array<double> Time(int device, int64_t stream, ffi::Function work, int samples, int calls) {
  DeviceScope scope(device);
  Event start = MakeEvent(kEventDefault);
  Event stop = MakeEvent(kEventDefault);
  Check(Cu().StreamSynchronize(AsStream(stream)), "finish the queued work");
  ffi::Array<double> times;
  for (int sample = 0; sample < samples; ++sample) {
    Record(start, AsStream(stream));
    for (int call = 0; call < calls; ++call) work();
    Record(stop, AsStream(stream));
    Synchronize(stop);
    times.push_back(Milliseconds(start, stop));
  }
  return times;
}

// A record of each region that `work()` runs on this thread.
ffi::Array<ffi::Map<ffi::String, ffi::Any>> TraceCalls(ffi::Function work, bool with_layers) {
  Trace trace(with_layers);
  work();
  ffi::Array<ffi::Map<ffi::String, ffi::Any>> calls;
  for (const TracedCall& call : trace.calls) {
    calls.push_back({{"region", call.region},
                     {"copy_in_ms", call.copy_in_ms},
                     {"compute_ms", call.compute_ms},
                     {"copy_out_ms", call.copy_out_ms},
                     {"replayed", call.replayed},
                     {"layers", call.layers}});
  }
  return calls;
}

}  // namespace

TVM_FFI_STATIC_INIT_BLOCK() {
  ffi::reflection::GlobalDef()
      .def("tvm_tensorrt.cuda.with_stream", WithStream)
      .def("tvm_tensorrt.cuda.with_graph", WithGraph)
      .def("tvm_tensorrt.cuda.time", Time)
      .def("tvm_tensorrt.cuda.trace", TraceCalls);
}

}  // namespace tvm_tensorrt::cuda
