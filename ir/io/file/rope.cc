#include "ir/io/file/rope.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "google/protobuf/io/coded_stream.h"
#include "ir/io/file/atomic_file.h"
#include "support/parallel.h"

namespace lathe {

void Rope::Append(std::string_view bytes) {
  if (pieces_.empty() || pieces_.back().tensor) pieces_.emplace_back();
  pieces_.back().bytes.append(bytes);
  size_ += std::ssize(bytes);
}

void Rope::Append(const Tensor& tensor) {
  Append("");
  pieces_.back().tensor = tensor;
  size_ += tensor.byte_size();
}

void Rope::AppendFieldHeader(int number, int64_t size) {
  using google::protobuf::io::CodedOutputStream;
  constexpr int kLengthDelimited = 2;
  uint8_t header[16];
  const uint8_t* end = CodedOutputStream::WriteVarint64ToArray(
      size, CodedOutputStream::WriteTagToArray(number << 3 | kLengthDelimited,
                                               header));
  Append({reinterpret_cast<const char*>(header),
          reinterpret_cast<const char*>(end)});
}

void Rope::AppendField(int number, std::string_view bytes) {
  AppendFieldHeader(number, std::ssize(bytes));
  Append(bytes);
}

void Rope::AppendField(int number, const Rope& message) {
  AppendFieldHeader(number, message.size());
  for (const Piece& piece : message.pieces_) {
    Append(piece.bytes);
    if (piece.tensor) Append(*piece.tensor);
  }
}

void Rope::ForEachChunk(absl::FunctionRef<void(std::string_view)> sink) const {
  for (const Piece& piece : pieces_) {
    sink(piece.bytes);
    if (piece.tensor) piece.tensor->ForEachChunk(sink);
  }
}

// A byte range of the file that is assembled in memory and written at once.
struct Rope::Job {
  struct Part {
    const Piece* piece;
    bool is_tensor;
    size_t offset, size;
  };

  void CopyParts(char* out) const {
    for (const Part& part : parts) {
      if (part.is_tensor) {
        part.piece->tensor->ReadInto(part.offset, part.size, out);
      } else {
        part.piece->bytes.copy(out, part.size, part.offset);
      }
      out += part.size;
    }
  }

  size_t offset = 0, size = 0;
  std::vector<Part> parts;
};

std::vector<Rope::Job> Rope::SplitIntoJobs() const {
  // Unless a tensor asks for larger chunks.
  constexpr size_t kJobBytes = Storage::kCachedBytes;
  std::vector<Job> jobs(1);
  const auto add_parts = [&](const Piece& piece, bool is_tensor, size_t total,
                             size_t chunk) {
    for (size_t offset = 0; offset < total; offset += chunk) {
      const size_t size = std::min(chunk, total - offset);
      if (jobs.back().size > 0 && jobs.back().size + size > kJobBytes)
        jobs.push_back({.offset = jobs.back().offset + jobs.back().size});
      jobs.back().parts.push_back({&piece, is_tensor, offset, size});
      jobs.back().size += size;
    }
  };
  for (const Piece& piece : pieces_) {
    add_parts(piece, false, piece.bytes.size(), kJobBytes);
    if (piece.tensor)
      add_parts(piece, true, piece.tensor->byte_size(),
                piece.tensor->chunk_bytes());
  }
  return jobs;
}

absl::Status Rope::WriteTo(AtomicFile& file,
                           const ProgressCallback& progress) const {
  if (file.temporary_path().empty()) {  // A pipe takes its bytes in order.
    ForEachChunk([&](std::string_view bytes) { file.Write(bytes); });
    return absl::OkStatus();
  }
  const std::vector<Job> jobs = SplitIntoJobs();
  const size_t max_job_bytes =
      std::ranges::max_element(jobs, {}, &Job::size)->size;
  struct Worker {
    std::unique_ptr<char[]> buffer;
    absl::Status status;
  };
  std::vector<Worker> workers(ChooseThreadCount(jobs.size(), max_job_bytes));
  std::atomic<bool> failed = false;
  file.Reserve(size_);
  RunInParallel(jobs.size(), workers.size(), [&](size_t index, size_t thread) {
    if (failed) return;
    const Job& job = jobs[index];
    auto& [buffer, status] = workers[thread];
    if (progress && thread == 0) {
      progress("Writing",
               static_cast<double>(index) / static_cast<double>(jobs.size()));
    }
    if (!buffer) buffer = std::make_unique_for_overwrite<char[]>(max_job_bytes);
    job.CopyParts(buffer.get());
    status = file.WriteAt(static_cast<int64_t>(job.offset),
                          {buffer.get(), job.size});
    if (!status.ok()) failed = true;
  });
  for (const Worker& worker : workers) ABSL_RETURN_IF_ERROR(worker.status);
  return absl::OkStatus();
}

std::string Rope::Flatten() const {
  std::string bytes;
  bytes.reserve(size_);
  ForEachChunk([&](std::string_view part) { bytes.append(part); });
  return bytes;
}

}  // namespace lathe
