#include "ir/io/file/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace lathe {
namespace {

// A page fault maps its neighbours too, up to a huge page.
constexpr size_t kFaultSpan = size_t{2} << 20;

// Pages of a mapped file, which the destructor releases.
class PageSpan {
 public:
  PageSpan(const MappedFile& source, std::string_view pages)
      : source_(source.weak_from_this()), pages_(pages) {}
  PageSpan(const PageSpan&) = delete;
  PageSpan& operator=(const PageSpan&) = delete;
  ~PageSpan() {
    if (const auto mapped = source_.lock())
      madvise(const_cast<char*>(pages_.data()), pages_.size(), MADV_DONTNEED);
  }

  bool HasPages(std::string_view pages) const {
    return pages.data() == pages_.data() && !source_.expired();
  }

 private:
  std::weak_ptr<const MappedFile> source_;
  std::string_view pages_;
};

// Reads come in runs, so each thread keeps the last spans that it has read.
void SchedulePageRelease(const MappedFile& source, std::string_view pages) {
  thread_local std::array<std::optional<PageSpan>, 2> recent;
  thread_local size_t oldest = 0;
  for (const std::optional<PageSpan>& span : recent) {
    if (span && span->HasPages(pages)) return;
  }
  recent[oldest++ % recent.size()].emplace(source, pages);
}

class MappedFileStorage final : public Storage {
 public:
  MappedFileStorage(std::shared_ptr<const MappedFile> source,
                    std::string_view part, size_t head_bytes)
      : source_(std::move(source)), part_(part), head_bytes_(head_bytes) {}

  Bytes Read(size_t offset, size_t size) const override {
    if (offset + size > head_bytes_) return ReadMapped(offset, size);
    std::call_once(copied_, [&] {
      head_ = Bytes::Own(std::string(ReadMapped(0, head_bytes_).view));
    });
    return {head_.view.substr(offset, size), head_.owner};
  }

 private:
  Bytes ReadMapped(size_t offset, size_t size) const {
    const std::string_view view = part_.substr(offset, size);
    const auto release_pages = [source = source_, view](const void*) {
      source->ReleasePages(view);
    };
    return {view, std::shared_ptr<const void>(view.data(), release_pages)};
  }

  std::shared_ptr<const MappedFile> source_;
  std::string_view part_;
  // Passes read small tensors, and the start of large ones, repeatedly. A copy
  // avoids the page faults.
  size_t head_bytes_;
  mutable std::once_flag copied_;
  mutable Bytes head_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const MappedFile>> MappedFile::Open(
    const std::string& path) {
  // O_NONBLOCK, since opening a pipe would otherwise wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, path);
  const absl::Cleanup closer = [&] { close(descriptor); };
  struct stat status = {};
  if (fstat(descriptor, &status) != 0) return absl::ErrnoToStatus(errno, path);
  if (!S_ISREG(status.st_mode)) {
    return absl::InvalidArgumentError(absl::StrCat(
        path, S_ISDIR(status.st_mode) ? ": is a directory"
                                      : ": is not a regular file"));
  }
  std::shared_ptr<MappedFile> source(new MappedFile);
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return source;
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (start == MAP_FAILED) return absl::ErrnoToStatus(errno, path);
  source->bytes_ = {static_cast<const char*>(start), size};
  source->mapped_ = true;
  return source;
}

std::shared_ptr<const MappedFile> MappedFile::FromString(std::string bytes) {
  std::shared_ptr<MappedFile> source(new MappedFile);
  source->owned_ = std::move(bytes);
  source->bytes_ = source->owned_;
  return source;
}

MappedFile::~MappedFile() {
  if (mapped_) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

std::shared_ptr<const Storage> MappedFile::CreateStorage(
    std::string_view part) const {
  constexpr size_t kSmallBytes = size_t{16} << 10;
  const bool whole = part.size() <= kSmallBytes &&
                     (copy_budget_bytes_ -= std::ssize(part)) >= 0;
  const size_t head =
      whole ? part.size()
            : std::min(part.size(), Tensor::kComparisonPrefixBytes);
  return std::make_shared<MappedFileStorage>(shared_from_this(), part,
                                             mapped_ ? head : 0);
}

void MappedFile::ReleasePages(std::string_view part) const {
  if (!mapped_ || part.empty()) return;
  // Spans start at aligned addresses, which a mapping need not.
  const size_t skew = reinterpret_cast<uintptr_t>(bytes_.data()) % kFaultSpan;
  const auto get_pages = [&](size_t first_span, size_t end_span) {
    const size_t begin = std::max(first_span * kFaultSpan, skew) - skew;
    return bytes_.substr(begin, end_span * kFaultSpan - skew - begin);
  };
  const size_t offset = skew + (part.data() - bytes_.data());
  const size_t first = offset / kFaultSpan;
  const size_t last = (offset + part.size() - 1) / kFaultSpan;
  if (last > first) {
    const PageSpan finished(*this, get_pages(first, last));
  }
  SchedulePageRelease(*this, get_pages(last, last + 1));
}

std::string_view StripByteOrderMark(std::string_view text) {
  return absl::StripPrefix(text, "\xEF\xBB\xBF");
}

}  // namespace lathe
