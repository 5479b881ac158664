#include "cuda/executor.h"

#include <tvm/ffi/error.h>
#include <tvm/ffi/extra/c_env_api.h>

#include <array>
#include <utility>

#include "cuda/hidden_tensors.h"
#include "cuda/replay.h"
#include "cuda/resources.h"
#include "cuda/staging.h"
#include "cuda/trace.h"
#include "errors.h"

namespace tvm_tensorrt::cuda {
namespace {

bool IsDefault(StreamHandle stream) {
  return reinterpret_cast<uintptr_t>(stream) <= kStreamPerThread;
}

bool IsCapturing(StreamHandle stream) {
  int status = kCaptureStatusNone;
  Check(Cu().StreamIsCapturing(stream, &status), "use the caller's stream");
  return status != kCaptureStatusNone;
}

}  // namespace

struct Executor::State {
  State(int device, std::unique_ptr<ExecutionContext> context, size_t num_inputs,
        std::string region, bool streams_weights, Hidden names)
      : device(device),
        region(std::move(region)),
        streams_weights(streams_weights),
        context(std::move(context)),
        staging(num_inputs, this->context->Aliases()),
        hidden(std::move(names), this->region, num_inputs) {}

  void Run(const std::vector<const DLTensor*>& tensors, uint64_t number, Trace* trace);
  void JoinCapture(StreamHandle stream, uint64_t number);
  void Submit(StreamHandle stream, uint64_t number, Trace* trace);
  bool Launch(const std::vector<void*>& addresses, StreamHandle stream, std::string* layers);
  bool Replayed(ExecutionContext* engine, StreamHandle stream, const std::function<void()>& work);
  void Enqueue(const std::vector<void*>& addresses, StreamHandle stream);

  const int device;
  const std::string region;
  const bool streams_weights;
  // Before the graph and buffers, so that it is destroyed after them.
  const std::unique_ptr<ExecutionContext> context;
  const Stream own_stream = MakeStream();
  const Event handover = MakeEvent();  // between the caller's stream and our own
  const Event idle = MakeEvent();      // follows the last call, on whichever stream it came
  std::array<Event, 4> marks;          // around a traced call's three phases
  Staging staging;
  HiddenTensors hidden;
  Replay replay;

  std::vector<Dims> input_shapes;
  std::vector<Dims> output_shapes;
  int profile = 0;
  bool has_shapes = false;
  bool warm = false;  // the engine has run with these shapes
};

void Executor::State::Run(const std::vector<const DLTensor*>& tensors, uint64_t number,
                          Trace* trace) {
  staging.Plan(tensors);
  auto stream = static_cast<StreamHandle>(TVMFFIEnvGetStream(kDLCUDA, device));
  if (IsDefault(stream) && staging.only_pageable()) {
    // No queued work can concern these tensors, so leave the stream that all threads share alone.
    stream = own_stream.get();
  } else if (IsCapturing(stream)) {
    if (trace) TVM_FFI_THROW(RuntimeError) << "a call cannot be timed while it is being captured";
    return JoinCapture(stream, number);
  }
  hidden.RaiseEarlier();
  try {
    Submit(stream, number, trace);
  } catch (...) {
    // `idle` may not cover what was queued, and the caller is about to free its tensors.
    Cu().StreamSynchronize(own_stream.get());
    Cu().StreamSynchronize(stream);
    replay.Forget();
    throw;
  }
  if (staging.uses_host() || trace) {
    hidden.RaiseLast();
    staging.Deliver();
  }
}

// Adds the engine to the caller's graph. Nothing runs now, and `idle` stays out of it: a capture
// may not wait for an event from outside, and one recorded inside is of no use afterwards.
void Executor::State::JoinCapture(StreamHandle stream, uint64_t number) {
  if (streams_weights) {
    TVM_FFI_THROW(RuntimeError) << "the stream is being captured, and TensorRT cannot be captured "
                                   "with weight_streaming";
  }
  staging.RequireInPlace();
  if (!warm) {
    TVM_FFI_THROW(RuntimeError) << "the stream is being captured, and TensorRT cannot be captured "
                                   "on its first run with new shapes: call the region once with "
                                   "these shapes before the capture";
  }
  if (!context->IsCapturable(own_stream.get())) {
    TVM_FFI_THROW(RuntimeError) << "the stream is being captured, and TensorRT cannot capture this "
                                   "engine, as where a loop or a branch depends on data";
  }
  replay.Forget();
  const std::vector<void*>& addresses = hidden.Among(staging.Place(idle));
  CaptureModeScope strict(kCaptureModeThreadLocal);
  staging.CopyIn(stream);  // only a cache whose update goes elsewhere
  hidden.Before(stream, number);
  context->Enqueue(addresses, stream);
  hidden.After(stream, idle, /*captured=*/true);
}

void Executor::State::Submit(StreamHandle stream, uint64_t number, Trace* trace) {
  if (replay.is_possible() && !streams_weights) staging.PinMoving();
  const std::vector<void*>& addresses = hidden.Among(staging.Place(idle));
  auto mark = [&](size_t i) {
    if (trace == nullptr) return;
    if (!marks[i]) marks[i] = MakeEvent(kEventDefault);
    Record(marks[i], stream);
  };
  TracedCall call;

  // All calls share the context's scratch memory and our buffers. Equal handles do not show that
  // the stream is the last call's: handles are reused, and one names a stream for each thread.
  Await(idle, stream);
  mark(0);
  staging.CopyIn(stream);
  hidden.Before(stream, number);
  mark(1);
  call.replayed = Launch(addresses, stream, trace && trace->with_layers ? &call.layers : nullptr);
  mark(2);
  staging.CopyOut(stream);
  hidden.After(stream, idle, /*captured=*/false);
  mark(3);
  Record(idle, stream);
  warm = true;

  if (staging.uses_host() || trace) Synchronize(idle);
  if (trace) {
    call.region = region;
    call.copy_in_ms = Milliseconds(marks[0], marks[1]);
    call.compute_ms = Milliseconds(marks[1], marks[2]);
    call.copy_out_ms = Milliseconds(marks[2], marks[3]);
    trace->calls.push_back(std::move(call));
  }
}

bool Executor::State::Replayed(ExecutionContext* engine, StreamHandle stream,
                               const std::function<void()>& work) {
  GraphExecHandle graph = replay.Find(engine, staging.all_addresses(), own_stream.get(), work);
  if (graph) Check(Cu().GraphLaunch(graph, stream), "launch the engine's graph");
  return graph != nullptr;
}

// Queues the engine in the order of `stream`, and then the copies of outputs over inputs.
// Returns whether the engine ran as a graph.
bool Executor::State::Launch(const std::vector<void*>& addresses, StreamHandle stream,
                             std::string* layers) {
  const bool has_own_graphs = context->has_own_graphs();
  auto copies = [this] { staging.CopyOverlapped(own_stream.get()); };
  auto all = [this, &addresses] {
    context->Enqueue(addresses, own_stream.get());
    staging.CopyOverlapped(own_stream.get());
  };
  if (layers || streams_weights) {
    replay.Forget();
  } else if (!has_own_graphs && Replayed(context.get(), stream, all)) {
    return true;
  }
  // TensorRT blocks the host when it is given a default stream, and TVM's usually is one.
  StreamHandle target = IsDefault(stream) ? own_stream.get() : stream;
  if (target != stream) {
    Record(handover, stream);
    Await(handover, target);
  }
  if (layers) {
    *layers = context->ProfileLayers(addresses, target);
  } else {
    Enqueue(addresses, target);
  }
  if (target != stream) {
    Record(handover, target);
    Await(handover, stream);
  }
  // TensorRT's own graph cannot hold the copies, so several of them get a graph to themselves.
  if (!(has_own_graphs && staging.overlaps() > 1 && Replayed(nullptr, stream, copies))) {
    staging.CopyOverlapped(stream);
  }
  return !layers && has_own_graphs;  // TensorRT does not tell whether it replayed one
}

// Another thread's wait for the whole device breaks a capture, TensorRT's own or ours just before.
// CUDA then keeps the error for TensorRT's next launch. An engine never reads what it writes over,
// so it can simply run again.
void Executor::State::Enqueue(const std::vector<void*>& addresses, StreamHandle stream) {
  constexpr int kRetries = 3;
  const bool near_capture = replay.capture_failed() || context->has_own_graphs();
  for (int retries = near_capture ? kRetries : 0;; --retries) {
    try {
      return context->Enqueue(addresses, stream);
    } catch (const ffi::Error& error) {
      RethrowIfInterrupt(error);
      if (retries == 0) throw;
    }
  }
}

Executor::Executor(int device, std::unique_ptr<ExecutionContext> context, size_t num_inputs,
                   std::string region, bool streams_weights, Hidden hidden)
    : state_(std::make_unique<State>(device, std::move(context), num_inputs, std::move(region),
                                     streams_weights, std::move(hidden))) {}

Executor::~Executor() {
  try {
    DeviceScope scope(state_->device);
    Cu().EventSynchronize(state_->idle.get());
    state_.reset();
  } catch (const ffi::Error&) {
    // The driver has shut down, as at the process's exit. TensorRT's destructors would crash.
    [[maybe_unused]] State* abandoned = state_.release();
  }
}

const std::vector<Dims>& Executor::SetShapes(const std::vector<Dims>& inputs, int profile) {
  State& state = *state_;
  if (state.has_shapes && inputs == state.input_shapes) return state.output_shapes;
  state.has_shapes = state.warm = false;  // a refusal may leave some of the shapes set
  state.replay.Forget();
  state.staging.ForgetMoves();
  if (profile != state.profile) {
    // TensorRT rewrites memory of the context, which earlier calls read and later ones need.
    Synchronize(state.idle);
    state.profile = -1;
    state.context->SelectProfile(profile, state.own_stream.get());
    Check(Cu().StreamSynchronize(state.own_stream.get()), "select a profile");
    state.profile = profile;
  }
  state.output_shapes = state.context->SetShapes(inputs);
  state.input_shapes = inputs;
  state.has_shapes = true;
  return state.output_shapes;
}

void Executor::Run(const std::vector<const DLTensor*>& tensors, uint64_t call) {
  state_->Run(tensors, call, Trace::Active());
}

std::string Executor::ProfileLayers(const std::vector<const DLTensor*>& tensors) {
  Trace trace(/*with_layers=*/true);
  state_->Run(tensors, 0, &trace);
  return std::move(trace.calls.back().layers);
}

bool Executor::IsFinished() const { return Cu().EventQuery(state_->idle.get()) != kNotReady; }

}  // namespace tvm_tensorrt::cuda
