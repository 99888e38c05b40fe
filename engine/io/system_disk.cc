#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "io/error.h"
#include "io/system_file.h"
#include "io/write_queues.h"
#include "spool/disk.h"

namespace spool {
namespace {

struct FileSystemType {
  uint32_t magic;  // From statfs(2).
  const char* name;
};
constexpr std::array<FileSystemType, 8> kNetworkFileSystems{{
    {0x6969, "NFS"},
    {0x517B, "SMB"},
    {0xFE534D42, "SMB"},
    {0xFF534D42, "CIFS"},
    {0x65735546, "FUSE"},
    {0x01021997, "9P"},
    {0x00C36400, "Ceph"},
    {0x5346414F, "AFS"},
}};

class SystemDisk final : public Disk {
 public:
  Result<std::unique_ptr<File>> open(const std::string& path, Open mode) override {
    return io::SystemFile::open(path, mode);
  }

  Result<std::vector<std::string>> list(const std::string& directory) override {
    std::vector<std::string> names;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(directory, error), end; !error && entry != end;
         entry.increment(error)) {
      names.push_back(entry->path().filename());
    }
    if (error) return fail_errno(error.value(), "list", directory);
    return names;
  }

  Result<void> make_directory(const std::string& path) override {
    if (mkdir(path.c_str(), 0777) != 0 && errno != EEXIST) return fail_errno(errno, "create", path);
    return {};
  }

  Result<void> rename(const std::string& from, const std::string& to) override {
    if (std::rename(from.c_str(), to.c_str()) != 0) return fail_errno(errno, "rename", from);
    return {};
  }

  Result<void> remove(const std::string& path) override {
    if (unlink(path.c_str()) != 0 && errno != ENOENT) return fail_errno(errno, "remove", path);
    return {};
  }

  std::optional<std::string> network_file_system(const std::string& directory) override {
    struct statfs status{};
    if (statfs(directory.c_str(), &status) != 0) return std::nullopt;
    for (const FileSystemType& type : kNetworkFileSystems) {
      if (type.magic == static_cast<uint32_t>(status.f_type)) return type.name;
    }
    return std::nullopt;
  }

  Result<std::unique_ptr<WriteQueue>> make_queue(Queue kind) override {
    return kind == Queue::uring ? io::make_uring_queue() : io::make_pwrite_queue();
  }
};

}  // namespace

Disk& system_disk() {
  // Never destroyed, so that a store in a static variable can still close.
  static auto* const disk = new SystemDisk;
  return *disk;
}

}  // namespace spool
