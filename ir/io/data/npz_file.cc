#include "ir/io/data/npz_file.h"

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "ir/io/data/tensor_file.h"
#include "miniz/miniz.h"

namespace lathe {
namespace {

absl::Status MakeArchiveError(mz_zip_archive& archive) {
  return absl::InvalidArgumentError(
      absl::StrCat("the .npz archive cannot be read: ",
                   mz_zip_get_error_string(mz_zip_get_last_error(&archive))));
}

}  // namespace

absl::StatusOr<std::map<std::string, Tensor>> ParseNpz(std::string_view bytes) {
  mz_zip_archive archive = {};
  if (!mz_zip_reader_init_mem(&archive, bytes.data(), bytes.size(), 0))
    return MakeArchiveError(archive);
  const absl::Cleanup close_archive = [&] { mz_zip_reader_end(&archive); };
  std::map<std::string, Tensor> arrays;
  for (mz_uint i = 0; i < mz_zip_reader_get_num_files(&archive); ++i) {
    mz_zip_archive_file_stat entry;
    if (!mz_zip_reader_file_stat(&archive, i, &entry))
      return MakeArchiveError(archive);
    size_t size = 0;
    const std::unique_ptr<void, decltype(&mz_free)> data(
        mz_zip_reader_extract_to_heap(&archive, i, &size, 0), mz_free);
    if (data == nullptr) return MakeArchiveError(archive);
    const std::string name(absl::StripSuffix(entry.m_filename, ".npy"));
    absl::StatusOr<Tensor> array =
        ParseNpy({static_cast<const char*>(data.get()), size});
    if (!array.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat("array '", name, "': ", array.status().message()));
    }
    arrays.insert_or_assign(name, *std::move(array));
  }
  return arrays;
}

}  // namespace lathe
