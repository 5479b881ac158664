// Replay of our own CUDA graph, and callers that capture theirs.
#include "cuda/staging.h"
#include "harness.h"

namespace tvm_tensorrt::cuda {

// Calls the region, checks its answer, and says how it ran: by [e]nqueue, [c]apture or [r]eplay.
// An [f] is an enqueue after a capture that failed.
char How(Region& region, Array& x, Array& y) {
  static float first = 0;
  x.Fill(++first);
  Calls();
  region(x, y);
  std::string calls = Calls();
  stand_in_finish();
  EXPECT(y.Answers(first));
  bool captured = Has(calls, "BeginCapture");
  return Has(calls, "GraphLaunch") ? "rc"[captured] : "ef"[captured];
}

std::string How(Region& region, Array& x, Array& y, int calls) {
  std::string ways;
  while (calls-- > 0) ways += How(region, x, y);
  return ways;
}

SCENARIO(the_second_equal_call_is_captured_and_later_ones_replayed) {
  DeviceScope scope(0);
  Array x(kGpu, 8), y(kGpu, 8);
  Region region;
  region(x, y);
  Calls();
  region(x, y);
  EXPECT_CALLS(
      "StreamIsCapturing StreamWaitEvent StreamBeginCapture Kernel StreamEndCapture "
      "GraphInstantiateWithFlags GraphDestroy GraphLaunch EventRecord");
  region(x, y);
  EXPECT_CALLS("StreamIsCapturing StreamWaitEvent GraphLaunch EventRecord");
  EXPECT(How(region, x, y) == 'r');
}

SCENARIO(a_new_address_or_shape_drops_the_graph) {
  DeviceScope scope(0);
  Array x(kGpu, 8), y(kGpu, 8), z(kGpu, 8);
  Region region;
  EXPECT(How(region, x, y, 10) == "ecrrrrrrrr");
  EXPECT(How(region, x, z, 10) == "ecrrrrrrrr");
  x.size = z.size = 4;  // at the same addresses
  EXPECT(How(region, x, z, 3) == "ecr");
}

SCENARIO(captures_that_do_not_pay_become_rare) {
  DeviceScope scope(0);
  Array x(kGpu, 8), y(kGpu, 8);
  Region region;
  std::string ways;
  for (int round = 0; round < 4; ++round) {
    x.size = y.size = round % 2 ? 8 : 4;
    ways += How(region, x, y, 3) + " ";
  }
  EXPECT(ways == "ecr eec eee eee ");
  EXPECT(How(region, x, y, 3) == "ecr");
}

SCENARIO(tensors_that_keep_moving_are_copied_so_that_the_graph_stays) {
  DeviceScope scope(0);
  Array a(kGpu, 8), b(kGpu, 8), c(kGpu, 8);
  Region region;
  std::string ways;
  for (int call = 0; call < 12; ++call) ways += call % 2 ? How(region, a, b) : How(region, b, c);
  EXPECT(ways == "eeecrrrrrrrr");
  How(region, a, b, 20);
  region(a, b);
  EXPECT_CALLS("StreamIsCapturing StreamWaitEvent GraphLaunch EventRecord");
}

SCENARIO(a_large_tensor_that_keeps_moving_is_not_copied) {
  DeviceScope scope(0);
  constexpr int64_t kSize = (1 << 20) + 1;
  Array x(kGpu, 8), y(kGpu, 8), z(kGpu, 8);
  y.size = z.size = kSize;  // which nothing reads
  Staging staging(1);
  for (const Array* output : {&y, &z, &y, &z}) {
    staging.Plan({&x.tensor, &output->tensor});
    staging.PinMoving();
    EXPECT(staging.Place(MakeEvent())[1] == output->data());
  }
}

SCENARIO(the_copy_of_an_output_over_an_input_is_part_of_the_graph) {
  DeviceScope scope(0);
  Array x(kGpu, 8), y(kGpu, 8);
  Region region;
  EXPECT(How(region, x, x, 10) == "ecrrrrrrrr");
  region(x, x);
  EXPECT_CALLS("StreamIsCapturing StreamWaitEvent GraphLaunch EventRecord");
  EXPECT(How(region, y, y, 3) == "ecr");
}

SCENARIO(the_switch_turns_replay_off) {
  DeviceScope scope(0);
  Array x(kGpu, 8), y(kGpu, 8);
  for (const char* value : {"0", "OFF", "1", ""}) {
    setenv("TVM_TENSORRT_CUDA_GRAPHS", value, 1);
    Region region;
    EXPECT(How(region, x, y, 3) == (Has("0 OFF", value) && *value ? "eee" : "ecr"));
  }
  setenv("TVM_TENSORRT_CUDA_GRAPHS", "maybe", 1);
  EXPECT_ERROR(Region(), "TVM_TENSORRT_CUDA_GRAPHS must be 0 or 1, not 'maybe'");
}

SCENARIO(an_engine_that_cannot_be_captured_is_enqueued) {
  DeviceScope scope(0);
  Array x(kGpu, 8), y(kGpu, 8);
  Region region;
  region.engine->allocates = true;
  EXPECT(How(region, x, y, 7) == "efffeee");
}

SCENARIO(an_engine_that_says_it_cannot_be_captured_is_never_tried) {
  DeviceScope scope(0);
  Array x(kGpu, 8), y(kGpu, 8);
  Region region;
  region.engine->capturable = false;
  EXPECT(How(region, x, y, 5) == "eeeee" && region.engine->questions == 1);
}

SCENARIO(a_capture_that_another_thread_breaks_fails_no_call) {
  DeviceScope scope(0);
  Array x(kGpu, 8), y(kGpu, 8);
  Region region;
  region(x, y);
  int failures = 2;  // in the capture, and again from the error that CUDA has kept
  region.engine->on_enqueue = [&] {
    if (failures-- > 0) TVM_FFI_THROW(RuntimeError) << "a previous error during capture";
  };
  EXPECT(How(region, x, y, 3) == "fcr");
}

class SelfCapturingEngine : public Engine {
  void StreamWeights(std::optional<int64_t>) override {}
  std::unique_ptr<ExecutionContext> CreateContext() override { return nullptr; }
  bool EnableOwnGraphs() override { return true; }
};

SCENARIO(an_engine_with_graphs_of_its_own_is_left_to_them_and_outlasts_a_broken_one) {
  DeviceScope scope(0);
  Array x(kGpu, 8), y(kGpu, 8);
  const auto engine = std::make_shared<SelfCapturingEngine>();
  engine->TryOwnGraphs();
  Region region(0, false, engine);
  int failures = 1;
  region.engine->on_enqueue = [&] {
    if (failures-- > 0) TVM_FFI_THROW(RuntimeError) << "a broken capture";
  };
  EXPECT(How(region, x, y, 4) == "eeee");
  failures = 100;
  EXPECT_ERROR(region(x, y), "a broken capture");
}

SCENARIO(an_interrupt_during_a_capture_ends_it_and_reaches_the_caller) {
  DeviceScope scope(0);
  Array x(kGpu, 8), y(kGpu, 8);
  Region region;
  region(x, y);
  int enqueues = 0;
  region.engine->on_enqueue = [&] {
    if (enqueues++ == 0) TVM_FFI_THROW(KeyboardInterrupt) << "stop";
  };
  EXPECT_ERROR(region(x, y), "stop");
  EXPECT(How(region, x, y, 3) == "ecr");
}

// Captures in the global mode, as PyTorch does, and throws if the capture was broken.
GraphExec CallersGraph(StreamHandle stream, const std::function<void()>& body) {
  CaptureModeScope global(0);
  UseStream use(stream);
  Check(Cu().StreamBeginCapture(stream, 0), "begin");
  body();
  GraphHandle graph = nullptr;
  GraphExecHandle executable = nullptr;
  Check(Cu().StreamEndCapture(stream, &graph), "end");
  Cu().GraphInstantiateWithFlags(&executable, graph, 0);
  Cu().GraphDestroy(graph);
  return GraphExec(executable);
}

SCENARIO(a_capturing_caller_gets_the_engine_in_its_graph) {
  DeviceScope scope(0);
  Array x(kGpu, 8), y(kGpu, 8), z(kGpu, 8);
  Stream stream = MakeStream();
  Region region;
  EXPECT(How(region, x, y, 10) == "ecrrrrrrrr");
  GraphExec graph = CallersGraph(stream.get(), [&] {
    Calls();
    region(x, z);
    EXPECT_CALLS("StreamIsCapturing GraphExecDestroy Kernel");
  });
  x.Fill(77);
  stand_in_finish();
  EXPECT(!z.Answers(77));
  Cu().GraphLaunch(graph.get(), stream.get());
  Cu().StreamSynchronize(stream.get());
  EXPECT(z.Answers(77));
  EXPECT(How(region, x, y, 3) == "ecr");
}

SCENARIO(what_a_callers_graph_cannot_hold_is_refused_and_the_capture_survives) {
  DeviceScope scope(0);
  Array x(kGpu, 8), y(kGpu, 8), host(kHost, 8), odd(kGpu, 8, 4), small(kGpu, 4), out(kGpu, 4);
  Stream stream = MakeStream();
  Region region;
  region(x, y);
  CallersGraph(stream.get(), [&] {
    EXPECT_ERROR(region(host, host), "argument 0 is in host memory");
    EXPECT_ERROR(region(x, odd), "argument 1 is not aligned to 256 bytes");
    EXPECT_ERROR(region(x, x), "argument 1 overlaps an input");
    EXPECT_ERROR(region.executor->ProfileLayers({&x.tensor, &y.tensor}), "cannot be timed");
    EXPECT_ERROR(region(small, out), "once with these shapes before the capture");
    EXPECT_ERROR(Region()(x, y), "once with these shapes before the capture");
  });
  EXPECT(How(region, x, y) == 'e');
}

SCENARIO(an_engine_that_streams_its_weights_is_never_captured) {
  DeviceScope scope(0);
  Array x(kGpu, 8), y(kGpu, 8);
  Stream stream = MakeStream();
  Region region(0, /*streams_weights=*/true);
  EXPECT(How(region, x, y, 4) == "eeee");
  CallersGraph(stream.get(), [&] { EXPECT_ERROR(region(x, y), "with weight_streaming"); });
}

SCENARIO(a_callers_capture_survives_an_engine_that_says_it_cannot_be_captured) {
  DeviceScope scope(0);
  Array x(kGpu, 8), y(kGpu, 8);
  Stream stream = MakeStream();
  Region region;
  region.engine->capturable = false;
  region(x, y);
  CallersGraph(stream.get(), [&] { EXPECT_ERROR(region(x, y), "cannot capture this engine"); });
}

SCENARIO(an_engine_that_allocates_fails_the_callers_capture_rather_than_go_stale) {
  DeviceScope scope(0);
  Array x(kGpu, 8), y(kGpu, 8);
  Stream stream = MakeStream();
  Region region;
  region(x, y);
  region.engine->allocates = true;
  EXPECT_ERROR(CallersGraph(stream.get(), [&] { EXPECT_ERROR(region(x, y), "allocate"); }), "end");
  EXPECT(How(region, x, y) == 'e');
}

}  // namespace tvm_tensorrt::cuda
