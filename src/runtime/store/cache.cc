#include "store/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <filesystem>
#include <random>
#include <thread>

#include "errors.h"
#include "gil.h"
#include "store/digest.h"

namespace tvm_tensorrt {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::string_view kPartial = ".tvm-tensorrt-partial-";

class File {
 public:
  File(const std::string& path, int flags) : fd_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  ~File() {
    if (fd_ >= 0) close(fd_);
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  int fd() const { return fd_; }

  bool Read(std::string* into) { return Transfer(read, into->data(), into->size()); }
  bool Write(std::string_view bytes) { return Transfer(write, bytes.data(), bytes.size()); }

 private:
  template <typename Call, typename Byte>
  bool Transfer(Call call, Byte* data, size_t size) {
    for (size_t done = 0; done < size;) {
      const ssize_t count = call(fd_, data + done, size - done);
      if (count == 0 || (count < 0 && errno != EINTR)) return false;
      if (count > 0) done += count;
    }
    return true;
  }

  int fd_;
};

// An entry is these lines, the digest of its content on a line, and the content.
std::string Heading(const std::string& name, size_t size) {
  std::string digits = std::to_string(size);
  return "tvm-tensorrt cache 1\n" + name + "\n" + digits.insert(0, 20 - digits.size(), '0') + "\n";
}

std::string Checksum(std::string_view content) { return Digest().Add(content).Hex() + "\n"; }

// Clears away what writers left behind when they were killed.
void RemoveStalePartials(const std::string& folder) {
  std::error_code error, ignored;
  for (fs::directory_iterator file(folder, error), end; !error && file != end;
       file.increment(error)) {
    if (file->path().filename().string().rfind(kPartial, 0) == 0 &&
        file->last_write_time(ignored) < fs::file_time_type::clock::now() - 24h) {
      unlink(file->path().c_str());
    }
  }
}

}  // namespace

EngineCache::Claim::Claim(const EngineCache& cache, const std::string& name) {
  if (!cache.enabled()) return;
  std::error_code ignored;
  fs::create_directories(cache.folder_, ignored);
  path_ = cache.folder_ + "/" + name + ".lock";
  file_ = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
  // The system frees a dead holder's lock. The deadline is for one that is stopped or stuck.
  const auto deadline = std::chrono::steady_clock::now() + 10min;
  while (file_ >= 0 && flock(file_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
         std::chrono::steady_clock::now() < deadline) {
    WaitWithoutGil([] { std::this_thread::sleep_for(20ms); });
    if (TVMFFIEnvCheckSignals() != 0) {
      close(file_);
      throw ffi::EnvErrorAlreadySet();
    }
  }
}

EngineCache::Claim::~Claim() {
  if (file_ < 0) return;
  unlink(path_.c_str());
  flock(file_, LOCK_UN);  // Closing is not enough where a forked child shares the descriptor.
  close(file_);
}

std::optional<std::string> EngineCache::Read(const std::string& name) const {
  if (!enabled()) return std::nullopt;
  const std::string path = folder_ + "/" + name;
  File file(path, O_RDONLY | O_NONBLOCK);  // Opening a pipe must not hang.
  struct stat status;
  if (file.fd() < 0 || fstat(file.fd(), &status) != 0) return std::nullopt;

  std::string heading(Heading(name, 0).size(), '\0');
  std::string checksum(Digest::kHexLength + 1, '\0');
  if (S_ISREG(status.st_mode) && file.Read(&heading) && file.Read(&checksum)) {
    const size_t size = status.st_size - heading.size() - checksum.size();
    if (heading == Heading(name, size)) {
      std::string content(size, '\0');
      if (file.Read(&content) && checksum == Checksum(content)) return content;
    }
  }
  Warn(Text("the engine cache's file ", path, " is cut, damaged or foreign, and will be rebuilt"));
  unlink(path.c_str());
  return std::nullopt;
}

void EngineCache::Write(const std::string& name, std::string_view content) const {
  if (!enabled()) return;
  std::error_code error;
  fs::create_directories(folder_, error);
  if (!error) {
    RemoveStalePartials(folder_);
    // Processes in different containers can have one id.
    const std::string partial = Text(folder_, "/", kPartial, getpid(), "-", std::random_device()());
    const std::string path = folder_ + "/" + name;
    const std::string heading = Heading(name, content.size()) + Checksum(content);
    File file(partial, O_WRONLY | O_CREAT | O_EXCL);
    // No fsync: what a power cut leaves fails its checksum.
    if (file.fd() >= 0 && file.Write(heading) && file.Write(content) &&
        rename(partial.c_str(), path.c_str()) == 0) {
      return;
    }
    error.assign(errno, std::generic_category());
    if (file.fd() >= 0) unlink(partial.c_str());
  }
  Warn(Text("cannot write to the engine cache in ", folder_,
            " (TVM_TENSORRT_CACHE_DIR): ", error.message(), ". The result is not affected"));
}

}  // namespace tvm_tensorrt
