#include "passes/quantize/error_meter.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "ir/elements.h"
#include "ir/io/file/atomic_file.h"
#include "ir/io/file/mapped_file.h"
#include "ir/io/file/temporary_directory.h"

namespace lathe::quantize {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double DivideSums(double numerator, double denominator) {
  return numerator == 0 ? 0 : numerator / denominator;
}

}  // namespace

void ErrorAccumulator::Sums::AddTensor(const Tensor& actual,
                                       const Tensor& expected) {
  if (actual.dtype() != expected.dtype() || actual.dims() != expected.dims()) {
    squared_difference = kInfinity;
    return;
  }
  const size_t size = expected.size();
  if (size == 0) return;
  if (!expected.IsNumeric()) {
    element_count += static_cast<double>(size);
    if (expected.dtype() != DataType::kString) {
      mismatch_count += actual == expected ? 0 : static_cast<double>(size);
      return;
    }
    for (size_t i = 0; i < size; ++i)
      mismatch_count += actual.strings()[i] != expected.strings()[i] ? 1 : 0;
    return;
  }
  const Bytes actual_bytes = actual.Read(), expected_bytes = expected.Read();
  const char *lhs = actual_bytes.view.data(), *rhs = expected_bytes.view.data();
  const auto add_floats = [&]<typename T>(T) {
    for (size_t i = 0; i < size; ++i) {
      const double a = LoadElement<T>(lhs, i), e = LoadElement<T>(rhs, i);
      if (std::isfinite(a) && std::isfinite(e)) {
        squared_difference += (a - e) * (a - e);
        squared_norm += e * e;
        has_finite_float = true;
      } else if (a != e && !(std::isnan(a) && std::isnan(e))) {
        squared_difference = kInfinity;
      }
    }
  };
  if (VisitFloatType(expected.dtype(), add_floats)) return;
  element_count += static_cast<double>(size);
  VisitNumericType(expected.dtype(), [&]<typename T>(T) {
    for (size_t i = 0; i < size; ++i)
      mismatch_count += LoadElement<T>(lhs, i) != LoadElement<T>(rhs, i);
  });
}

void ErrorAccumulator::AddSample(const Outputs& actual,
                                 const Outputs& expected) {
  sums_.resize(expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    if (i >= actual.size() || actual[i].size() != expected[i].size()) {
      sums_[i].squared_difference = kInfinity;
      continue;
    }
    for (size_t part = 0; part < expected[i].size(); ++part)
      sums_[i].AddTensor(actual[i][part], expected[i][part]);
  }
}

double ErrorAccumulator::GetError() const {
  double error = 0;
  bool has_compared = false;
  for (const Sums& sums : sums_) {
    if (std::isinf(sums.squared_difference)) return kInfinity;
    has_compared |= sums.has_finite_float || sums.element_count > 0;
    error = std::max(
        {error,
         std::sqrt(DivideSums(sums.squared_difference, sums.squared_norm)),
         DivideSums(sums.mismatch_count, sums.element_count)});
  }
  return has_compared ? error : kInfinity;
}

double ErrorAccumulator::GetResolution() const {
  double resolution = 0;
  for (const Sums& sums : sums_) {
    if (sums.element_count > 0)
      resolution = std::max(resolution, 1 / sums.element_count);
  }
  return resolution;
}

absl::StatusOr<ErrorMeter> ErrorMeter::RecordOutputs(Session& reference,
                                                     SampleSet samples,
                                                     const Feeds& extra_feeds) {
  const auto is_stored = [](const Tensor& tensor) {
    return tensor.IsNumeric() && tensor.size() > 0;
  };
  ABSL_ASSIGN_OR_RETURN(const auto directory, TemporaryDirectory::Create());
  const std::string path = directory->GetPath("outputs");
  ABSL_ASSIGN_OR_RETURN(const auto file, AtomicFile::Create(path));
  std::vector<Outputs> expected;
  std::vector<Tensor*> stored_tensors;
  ErrorAccumulator accumulator;
  expected.reserve(samples.size());
  for (const Sample& sample : samples) {
    ABSL_ASSIGN_OR_RETURN(expected.emplace_back(),
                          reference.RunSample(sample, extra_feeds));
    accumulator.AddSample(expected.back(), expected.back());
    for (Output& output : expected.back()) {
      for (Tensor& tensor : output) {
        if (!is_stored(tensor)) continue;
        file->Write(tensor.Read().view);
        tensor = Tensor(tensor.dtype(), tensor.dims(), nullptr);
        stored_tensors.push_back(&tensor);
      }
    }
  }
  ABSL_RETURN_IF_ERROR(file->Commit());
  // The mapping outlives the file's name.
  ABSL_ASSIGN_OR_RETURN(const auto mapping, MappedFile::Open(path));
  std::string_view remaining = mapping->bytes();
  for (Tensor* tensor : stored_tensors) {
    const size_t size = tensor->byte_size();
    *tensor = Tensor(tensor->dtype(), tensor->dims(),
                     mapping->CreateStorage(remaining.substr(0, size)));
    remaining.remove_prefix(size);
  }
  return ErrorMeter(std::move(samples), std::move(expected),
                    accumulator.GetResolution());
}

absl::StatusOr<double> ErrorMeter::MeasureError(
    Session& candidate, const Feeds& extra_feeds) const {
  ErrorAccumulator accumulator;
  for (size_t i = 0; i < samples_.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(const Outputs actual,
                          candidate.RunSample(samples_[i], extra_feeds));
    accumulator.AddSample(actual, expected_[i]);
  }
  return accumulator.GetError();
}

}  // namespace lathe::quantize
