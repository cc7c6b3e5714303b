// Two files cannot be replaced at once. So the weights first get an unused
// name, and a model that refers to it replaces the old one. That is a complete
// result. If the old model's data file had a preferred name, the weights then
// take that name over, and the model is replaced once more.

#include "ir/io/model_writer.h"

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/io/export_as_onnx.h"
#include "ir/io/file/atomic_file.h"
#include "ir/io/file/file_system.h"
#include "ir/io/model_io.h"
#include "ir/io/onnx/export.h"
#include "ir/io/onnx/message_encoder.h"

namespace lathe {
namespace {

namespace fs = std::filesystem;

std::string GetDataPath(const std::string& model_path, int index) {
  return index == 0 ? model_path + ".data"
                    : absl::StrCat(model_path, ".", index, ".data");
}

// Unlike fs::exists, this is true of a dangling symbolic link.
bool HasDirectoryEntry(const std::string& path) {
  std::error_code error;
  return fs::exists(fs::symlink_status(path, error));
}

fs::path NormalizePath(const std::string& path) {
  std::error_code error;
  return fs::absolute(path, error).lexically_normal();
}

class ExternalDataWriter {
 public:
  ExternalDataWriter(const Graph& graph, std::string path, bool in_place)
      : graph_(graph), path_(std::move(path)), in_place_(in_place) {}

  absl::StatusOr<int64_t> WriteFiles(const ProgressCallback& progress) {
    const Rope weights = ExportAsOnnx(graph_, "unnamed").external_data_file;
    if (weights.size() == 0) {
      ABSL_ASSIGN_OR_RETURN(const auto model, StageModel(""));
      ABSL_RETURN_IF_ERROR(model->Commit());
      return model_size_;
    }
    ABSL_ASSIGN_OR_RETURN(const auto data, AtomicFile::Create(path_));
    CopyPermissions(GetPermissionSource(), data->temporary_path());
    ABSL_RETURN_IF_ERROR(weights.WriteTo(*data, progress));
    ABSL_RETURN_IF_ERROR(data->Close(in_place_));

    // Without the lock, what the old model refers to may change at any time.
    const DirectoryLock lock(NormalizePath(path_).parent_path());
    const std::optional<std::string> old_data_path =
        lock.is_held() ? FindReplaceableDataFile() : std::nullopt;
    if (old_data_path) CopyPermissions(*old_data_path, data->temporary_path());
    ABSL_ASSIGN_OR_RETURN(const std::string data_path,
                          CommitModelAndData(*data));
    // If this fails, the result stays valid under `data_path`.
    if (old_data_path) MoveDataFile(data_path, *old_data_path).IgnoreError();
    return model_size_ + weights.size();
  }

 private:
  // The file whose mode and owner the new data file gets, if it exists.
  std::string GetPermissionSource() const {
    const std::vector<std::string>& inputs = graph_.info().source_files;
    if (in_place_) return inputs.size() > 1 ? inputs[1] : path_;
    const std::string data_path = GetDataPath(path_, 0);
    return HasDirectoryEntry(path_) && HasDirectoryEntry(data_path) ? data_path
                                                                    : path_;
  }

  // The first data path that the model at `path_` refers to, and that nothing
  // is known to need once that model is replaced.
  std::optional<std::string> FindReplaceableDataFile() const {
    std::error_code error;
    // The old model would remain under another name.
    if (fs::is_symlink(path_, error) || fs::hard_link_count(path_, error) != 1)
      return std::nullopt;
    const absl::StatusOr<Graph> old_model = ReadModel(path_);
    if (!old_model.ok()) return std::nullopt;
    const std::vector<std::string>& old_files = old_model->info().source_files;
    // One unused name may precede it: an interrupted run leaves such a gap.
    for (int index = 0, unused_count = 0; unused_count < 2; ++index) {
      const std::string candidate = GetDataPath(path_, index);
      unused_count += HasDirectoryEntry(candidate) ? 0 : 1;
      const auto has_same_path = [&](const std::string& file) {
        return NormalizePath(file) == NormalizePath(candidate);
      };
      const auto is_same_file = [&](const std::string& file) {
        return IsSameFile(file, candidate);
      };
      if (absl::c_any_of(old_files, has_same_path) &&
          (in_place_ ||
           absl::c_none_of(graph_.info().source_files, is_same_file))) {
        return candidate;
      }
    }
    return std::nullopt;
  }

  absl::StatusOr<std::unique_ptr<AtomicFile>> StageModel(
      const std::string& data_path) {
    const Rope model =
        ExportAsOnnx(graph_, fs::path(data_path).filename()).model;
    model_size_ = model.size();
    if (model_size_ > kMaxProtobufBytes) {
      return absl::OutOfRangeError(
          absl::StrCat(path_, ": the graph alone exceeds 2 GB"));
    }
    return StageFile(model, path_, in_place_);
  }

  // Returns the path that `data` was given.
  absl::StatusOr<std::string> CommitModelAndData(AtomicFile& data) {
    for (int index = 0;; ++index) {
      const std::string data_path = GetDataPath(path_, index);
      if (HasDirectoryEntry(data_path)) continue;
      ABSL_ASSIGN_OR_RETURN(const auto model, StageModel(data_path));
      absl::Status status =
          RenameFileExclusively(data.temporary_path(), data_path);
      if (absl::IsAlreadyExists(status)) continue;
      ABSL_RETURN_IF_ERROR(status);
      data.KeepTemporaryFile();
      status = model->Commit();
      if (status.ok()) return data_path;
      std::error_code error;
      fs::remove(data_path, error);
      return status;
    }
  }

  absl::Status MoveDataFile(const std::string& from, const std::string& to) {
    ABSL_ASSIGN_OR_RETURN(const auto model, StageModel(to));
    std::error_code error;
    fs::remove(to, error);
    fs::create_hard_link(from, to, error);
    // Some file systems have no hard links. Neither call replaces a file.
    if (error) fs::copy_file(from, to, error);
    if (error) return absl::ErrnoToStatus(error.value(), to);
    ABSL_RETURN_IF_ERROR(model->Commit());
    fs::remove(from, error);
    return absl::OkStatus();
  }

  const Graph& graph_;
  std::string path_;
  bool in_place_;
  int64_t model_size_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<AtomicFile>> StageFile(
    const Rope& contents, const std::string& path, bool durable,
    const ProgressCallback& progress) {
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<AtomicFile> file,
                        AtomicFile::Create(path));
  ABSL_RETURN_IF_ERROR(contents.WriteTo(*file, progress));
  ABSL_RETURN_IF_ERROR(file->Close(durable));
  return file;
}

absl::StatusOr<int64_t> WriteWithExternalData(
    const Graph& graph, const std::string& path, bool in_place,
    const ProgressCallback& progress) {
  return ExternalDataWriter(graph, path, in_place).WriteFiles(progress);
}

}  // namespace lathe
