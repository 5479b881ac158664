// The folder that TVM_TENSORRT_CACHE_DIR names. See docs/runtime.md.
#ifndef TVM_TENSORRT_CACHE_H_
#define TVM_TENSORRT_CACHE_H_

#include <optional>
#include <string>
#include <string_view>

namespace tvm_tensorrt {

// Trouble with the folder never fails a build or a run: it is a miss or a warning.
class EngineCache {
 public:
  // While it lives, other processes that want the same entry wait instead of building it too.
  // Only an economy: entries are whole without it.
  class Claim {
   public:
    Claim(const EngineCache& cache, const std::string& name);
    ~Claim();
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;

   private:
    std::string path_;
    int file_ = -1;
  };

  // With an empty folder name, every read misses and nothing is written.
  explicit EngineCache(std::string folder) : folder_(std::move(folder)) {}

  bool enabled() const { return !folder_.empty(); }

  // Nothing unless the file is whole and was written under this name.
  std::optional<std::string> Read(const std::string& name) const;
  void Write(const std::string& name, std::string_view content) const;

 private:
  std::string folder_;
};

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_CACHE_H_
