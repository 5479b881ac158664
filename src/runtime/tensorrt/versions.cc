#include "tensorrt/versions.h"

#include <tvm/ffi/function.h>

#include <cstdio>
#include <filesystem>

#include "cuda/device.h"

namespace tvm_tensorrt {
namespace {

namespace fs = std::filesystem;

constexpr size_t kAny = SIZE_MAX;

struct Feature {
  const char* name;
  int major, minor;
};

constexpr Feature kFeatures[] = {
#include "generated/tensorrt_since.inc"
};

// Whether a layer of the block, or of one within it, is of this kind or gives this dtype.
bool Uses(const Field& block, const std::string& name) {
  const auto layers = block.Find("layers");
  for (const Field& layer : layers ? layers->Items(kAny) : std::vector<Field>()) {
    if (layer["kind"].String() == name) return true;
    for (const Field& output : layer["outputs"].Items(kAny)) {
      if (output["dtype"].String() == name) return true;
    }
    const auto blocks = layer.Find("blocks");
    for (const Field& inner : blocks ? blocks->Items(kAny) : std::vector<Field>()) {
      if (Uses(inner, name)) return true;
    }
  }
  return false;
}

// CUDA's major version, or 0 where the library is no wheel's. Only pip's record beside the library
// tells. The wheels for both versions write the same files, so the one installed last counts.
int CudaOfWheel(const DriverInfo& info) {
  if (info.folder.empty()) return 0;
  const std::string prefix = info.flavour + "_cu";
  int version = 0;
  auto latest = fs::file_time_type::min();
  std::error_code error, ignored;
  for (fs::directory_iterator file(info.folder + "/..", error), end; !error && file != end;
       file.increment(error)) {
    const std::string name = file->path().filename().string();
    if (name.rfind(prefix, 0) != 0 || name.find("_libs-") == name.npos) continue;
    if (const auto installed = file->last_write_time(ignored); installed > latest) {
      latest = installed;
      version = std::atoi(name.c_str() + prefix.size());
    }
  }
  return version;
}

[[noreturn]] void FailAsTooOld(const DriverInfo& info, const std::string& needed) {
  const int version = cuda::DriverVersion();
  const std::string install = Text("pip install \"tvm-tensorrt[",
                                   info.flavour == "tensorrt" ? "tensorrt" : "rtx", "-cu12]\"");
  Fail("the NVIDIA driver supports CUDA ", version / 1000, ".", version % 1000 / 10, ", but ",
       info.flavour, " ", info.version, " needs ", needed, ". Update the driver to release 580 or ",
       "later, or ", version < 12000 ? "to release 525 or later and " : "", "run ", install);
}

}  // namespace

bool Lacks(const DriverInfo& info, std::string_view feature) {
  const std::string& text = info.headers.empty() ? info.version : info.headers;
  std::pair<int, int> version;
  if (info.flavour != "tensorrt" ||
      std::sscanf(text.c_str(), "%d.%d", &version.first, &version.second) != 2) {
    return false;
  }
  for (const auto& [name, major, minor] : kFeatures) {
    if (name == feature) return version < std::pair(major, minor);
  }
  return false;
}

void RequireFeatures(const Network& network, const DriverInfo& info) {
  for (const auto& [name, major, minor] : kFeatures) {
    if (!Lacks(info, name)) continue;
    if (!Uses(Field(network.document, "network"), name)) continue;
    Fail("it uses ", name, ", which TensorRT has from ", major, ".", minor, " on, and this is ",
         info.version, ". Compile the model on this machine, which leaves that part to TVM");
  }
}

void RequireRecentDriver(const DriverInfo& info) {
  const int needed = CudaOfWheel(info);
  if (cuda::DriverVersion() / 1000 < needed) FailAsTooOld(info, Text("CUDA ", needed));
}

void ThrowIfDriverRefused(const ffi::Error& error, const DriverInfo& info) {
  // CUDA's error 35 is cudaErrorInsufficientDriver.
  if (Mentions(error.message(), {"driver version is insufficient", "failure with error: 35"}) &&
      cuda::WhyUnavailable().empty()) {
    FailAsTooOld(info, Text("a newer one (", error.message(), ")"));
  }
}

}  // namespace tvm_tensorrt
