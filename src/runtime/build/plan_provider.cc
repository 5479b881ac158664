#include "build/plan_provider.h"

#include <chrono>

#include "build/fallbacks.h"
#include "build/progress.h"
#include "cuda/device.h"
#include "errors.h"
#include "store/cache.h"
#include "store/digest.h"
#include "tensorrt/versions.h"

namespace tvm_tensorrt {
namespace {

// Part of every key, since a release may resolve one graph to another network.
constexpr const char* kRelease = TVM_TENSORRT_VERSION;

// The error that `body` threw, if it threw one.
template <typename Body>
std::optional<ffi::Error> Attempt(Body&& body) {
  try {
    body();
    return std::nullopt;
  } catch (const ffi::Error& error) {
    RethrowIfInterrupt(error);
    return error;
  }
}

bool IsOutOfMemory(const ffi::Error& error) {
  return error.kind() == "MemoryError" || MentionsLackOfMemory(error.message());
}

}  // namespace

// One request, from the cheapest source of a plan to the dearest.
class PlanProvider::Search {
 public:
  Search(PlanProvider* provider, const Request& request, const Use& use)
      : provider_(*provider),
        contents_(provider->contents_),
        request_(request),
        use_(use),
        info_(request.builder.Info()),
        options_(OptionsForCard(request.environment.Override(contents_.signature.options))),
        cache_(request.environment.cache) {}

  void Run() {
    if (!contents_.source) return UseOnlyPlan();
    if (UseHeld(provider_.latest_) || UseHeld(contents_.plan)) return;
    if (UseHeld(provider_.too_large_)) {
      provider_.latest_ = std::exchange(provider_.too_large_, std::nullopt);
      return;
    }

    const auto candidates =
        provider_.policy_.Candidates(request_.sizes, request_.environment.multi_engine);
    // All are looked up before any is built, or a warm process would repeat the refused builds.
    for (const auto& candidate : candidates) {
      if (UseCached(candidate)) return;
    }
    const EngineCache::Claim claim(KeepsPlans() ? cache_ : EngineCache(),
                                   PlanEntry(candidates.front().range));
    for (const auto& candidate : candidates) {
      if (UseCached(candidate)) return;  // Another process may have built it meanwhile.
    }
    std::optional<ffi::Error> error;
    for (const auto& candidate : candidates) {
      if (const auto known = too_large_.find(PlanEntry(candidate.range));
          known != too_large_.end()) {
        error = known->second;
        continue;
      }
      if (!std::exchange(announced_, true)) {
        RequireFeatures(NetworkFor(candidate.range), info_);
        Announce();
      }
      const bool tentative = &candidate != &candidates.back();
      std::optional<Plan> plan;
      error = Attempt([&] { plan = PlanOf(candidate, Build(candidate.range, tentative)); });
      if (error) {
        ThrowIfDriverRefused(*error, info_);
        ThrowIfCardRefused(*error, nullptr);
        if (Mentions(error->message(), {"for turing (sm75)"})) {
          Fail(error->message(), ". On sm_75, TensorRT-RTX computes matrix products in fp16 only: ",
               "compile with use_fp16=True, or install tvm-tensorrt[tensorrt] on that machine");
        }
        continue;
      }
      error = UseNew(candidate, *plan);
      if (!error) return;
      if (!IsOutOfMemory(*error)) break;  // No tighter range would load either.
      if (!tentative) provider_.too_large_ = std::move(plan);
    }
    throw *error;  // That of the tightest range, which blames the request and not the headroom.
  }

 private:
  Options OptionsForCard(Options options) const {
    const std::string architecture = ArchitectureOf(request_.card);
    if (!info_.portable) {
      options.gpus.clear();  // Such a TensorRT builds for the GPU at hand.
    } else if (LeavesOut(options.gpus, architecture)) {
      options.gpus = {architecture};
    }
    return options;
  }

  // Why the library's own plan is of no use on this machine, or "" where it is.
  std::string Mismatch() const {
    if (!contents_.plan || provider_.latest_) return "";
    const Plan& stored = *contents_.plan;
    if (stored.flavour != info_.flavour) {
      return Text("its plan is from ", stored.flavour, ", and this process uses ", info_.flavour);
    }
    if (stored.gpu != request_.gpu) {
      return Text("its plan was tuned for ", stored.gpu, ", and this is ", request_.gpu);
    }
    const std::string architecture = ArchitectureOf(request_.card);
    if (!info_.portable || !LeavesOut(stored.options.gpus, architecture)) return "";
    return Text("its plan leaves out ", request_.card, ". Compile with '", architecture,
                "' in gpus");
  }

  // A call is about to wait for a build. Where the library's plan should have served, that warns.
  void Announce() const {
    if (request_.compiling) return;
    const std::string region = Text("TensorRT region '", contents_.signature.name, "': ");
    const char* wait = info_.portable ? "" : " (this can take minutes)";
    const std::string fault = refusal_.empty() ? Mismatch() : refusal_;
    if (!fault.empty()) return Warn(Text(region, "rebuilding", wait, ", since ", fault));

    const std::optional<Plan>& held = provider_.latest_ ? provider_.latest_ : contents_.plan;
    const char* why = !held                                         ? "it has no plan yet"
                      : PlanKey(held->options) != PlanKey(options_) ? "its plan has other settings"
                      : held->gpu != request_.gpu                   ? "its plan is for another GPU"
                                                  : "its plan does not take these shapes, which "
                                                    "shape_ranges could cover";
    Note(Text(region, "building an engine", wait, ", since ", why));
  }

  // `plan` is the one that failed to load, or null where a build failed. A card that NVIDIA does
  // not list is still tried, since which are refused differs between releases.
  void ThrowIfCardRefused(const ffi::Error& error, const Plan* plan) {
    if (info_.flavour != "tensorrt_rtx") return;
    const bool said = Mentions(error.message(), {"support this compute capability"});
    std::string card = request_.card;
    if (said && card.empty() && cuda::WhyUnavailable().empty()) {
      card = cuda::DescribeDevice(cuda::ChooseDevice({}));
    }
    if (card.empty() || (plan && LeavesOut(plan->options.gpus, ArchitectureOf(card)))) return;
    const bool implied = plan && plan->flavour == info_.flavour && plan->version == info_.version &&
                         !RtxLists(ArchitectureOf(card)) && !IsOutOfMemory(error);
    if (!said && !implied) return;
    if (plan) provider_.latest_ = *plan;  // So the next call fails without a build.
    Fail("TensorRT-RTX ", info_.version, " refuses this GPU, ", card,
         ". Run pip install \"tvm-tensorrt[tensorrt]\" for a TensorRT that serves it",
         contents_.source ? "" : ", and compile the model again", ". The cause: ", error.message());
  }

  // Why the plan was not taken. Throws where no plan would be.
  std::optional<ffi::Error> Offer(const Plan& plan) {
    auto error = Attempt([&] {
      use_(plan, [&]() -> std::optional<Network> {
        if (!contents_.source) return std::nullopt;
        return NetworkFor(plan.range);
      });
    });
    if (!error) return std::nullopt;
    ThrowIfDriverRefused(*error, info_);
    ThrowIfCardRefused(*error, &plan);
    if (!IsOutOfMemory(*error)) return error;
    return ffi::Error(error->kind(),
                      "it ran out of memory while loading its plan: " + error->message(), "");
  }

  void UseOnlyPlan() {
    const Plan& plan = *contents_.plan;
    if (!plan.range.Contains(request_.sizes)) Refuse("the shapes are outside the plan's range");
    if (auto error = Offer(plan)) {
      if (IsOutOfMemory(*error)) throw *error;
      const std::string architecture = ArchitectureOf(request_.card);
      const bool left_out = plan.gpu.empty() && LeavesOut(plan.options.gpus, architecture);
      Fail("its plan, from ", plan.flavour, " ", plan.version,
           ", cannot be loaded: ", error->message(),
           ". It was compiled with export='plan', so there is no graph to ", "rebuild it from",
           left_out ? Text(". The plan leaves out ", request_.card, ": compile with '",
                           architecture, "' in gpus")
                    : "");
    }
    ForEachOption([&](const OptionInfo& info, auto member) {
      if (*info.variable == '\0' || info.scope < Scope::kPlan) return;
      if (plan.options.*member == options_.*member) return;
      Warn(Text("TensorRT region '", contents_.signature.name, "' was compiled with ",
                "export='plan', so ", info.variable, " must stay as it was then, and is ignored"));
    });
  }

  bool UseHeld(const std::optional<Plan>& plan) {
    if (!plan || PlanKey(plan->options) != PlanKey(options_) ||
        !provider_.policy_.Serves(plan->range, request_.sizes, request_.environment.multi_engine)) {
      return false;
    }
    // TensorRT would load a plan tuned for another GPU of the same architecture, but run slower.
    if (plan->flavour != info_.flavour || plan->gpu != request_.gpu) return false;
    auto error = Offer(*plan);
    if (!error) return true;
    if (IsOutOfMemory(*error)) throw *error;  // A new build would give the same plan.
    refusal_ = Text("the plan from ", plan->flavour, " ", plan->version,
                    " was refused: ", error->message());
    return false;
  }

  bool UseCached(const RangePolicy::Candidate& candidate) {
    const std::string entry = PlanEntry(candidate.range);
    if (!KeepsPlans() || refused_entries_.count(entry) != 0) return false;
    std::optional<std::string> bytes = cache_.Read(entry);
    if (!bytes) return false;
    if (auto error = UseNew(candidate, PlanOf(candidate, Blob::From(std::move(*bytes))))) {
      if (IsOutOfMemory(*error)) too_large_.emplace(entry, *error);
      refused_entries_.insert(entry);
      return false;
    }
    ++provider_.stats_.cache_hits;
    return true;
  }

  Plan PlanOf(const RangePolicy::Candidate& candidate, Blob blob) const {
    return {std::move(blob), candidate.range, options_, info_.flavour, info_.version, request_.gpu};
  }

  std::optional<ffi::Error> UseNew(const RangePolicy::Candidate& candidate, Plan plan) {
    if (auto error = Offer(plan)) return error;
    provider_.policy_.Accept(candidate);
    provider_.latest_ = std::move(plan);
    return std::nullopt;
  }

  Blob Build(const Range& range, bool tentative) {
    Network network = NetworkFor(range);
    if (tentative) network.document.Set("tentative", true);
    const std::string timing_entry = BuilderDigest().Hex() + ".timing";
    const std::string known_timings = cache_.Read(timing_entry).value_or("");
    std::string timings = known_timings;
    Blob plan;

    BuildStats& stats = provider_.stats_;
    BeginBuildProgress(/*slow=*/!info_.portable);
    const auto start = std::chrono::steady_clock::now();
    auto error = Attempt([&] { plan = request_.builder.Build(network, &timings); });
    stats.seconds +=
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    ++(error ? stats.refused_builds : stats.builds);
    if (error) throw *error;

    if (KeepsPlans()) cache_.Write(PlanEntry(range), plan.bytes);
    if (!timings.empty() && timings != known_timings) cache_.Write(timing_entry, timings);
    return plan;
  }

  Network NetworkFor(const Range& range) {
    if (!network_) network_ = Resolve(WithFallbacks(contents_.source->graph, info_), options_);
    return WithRange(*network_, contents_.signature, range);
  }

  Digest BuilderDigest() const {
    return Digest().AddPart(info_.flavour).AddPart(info_.version).AddPart(request_.gpu);
  }

  // A plan that is built while compiling goes into the library, so the default cache needs no copy.
  bool KeepsPlans() const {
    return cache_.enabled() && !(request_.compiling && cache_.is_default());
  }

  // A grown range's best shape is whichever came first. It is left out, so that a process whose
  // first shape is another still finds the plan. A user's profile is in the graph's text.
  std::string PlanEntry(const Range& range) {
    if (!KeepsPlans()) return "";
    if (provider_.source_digest_.empty()) {
      Digest digest;
      digest.AddPart(contents_.source->text);
      for (const ffi::Tensor& data : contents_.source->constants) digest.AddPart(BytesOf(data));
      provider_.source_digest_ = digest.Hex();
    }
    const std::string variant =
        Text(kRelease, " ", ShapeText(range.min), ShapeText(range.max), PlanKey(options_));
    return BuilderDigest().AddPart(provider_.source_digest_).AddPart(variant).Hex() + ".plan";
  }

  PlanProvider& provider_;
  const RegionContents& contents_;
  const Request& request_;
  const Use& use_;
  const DriverInfo& info_;
  const Options options_;
  const EngineCache cache_;
  std::optional<Network> network_;
  std::unordered_set<std::string> refused_entries_;
  std::unordered_map<std::string, ffi::Error> too_large_;  // those refused for lack of memory
  std::string refusal_;                                    // of a plan in memory
  bool announced_ = false;
};

PlanProvider::PlanProvider(RegionContents contents)
    : contents_(std::move(contents)), policy_(contents_.signature) {
  if (contents_.plan) policy_.Accept({contents_.plan->range});
}

void PlanProvider::Provide(const Request& request, const Use& use) {
  Search(this, request, use).Run();
}

void PlanProvider::Embed(const Request& request) {
  const Gpus& gpus = contents_.signature.options.gpus;
  const DriverInfo& info = request.builder.Info();
  if (!info.portable && !gpus.empty() && gpus != Gpus{ArchitectureOf(request.gpu)}) {
    Fail("gpus asks for ", GpusText(gpus), ", but ", info.flavour, " ", info.version,
         " builds only for the GPU at hand, ", request.gpu,
         ". Leave gpus out, or compile with tvm-tensorrt[rtx] alone");
  }
  std::optional<Plan> found;
  Provide(request, [&](const Plan& plan, const auto&) { found = plan; });
  contents_.plan = std::move(found);
  latest_.reset();
}

}  // namespace tvm_tensorrt
