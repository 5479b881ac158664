// Which GPUs a portable plan serves. An architecture is named as nvcc names it: "sm_89".
#ifndef TVM_TENSORRT_GPUS_H_
#define TVM_TENSORRT_GPUS_H_

#include <algorithm>
#include <string>
#include <vector>

namespace tvm_tensorrt {

// Empty stands for TensorRT-RTX's default, which is all that it lists but sm_75.
using Gpus = std::vector<std::string>;

// From "Tesla T4 (sm_75)", as cuda::DescribeDevice gives it.
inline std::string ArchitectureOf(const std::string& card) {
  const size_t open = card.rfind('(');
  return open == card.npos ? "" : card.substr(open + 1, card.size() - open - 2);
}

inline bool RtxLists(const std::string& architecture) {
  for (const char* listed : {"sm_75", "sm_80", "sm_86", "sm_89", "sm_120", "sm_121"}) {
    if (architecture == listed) return true;
  }
  return false;
}

// Whether TensorRT-RTX supports this architecture, but not in a plan for `gpus`.
inline bool LeavesOut(const Gpus& gpus, const std::string& architecture) {
  if (gpus.empty()) return architecture == "sm_75";
  return RtxLists(architecture) && std::count(gpus.begin(), gpus.end(), architecture) == 0;
}

inline std::string GpusText(const Gpus& gpus) {
  std::string text;
  for (const std::string& gpu : gpus) text += (text.empty() ? "" : ", ") + gpu;
  return text;
}

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_GPUS_H_
