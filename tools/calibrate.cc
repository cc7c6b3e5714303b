#include "calibration/calibrate.h"

#include <filesystem>
#include <iostream>
#include <optional>
#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "ir/io/file/atomic_file.h"
#include "passes/driver/report.h"
#include "tools/progress_bar.h"
#include "tools/subcommands.h"

namespace lathe {
namespace {

absl::StatusOr<Calibration> CalibrateWithProgress(CalibrationOptions options) {
  ProgressBar bar;
  options.progress = bar.CreateCallback();
  return Calibrate(options);
}

absl::Status RunCalibration(const std::string& path,
                            CalibrationOptions options) {
  // Opened first, so that an invalid `path` fails before the timing starts.
  ABSL_ASSIGN_OR_RETURN(const auto file, AtomicFile::Create(path));
  options.name = std::filesystem::path(path).stem();
  ABSL_ASSIGN_OR_RETURN(const Calibration result,
                        CalibrateWithProgress(options));
  file->Write(ProfileToJson(result.profile));
  ABSL_RETURN_IF_ERROR(file->Commit());
  std::cout << absl::StrFormat(
      "Timed %d workloads under %s, on %d %s. The profile fits half of them "
      "within %.1f%%.\n"
      "Use it with --target=%s\n",
      result.workload_count, SanitizeForTerminal(result.profile.runtime.name),
      result.profile.threads,
      result.profile.threads == 1 ? "thread" : "threads",
      100 * result.median_error, SanitizeForTerminal(path));
  constexpr int kMinWorkloadCount = 1000;
  if (result.workload_count < kMinWorkloadCount)
    std::cout << "That is too few workloads for a reliable fit; increase "
                 "--seconds.\n";
  return absl::OkStatus();
}

int Main(CommandLine& command_line, int argc, char** argv) {
  constexpr int kMaxThreadCount = 4096;
  std::string path;
  CalibrationOptions options;
  std::optional<int> threads, seconds;
  command_line.AddPath("FILE", path, ".json", "Where to write the profile");
  command_line.AddCount(
      "--threads", threads,
      "The number of threads that the model will run on; 1 by default");
  command_line.AddCount("--seconds", seconds,
                        "How long to time kernels; 60 by default");
  command_line.AddString("--runtime", options.runtime.library,
                         "Your own ONNX Runtime, or OpenVINO's C library; with "
                         "--runner, a path on the device");
  command_line.AddString(
      "--runner", options.runtime.runner_command,
      "A command that starts graphlathe-runner on the device to calibrate");
  command_line.AddConstraint([&] {
    return threads == 0 || threads > kMaxThreadCount
               ? absl::InvalidArgumentError(absl::StrCat(
                     "--threads must be from 1 to ", kMaxThreadCount))
               : absl::OkStatus();
  });
  return command_line.Run(argc, argv, [&] {
    options.runtime.thread_count = threads.value_or(1);
    if (seconds) options.seconds = *seconds;
    return RunCalibration(path, options);
  });
}

}  // namespace

const Subcommand kCalibrate = {
    "calibrate", "Times kernels on a machine, and writes a target profile.",
    Main};

}  // namespace lathe
