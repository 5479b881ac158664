// The bytes that stand for a region in an exported library. See docs/library.md.
#ifndef TVM_TENSORRT_EXPORT_H_
#define TVM_TENSORRT_EXPORT_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "build/network.h"

namespace tvm_tensorrt {

// A serialized engine, and what it was built for.
struct Plan {
  Blob blob;
  Range range;
  Options options;  // after the environment and the GPU have had their say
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
