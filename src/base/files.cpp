#include "base/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <random>
#include <system_error>

#include "base/fail.hpp"

namespace tegula {
namespace {

namespace fs = std::filesystem;

constexpr mode_t owner_writes_all_read = 0644;

[[noreturn]] void fail_to(std::string_view action, const fs::path& path, int error = errno) {
  fail(ErrorCode::io, "cannot {} \"{}\": {}.", action, path.string(),
       std::generic_category().message(error));
}

class OpenFile {
 public:
  OpenFile(const fs::path& path, int flags)
      : descriptor_(open(path.c_str(), flags | O_CLOEXEC, owner_writes_all_read)) {}

  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  ~OpenFile() {
    if (is_open()) close(descriptor_);
  }

  bool is_open() const { return descriptor_ >= 0; }

  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

std::string read_all(const OpenFile& file, const fs::path& path, size_t max_bytes) {
  std::string bytes;
  std::array<char, 16384> chunk = {};
  while (bytes.size() <= max_bytes) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(file.descriptor(), chunk.data(), chunk.size()));
    if (count < 0) fail_to("read", path);
    if (count == 0) return bytes;
    bytes.append(chunk.data(), static_cast<size_t>(count));
  }
  fail(ErrorCode::io, "cannot read \"{}\": it is larger than the limit of {} bytes.", path.string(),
       max_bytes);
}

bool write_all(const OpenFile& file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(file.descriptor(), bytes.data(), bytes.size()));
    if (count < 0) return false;
    bytes.remove_prefix(static_cast<size_t>(count));
  }
  return fsync(file.descriptor()) == 0;
}

void require_trusted(const struct stat& status, const fs::path& path) {
  if (status.st_uid != geteuid() && status.st_uid != 0) {
    fail(ErrorCode::io,
         "\"{}\" is not trusted: it belongs to user {}.\n  Give it to this user or to root.",
         path.string(), status.st_uid);
  }
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    fail(ErrorCode::io, "\"{}\" is not trusted: other users can write to it.\n  Use chmod go-w.",
         path.string());
  }
}

}  // namespace

std::string read_file(const fs::path& path, size_t max_bytes) {
  const OpenFile file(path, O_RDONLY);
  if (!file.is_open()) fail_to("read", path);
  return read_all(file, path, max_bytes);
}

std::string read_trusted_file(const fs::path& path, size_t max_bytes) {
  // Opening a named pipe would block. Checking the open file leaves no moment to swap it.
  const OpenFile file(path, O_RDONLY | O_NONBLOCK);
  struct stat status = {};
  if (!file.is_open() || fstat(file.descriptor(), &status) != 0) fail_to("read", path);
  if (!S_ISREG(status.st_mode)) {
    fail(ErrorCode::io, "cannot read \"{}\": it is not a regular file.", path.string());
  }
  require_trusted(status, path);
  return read_all(file, path, max_bytes);
}

void write_file_atomically(const fs::path& path, std::string_view bytes) {
  const fs::path temporary = fmt::format("{}.{:08x}.tmp", path.string(), std::random_device()());
  const OpenFile file(temporary, O_WRONLY | O_CREAT | O_EXCL);
  if (!file.is_open()) fail_to("write", path);
  if (!write_all(file, bytes) || rename(temporary.c_str(), path.c_str()) != 0) {
    const int error = errno;
    unlink(temporary.c_str());
    fail_to("write", path, error);
  }
}

void require_trusted_folder(const fs::path& folder) {
  struct stat status = {};
  if (stat(folder.c_str(), &status) != 0) fail_to("open", folder);
  if (!S_ISDIR(status.st_mode)) fail_to("open", folder, ENOTDIR);
  require_trusted(status, folder);
}

void create_private_folder(const fs::path& folder) {
  fs::path prefix;
  for (const fs::path& part : folder) {
    prefix /= part;
    if (access(prefix.c_str(), F_OK) == 0) continue;
    if (mkdir(prefix.c_str(), S_IRWXU) != 0 && errno != EEXIST) fail_to("create", prefix);
  }
  require_trusted_folder(folder);
}

}  // namespace tegula
