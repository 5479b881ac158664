// The bytes that stand for a region in an exported library. See docs/export-format.md.
#ifndef TVM_TENSORRT_EXPORT_H_
#define TVM_TENSORRT_EXPORT_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "build/network.h"

namespace tvm_tensorrt {

// Bytes that are shared, never copied.
struct Blob {
  std::string_view bytes;
  std::shared_ptr<const void> owner;

  static Blob From(std::string content) {
    auto owner = std::make_shared<const std::string>(std::move(content));
    return {*owner, owner};
  }
};

// A built engine, and what it was built for.
struct Plan {
  Blob blob;
  Range range;
  BuildOptions options;
  std::string flavour;
  std::string version;
  std::string gpu;  // "" where the plan is portable
};

// Has a source, a plan or both.
struct RegionContents {
  Signature signature;
  std::shared_ptr<const GraphSource> source;
  std::optional<Plan> plan;
};

std::string WriteExport(const RegionContents& contents);

// The constants and the plan are views of `blob`.
RegionContents ReadExport(Blob blob);

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_EXPORT_H_
