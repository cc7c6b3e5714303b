#include <algorithm>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "cost/profile.h"
#include "nlohmann/json.hpp"
#include "support/suggest.h"

namespace lathe {
namespace {

using Json = nlohmann::ordered_json;

constexpr char kFormat[] = "graphlathe-target";
constexpr int kVersion = 2;

// These throw, as the JSON library does; ParseProfile catches both.
const Json& GetField(const Json& object, const std::string& key) {
  if (!object.contains(key))
    throw std::invalid_argument("'" + key + "' is missing");
  return object[key];
}

double GetNumber(const Json& object, const std::string& key,
                 double limit = 1e12) {
  const Json& field = GetField(object, key);
  if (!field.is_number() || field.get<double>() < 0 ||
      field.get<double>() > limit) {
    throw std::invalid_argument(absl::StrCat("'", key,
                                             "' must be a number from 0 to ",
                                             limit, ", but is ", field.dump()));
  }
  return field.get<double>();
}

using enum KernelKind;

constexpr KernelKind kVersion1Kinds[] = {
#define LATHE_VERSION1_KIND(kind, name, version1_kind) version1_kind,
    LATHE_KERNEL_KINDS(LATHE_VERSION1_KIND)
#undef LATHE_VERSION1_KIND
};

// Earlier profiles of version 2 lack these.
constexpr KernelKind kOptionalKinds[] = {kQuantizedMatMul, kBlockwiseMatMul};

// Version 1 had fewer kinds and terms, and one rate for bytes in all kinds.
Json UpgradeFromVersion1(Json json) {
  const Json memory = GetField(json, "memory"),
             kernels = GetField(json, "kernels");
  for (size_t kind = 0; kind < kKernelKindCount; ++kind) {
    const auto version1_kind = static_cast<size_t>(kVersion1Kinds[kind]);
    Json rates =
        GetField(kernels, std::string(kKernelKindNames[version1_kind]));
    rates["spilled_byte"] = GetNumber(memory, "spilled_byte");
    rates["weight_byte"] = GetNumber(memory, "weight_byte");
    // In version 1, "row" of a matrix product was a whole matrix, and that of a
    // Conv a whole row of the image.
    if (GetNumber(rates, "mac") > 0 && kVersion1Kinds[kind] != kPool)
      rates["part"] = std::exchange(rates["row"], 0);
    json["kernels"][kKernelKindNames[kind]] = rates;
  }
  json["runtime"]["tile"] =
      GetNumber(GetField(json, "runtime"), "block") > 8 ? 6 : 3;
  json["memory"]["shared_cache_bytes"] = 0;
  json["version"] = kVersion;
  return json;
}

Terms ParseRates(const Json& json) {
  const std::vector<std::string> names(std::begin(kTermNames),
                                       std::end(kTermNames));
  Terms rates = {};
  for (const auto& [key, rate] : json.items()) {
    const auto term = absl::c_find(names, key);
    if (term == names.end())
      throw std::invalid_argument(
          std::string(MakeUnknownNameError("rate", key, names).message()));
    rates[term - names.begin()] = GetNumber(json, key);
  }
  return rates;
}

Profile ParseProfileObject(const Json& json) {
  if (!json.contains("format") || json["format"] != kFormat) {
    throw std::invalid_argument(absl::StrCat(
        "not a GraphLathe target profile: 'format' must be '", kFormat, "'"));
  }
  if (GetNumber(json, "version") == 1)
    return ParseProfileObject(UpgradeFromVersion1(json));
  if (GetNumber(json, "version") != kVersion) {
    throw std::invalid_argument(
        absl::StrCat("the profile has version ", json["version"].dump(),
                     "; this release reads versions up to ", kVersion));
  }
  const Json& runtime = GetField(json, "runtime");
  const Json& memory = GetField(json, "memory");
  Profile profile{
      .name = GetField(json, "name"),
      .measured = GetField(json, "measured"),
      .threads = static_cast<int>(GetNumber(json, "threads", 4096)),
      .runtime = {GetField(runtime, "name"), GetField(runtime, "optimizes"),
                  static_cast<int>(GetNumber(runtime, "block", 64)),
                  std::max(static_cast<int>(GetNumber(runtime, "tile", 64)), 1),
                  GetField(runtime, "blocks_more_operators")},
      .cache_bytes = GetNumber(memory, "cache_bytes"),
      .shared_cache_bytes = GetNumber(memory, "shared_cache_bytes")};
  const Json& kernels = GetField(json, "kernels");
  for (size_t kind = 0; kind < kKernelKindCount; ++kind) {
    std::string name(kKernelKindNames[kind]);
    if (!kernels.contains(name) &&
        absl::c_linear_search(kOptionalKinds, static_cast<KernelKind>(kind)))
      name = kKernelKindNames[static_cast<size_t>(kVersion1Kinds[kind])];
    profile.rates[kind] = ParseRates(GetField(kernels, name));
  }
  return profile;
}

}  // namespace

absl::StatusOr<Profile> ParseProfile(std::string_view json) {
  try {
    return ParseProfileObject(Json::parse(json, nullptr,
                                          /*allow_exceptions=*/true,
                                          /*ignore_comments=*/true));
  } catch (const std::exception& error) {
    return absl::InvalidArgumentError(error.what());
  }
}

std::string ProfileToJson(const Profile& profile) {
  Json kernels;
  for (size_t kind = 0; kind < kKernelKindCount; ++kind) {
    Json& rates = kernels[kKernelKindNames[kind]] = Json::object();
    for (size_t term = 0; term < kTermCount; ++term) {
      if (profile.rates[kind][term] > 0)
        rates[kTermNames[term]] = profile.rates[kind][term];
    }
  }
  const Json json = {
      {"format", kFormat},
      {"version", kVersion},
      {"name", profile.name},
      {"measured", profile.measured},
      {"threads", profile.threads},
      {"runtime",
       {{"name", profile.runtime.name},
        {"optimizes", profile.runtime.optimizes},
        {"block", profile.runtime.channel_block_size},
        {"tile", profile.runtime.conv_tile_size},
        {"blocks_more_operators", profile.runtime.blocks_more_operators}}},
      {"memory",
       {{"cache_bytes", profile.cache_bytes},
        {"shared_cache_bytes", profile.shared_cache_bytes}}},
      {"kernels", kernels}};
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace lathe
