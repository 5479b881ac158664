// Plans and TensorRT's own caches, kept on disk between processes. See docs/reference/runtime.md.
#ifndef TVM_TENSORRT_CACHE_H_
#define TVM_TENSORRT_CACHE_H_

#include <cstdint>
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

  // Every read misses, and nothing is written.
  EngineCache() = default;
  // A folder that the user named. With no limit in bytes, nothing in it is ever dropped.
  EngineCache(std::string folder, std::optional<uintmax_t> limit)
      : folder_(std::move(folder)), limit_(limit) {}
  // The default, in the user's own cache folder.
  static EngineCache OfUser(std::optional<uintmax_t> limit);

  bool enabled() const { return !folder_.empty(); }
  bool is_default() const { return is_default_; }

  // Nothing unless the file is whole and was written under this name.
  std::optional<std::string> Read(const std::string& name) const;
  void Write(const std::string& name, std::string_view content) const;

 private:
  // Why the folder cannot be used, or "". Makes it if need be.
  std::string Prepare() const;
  std::string Store(const std::string& name, std::string_view content) const;

  std::string folder_;
  std::optional<uintmax_t> limit_;
  bool is_default_ = false;
};

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_CACHE_H_
