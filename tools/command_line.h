#ifndef TOOLS_COMMAND_LINE_H_
#define TOOLS_COMMAND_LINE_H_

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "ir/tensor.h"

namespace CLI {
class App;
}

namespace lathe {

// Exit statuses other than 0. A subcommand that finds a difference returns
// kModelsDiffer itself.
inline constexpr int kFailure = 1, kBadUsage = 2, kModelsDiffer = 3;

// Handles flags, the working directory, errors and exit statuses for all tools.
// Confines CLI11, which is slow to compile, to one source file.
class CommandLine {
 public:
  CommandLine(const std::string& name, const std::string& description);
  CommandLine(const CommandLine&) = delete;
  CommandLine& operator=(const CommandLine&) = delete;
  ~CommandLine();

  // A name without dashes is a required positional argument.
  void AddString(const std::string& name, std::string& value,
                 const std::string& help);
  // A positional argument that may be omitted.
  void AddOptionalString(const std::string& name, std::string& value,
                         const std::string& help);
  void AddDouble(const std::string& name, std::optional<double>& value,
                 const std::string& help);
  void AddCount(const std::string& name, std::optional<int>& value,
                const std::string& help);
  void AddSwitch(const std::string& name, bool& value, const std::string& help);
  // Comma-separated; may repeat.
  void AddStringList(const std::string& name, std::vector<std::string>& values,
                     const std::string& help);
  // May repeat; each value is kept whole.
  void AddStrings(const std::string& name, const std::string& form,
                  std::vector<std::string>& values, const std::string& help);
  // A flag that may repeat. A value that `store` rejects is a usage error.
  void AddRepeated(const std::string& name, const std::string& form,
                   std::function<absl::Status(const std::string&)> store,
                   const std::string& help);
  // NAME:1,3,224,224; may repeat.
  void AddShapes(const std::string& name, std::map<std::string, Ints>& shapes,
                 const std::string& help);
  // NAME:1,1/1,128 gives one size list for `first` and for each of
  // `additional`. May repeat. A name with a single size list has it in all of
  // them.
  void AddShapeAlternatives(
      const std::string& name, std::map<std::string, Ints>& first,
      std::vector<std::map<std::string, Ints>>& additional,
      const std::string& help);
  // A file name that must end in `extension`.
  void AddPath(const std::string& name, std::string& path,
               const std::string& extension, const std::string& help);
  // A flag that prints something and ends the program, as --help does.
  void AddInfoFlag(const std::string& name,
                   std::function<std::string()> format_text,
                   const std::string& help);
  // A check across several flags. Its failure is a usage error.
  void AddConstraint(std::function<absl::Status()> constraint);

  // Parses the arguments and runs `action` in the user's working directory.
  // Returns 0 on success, kFailure if `action` fails, or kBadUsage.
  int Run(int argc, char** argv, const std::function<absl::Status()>& action);

 private:
  std::unique_ptr<CLI::App> app_;
};

}  // namespace lathe

#endif  // TOOLS_COMMAND_LINE_H_
