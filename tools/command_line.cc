#include "tools/command_line.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "passes/driver/report.h"
#include "support/exceptions.h"
#include "support/suggest.h"

namespace lathe {
namespace {

// The name ends at the last colon, since TensorFlow's names contain one. An
// omitted name is stored as "".
absl::Status AddShape(const std::string& text,
                      std::map<std::string, Ints>& shapes) {
  const size_t colon = text.rfind(':');
  const size_t start = colon == std::string::npos ? 0 : colon + 1;
  bool ok = !text.empty();
  Ints dims;
  if (start < text.size()) {
    for (const std::string_view size :
         absl::StrSplit(text.substr(start), ',')) {
      ok &= absl::SimpleAtoi(size, &dims.emplace_back()) && dims.back() >= 0;
    }
  }
  if (!ok) {
    return absl::InvalidArgumentError("'" + text +
                                      "' is not of the form NAME:1,3,224,224");
  }
  shapes[start > 0 ? text.substr(0, colon) : ""] = std::move(dims);
  return absl::OkStatus();
}

absl::Status AddAlternatives(
    const std::string& text, std::map<std::string, Ints>& first,
    std::vector<std::map<std::string, Ints>>& additional) {
  const std::string prefix = text.substr(0, text.rfind(':') + 1);
  const std::vector<std::string> lists =
      absl::StrSplit(text.substr(prefix.size()), '/');
  if (lists.size() > 1 && additional.empty())
    additional.assign(lists.size() - 1, first);
  if (lists.size() > 1 && lists.size() != additional.size() + 1) {
    return absl::InvalidArgumentError(absl::StrCat(
        "'", text, "' has ", lists.size(), " shapes, but an earlier input has ",
        additional.size() + 1));
  }
  ABSL_RETURN_IF_ERROR(AddShape(prefix + lists.front(), first));
  for (size_t i = 0; i < additional.size(); ++i)
    ABSL_RETURN_IF_ERROR(
        AddShape(prefix + lists[lists.size() > 1 ? i + 1 : 0], additional[i]));
  return absl::OkStatus();
}

std::string FormatUsageError(const CLI::App& app,
                             const CLI::ParseError& error) {
  std::vector<std::string> flags;
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames())
      flags.push_back("--" + name);
  }
  for (const std::string& extra : app.remaining()) {
    if (!extra.starts_with("-") || extra == "--") continue;
    return std::string(
        MakeUnknownNameError("flag", extra.substr(0, extra.find('=')), flags)
            .message());
  }
  return std::string(error.what()) + "; see --help";
}

// CLI11 takes a comma for a digit separator, and would read 0,05 as 5.
std::string RejectComma(const std::string& text) {
  return absl::StrContains(text, ',')
             ? "'" + text + "' must be one number, with '.' as its decimal mark"
             : "";
}

}  // namespace

CommandLine::CommandLine(const std::string& name,
                         const std::string& description)
    : app_(std::make_unique<CLI::App>(description, name)) {}

CommandLine::~CommandLine() = default;

void CommandLine::AddString(const std::string& name, std::string& value,
                            const std::string& help) {
  app_->add_option(name, value, help)->required(!name.starts_with("-"));
}

void CommandLine::AddOptionalString(const std::string& name, std::string& value,
                                    const std::string& help) {
  app_->add_option(name, value, help);
}

void CommandLine::AddDouble(const std::string& name,
                            std::optional<double>& value,
                            const std::string& help) {
  app_->add_option(name, value, help)
      ->check(RejectComma)
      ->check(CLI::NonNegativeNumber.description(""));
}

void CommandLine::AddCount(const std::string& name, std::optional<int>& value,
                           const std::string& help) {
  app_->add_option(name, value, help)
      ->check(RejectComma)
      ->check(CLI::Range(0, std::numeric_limits<int>::max()).description(""));
}

void CommandLine::AddSwitch(const std::string& name, bool& value,
                            const std::string& help) {
  app_->add_flag(name, value, help);
}

void CommandLine::AddStringList(const std::string& name,
                                std::vector<std::string>& values,
                                const std::string& help) {
  app_->add_option(name, values, help)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("A,B");
}

void CommandLine::AddRepeated(
    const std::string& name, const std::string& form,
    std::function<absl::Status(const std::string&)> store,
    const std::string& help) {
  const auto store_all =
      [name, store = std::move(store)](const std::vector<std::string>& texts) {
        for (const std::string& text : texts) {
          if (const absl::Status status = store(text); !status.ok())
            throw CLI::ValidationError(name, std::string(status.message()));
        }
      };
  app_->add_option_function<std::vector<std::string>>(name, store_all, help)
      ->allow_extra_args(false)
      ->type_name(form);
}

void CommandLine::AddStrings(const std::string& name, const std::string& form,
                             std::vector<std::string>& values,
                             const std::string& help) {
  AddRepeated(
      name, form,
      [&values](const std::string& text) {
        values.push_back(text);
        return absl::OkStatus();
      },
      help);
}

void CommandLine::AddShapes(const std::string& name,
                            std::map<std::string, Ints>& shapes,
                            const std::string& help) {
  AddRepeated(
      name, "[NAME:]DIMS",
      [&shapes](const std::string& text) { return AddShape(text, shapes); },
      help);
}

void CommandLine::AddShapeAlternatives(
    const std::string& name, std::map<std::string, Ints>& first,
    std::vector<std::map<std::string, Ints>>& additional,
    const std::string& help) {
  AddRepeated(
      name, "NAME:DIMS[/DIMS...]",
      [&first, &additional](const std::string& text) {
        return AddAlternatives(text, first, additional);
      },
      help);
}

void CommandLine::AddPath(const std::string& name, std::string& path,
                          const std::string& extension,
                          const std::string& help) {
  const auto check_extension = [extension](const std::string& argument) {
    return absl::EndsWithIgnoreCase(argument, extension)
               ? ""
               : "the name must end in " + extension;
  };
  app_->add_option(name, path, help)
      ->required(!name.starts_with("-"))
      ->check(check_extension)
      ->type_name("FILE" + extension);
}

void CommandLine::AddInfoFlag(const std::string& name,
                              std::function<std::string()> format_text,
                              const std::string& help) {
  const auto print_and_exit = [format_text = std::move(format_text)] {
    std::cout << format_text();
    throw CLI::Success();
  };
  // Triggered during parsing, before required arguments are checked.
  app_->add_flag_callback(name, print_and_exit, help)->trigger_on_parse();
}

void CommandLine::AddConstraint(std::function<absl::Status()> constraint) {
  app_->final_callback([constraint = std::move(constraint)] {
    if (const absl::Status status = constraint(); !status.ok())
      throw CLI::ValidationError(std::string(status.message()));
  });
}

int CommandLine::Run(int argc, char** argv,
                     const std::function<absl::Status()>& action) {
  const auto report_error = [&](std::string_view message, int status) {
    std::cerr << app_->get_name() << ": " << SanitizeForTerminal(message)
              << "\n";
    return status;
  };
  // `bazel run` starts programs in its runfiles directory.
  const char* directory = std::getenv("BUILD_WORKING_DIRECTORY");
  if (directory != nullptr && chdir(directory) != 0)
    return report_error(
        std::string("cannot enter the working directory ") + directory,
        kFailure);
  // A write past RLIMIT_FSIZE then returns an error instead of a signal.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    app_->parse(argc, argv);
    const absl::Status status = action();
    return status.ok() ? 0 : report_error(status.message(), kFailure);
  } catch (const CLI::ParseError& error) {
    return error.get_exit_code() == 0
               ? app_->exit(error)
               : report_error(FormatUsageError(*app_, error), kBadUsage);
  } catch (const std::exception& error) {
    return report_error(ConvertToStatus(error).message(), kFailure);
  }
}

}  // namespace lathe
