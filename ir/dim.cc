#include "ir/dim.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <iterator>
#include <memory>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"

namespace lathe {
namespace {

// Larger expressions become plain symbols, which bounds the cost of all
// algebra.
constexpr int kMaxExpressionSize = 96;

enum class Kind : uint8_t { kSymbol, kFloorDiv, kMin, kMax, kBroadcast };

thread_local int current_sample_set = 0;

struct Samples {
  int64_t GetCurrent() const {
    return current_sample_set < std::ssize(by_set) ? by_set[current_sample_set]
                                                   : by_set[0];
  }

  // A single element stands for all sets.
  absl::InlinedVector<int64_t, 2> by_set;
  bool assumed = false;
};

struct Atom {
  Kind kind = Kind::kSymbol;
  std::vector<Dim> arguments;
  uint64_t hash = 0;  // For a symbol, its identity.
  Samples samples;
  bool non_negative = true;
  int size = 1;
  std::string name;
};

using AtomPtr = std::shared_ptr<const Atom>;
using Factors = std::vector<AtomPtr>;  // Sorted by hash.

struct Term {
  int64_t coefficient;
  Factors factors;
};

// SplitMix64's finalizer. It is a bijection, so symbols never collide.
uint64_t MixHash(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

uint64_t CombineHashes(uint64_t a, uint64_t b) {
  return MixHash(MixHash(a + 1) + b);
}

bool IsAtomLess(const AtomPtr& a, const AtomPtr& b) {
  return a->hash < b->hash;
}

bool IsSameAtom(const AtomPtr& a, const AtomPtr& b) {
  return a == b || (a->hash == b->hash && a->kind == b->kind &&
                    a->arguments == b->arguments);
}

bool HasSameFactors(const Factors& a, const Factors& b) {
  return absl::c_equal(a, b, IsSameAtom);
}

int64_t ComputeFloorQuotient(int64_t a, int64_t b) {
  return a / b - (a % b < 0);
}

int64_t ComputeFloorRemainder(int64_t a, int64_t b) {
  return a % b + (a % b < 0) * b;
}

}  // namespace

struct Dim::Terms {
  std::vector<Term> terms;
  uint64_t hash = 0;
  int size = 0;
  size_t sample_set_count = 1;
  bool has_assumed_sample = false;
};

// The operations that need a Dim's private representation.
class DimAlgebra {
 public:
  static const std::vector<Term>& GetTerms(const Dim& dim) {
    static const auto* const kNoTerms = new std::vector<Term>;
    return dim.terms_ ? dim.terms_->terms : *kNoTerms;
  }

  // The terms of `dim`, with the constant as a term without factors.
  static std::vector<Term> GetTermsWithConstant(const Dim& dim) {
    std::vector<Term> terms = GetTerms(dim);
    if (dim.constant_ != 0) terms.push_back({dim.constant_, {}});
    return terms;
  }

  // The canonical form of a sum.
  static Dim SumTerms(std::vector<Term> terms) {
    absl::c_sort(terms, [](const Term& a, const Term& b) {
      return absl::c_lexicographical_compare(a.factors, b.factors, IsAtomLess);
    });
    Dim result;
    Dim::Terms sum;
    for (size_t i = 0; i < terms.size();) {
      Term term = std::move(terms[i++]);
      for (; i < terms.size() && HasSameFactors(terms[i].factors, term.factors);
           ++i) {
        if (__builtin_add_overflow(term.coefficient, terms[i].coefficient,
                                   &term.coefficient)) {
          return Dim::CreateUnknown();
        }
      }
      if (term.factors.empty()) {
        result.constant_ = term.coefficient;
      } else if (term.coefficient != 0) {
        sum.hash = CombineHashes(sum.hash, term.coefficient);
        for (const AtomPtr& atom : term.factors) {
          sum.hash = CombineHashes(sum.hash, atom->hash);
          sum.size += atom->size;
          sum.sample_set_count =
              std::max(sum.sample_set_count, atom->samples.by_set.size());
          sum.has_assumed_sample |= atom->samples.assumed;
        }
        sum.terms.push_back(std::move(term));
      }
    }
    if (sum.terms.empty()) return result;
    const bool too_large = sum.size > kMaxExpressionSize;
    result.terms_ = std::make_shared<Dim::Terms>(std::move(sum));
    if (!too_large) return result;
    return CreateSymbol(
        DeriveSamples({result}, [&] { return result.sample(); }), "",
        result.IsAtLeast(0));
  }

  static Samples DeriveSamples(absl::Span<const Dim> operands,
                               absl::FunctionRef<int64_t()> compute_sample) {
    Samples samples;
    size_t set_count = 1;
    for (const Dim& operand : operands) {
      if (operand.is_constant()) continue;
      set_count = std::max(set_count, operand.terms_->sample_set_count);
      samples.assumed |= operand.terms_->has_assumed_sample;
    }
    for (size_t index = 0; index < set_count; ++index) {
      const ScopedSampleSet scope(static_cast<int>(index));
      samples.by_set.push_back(compute_sample());
    }
    return samples;
  }

  static Dim FromAtom(Atom atom) {
    return SumTerms({{1, {std::make_shared<Atom>(std::move(atom))}}});
  }

  static Dim CreateSymbol(Samples samples, std::string name,
                          bool non_negative) {
    static std::atomic<uint64_t> next_identity = 1;
    return FromAtom({.hash = MixHash(next_identity++),
                     .samples = std::move(samples),
                     .non_negative = non_negative,
                     .name = std::move(name)});
  }

  static Dim ApplyFunction(Kind kind, std::vector<Dim> arguments,
                           absl::FunctionRef<int64_t()> compute_sample) {
    if (kind != Kind::kFloorDiv) {  // The others are symmetric.
      absl::c_sort(arguments, [](const Dim& a, const Dim& b) {
        return a.hash() < b.hash();
      });
    }
    Atom atom{.kind = kind,
              .hash = static_cast<uint64_t>(kind),
              .samples = DeriveSamples(arguments, compute_sample)};
    for (const Dim& argument : arguments) {
      atom.hash = CombineHashes(atom.hash, argument.hash());
      atom.size += argument.terms_ ? argument.terms_->size : 0;
    }
    const auto is_size = [](const Dim& dim) { return dim.IsAtLeast(0); };
    atom.non_negative =
        kind == Kind::kBroadcast ||
        (kind == Kind::kMax ? absl::c_any_of(arguments, is_size)
                            : absl::c_all_of(arguments, is_size));
    atom.arguments = std::move(arguments);
    return FromAtom(std::move(atom));
  }

  // The atom that `dim` consists of, leaving its constant aside.
  static const Atom* GetSoleAtom(const Dim& dim) {
    const std::vector<Term>& terms = GetTerms(dim);
    const bool sole = terms.size() == 1 && terms[0].coefficient == 1 &&
                      terms[0].factors.size() == 1;
    return sole ? terms[0].factors[0].get() : nullptr;
  }

  // The arguments of `dim` if it is a function of that kind, else `dim` itself.
  static std::vector<Dim> FlattenArguments(const Dim& dim, Kind kind) {
    const Atom* atom = dim.constant_ == 0 ? GetSoleAtom(dim) : nullptr;
    return atom && atom->kind == kind ? atom->arguments : std::vector{dim};
  }

  // Applies an associative, symmetric and idempotent function.
  static Dim ApplyAssociativeFunction(Kind kind, const Dim& a, const Dim& b) {
    std::vector<Dim> arguments = FlattenArguments(a, kind);
    for (const Dim& argument : FlattenArguments(b, kind)) {
      if (!absl::c_linear_search(arguments, argument)) {
        arguments.push_back(argument);
      }
    }
    return ApplyFunction(kind, std::move(arguments), [&] {
      const int64_t first = a.sample(), second = b.sample();
      // An empty axis broadcasts with a unit axis.
      if (kind == Kind::kBroadcast && first + second == 1) return int64_t{0};
      return kind == Kind::kMin ? std::min(first, second)
                                : std::max(first, second);
    });
  }
};

ScopedSampleSet::ScopedSampleSet(int index)
    : previous_index_(std::exchange(current_sample_set, index)) {}

ScopedSampleSet::~ScopedSampleSet() { current_sample_set = previous_index_; }

Dim Dim::CreateSymbol(int64_t sample, std::string name) {
  return CreateSymbolWithSamples({sample}, std::move(name));
}

Dim Dim::CreateSymbolWithSamples(absl::Span<const int64_t> samples,
                                 std::string name) {
  return DimAlgebra::CreateSymbol({.by_set = {samples.begin(), samples.end()}},
                                  std::move(name), /*non_negative=*/true);
}

Dim Dim::CreateSymbol() {
  return DimAlgebra::CreateSymbol({.by_set = {kDefaultSample}, .assumed = true},
                                  "", /*non_negative=*/true);
}

Dim Dim::CreateUnknown(int64_t sample) {
  return CreateUnknownWithSamples({sample});
}

Dim Dim::CreateUnknownWithSamples(absl::Span<const int64_t> samples) {
  return DimAlgebra::CreateSymbol({.by_set = {samples.begin(), samples.end()}},
                                  "", /*non_negative=*/false);
}

Dim Dim::CreateUnknown() {
  return DimAlgebra::CreateSymbol({.by_set = {kDefaultSample}, .assumed = true},
                                  "", /*non_negative=*/false);
}

Dim Dim::DeriveSymbol(absl::Span<const Dim> operands,
                      absl::FunctionRef<int64_t()> compute_sample,
                      std::string name) {
  return DimAlgebra::CreateSymbol(
      DimAlgebra::DeriveSamples(operands, compute_sample), std::move(name),
      /*non_negative=*/true);
}

Dim Dim::DeriveUnknown(absl::Span<const Dim> operands,
                       absl::FunctionRef<int64_t()> compute_sample) {
  return DimAlgebra::CreateSymbol(
      DimAlgebra::DeriveSamples(operands, compute_sample), "",
      /*non_negative=*/false);
}

Dim Dim::CreateSymbolWithSameSamples(std::string name) const {
  return DeriveSymbol({*this}, [&] { return sample(); }, std::move(name));
}

bool Dim::HasAssumedSample() const {
  return terms_ != nullptr && terms_->has_assumed_sample;
}

int64_t Dim::EvaluateTermsAtSamples() const {
  auto sum = static_cast<double>(constant_);
  for (const Term& term : terms_->terms) {
    auto product = static_cast<double>(term.coefficient);
    for (const AtomPtr& atom : term.factors) {
      product *= static_cast<double>(atom->samples.GetCurrent());
    }
    sum += product;
  }
  constexpr double kMaxSample = 1e15;
  return sum < kMaxSample ? static_cast<int64_t>(std::max(sum, -kMaxSample))
                          : static_cast<int64_t>(kMaxSample);
}

std::string Dim::name() const {
  const Atom* atom = constant_ == 0 ? DimAlgebra::GetSoleAtom(*this) : nullptr;
  if (atom == nullptr) return "";
  if (atom->kind != Kind::kBroadcast) return atom->name;
  // ONNX's inference keeps a name that all operands of a broadcast share.
  const std::string first = atom->arguments[0].name();
  const auto has_same_name = [&](const Dim& dim) {
    return dim.name() == first;
  };
  return absl::c_all_of(atom->arguments, has_same_name) ? first : "";
}

std::string Dim::ToString() const {
  if (is_constant()) return absl::StrCat(constant_);
  const std::string label = name();
  return label.empty() ? "?" : label;
}

bool Dim::IsAtLeast(int64_t bound) const {
  return constant_ >= bound &&
         absl::c_all_of(DimAlgebra::GetTerms(*this), [](const Term& term) {
           return term.coefficient > 0 &&
                  absl::c_all_of(term.factors, [](const AtomPtr& atom) {
                    return atom->non_negative;
                  });
         });
}

bool Dim::IsZeroWhenever(const Dim& other) const {
  if (other.IsAtLeast(1) || DivideExactly(other)) return true;
  const std::vector<Term>& terms_of_this = DimAlgebra::GetTerms(*this);
  const std::vector<Term>& terms_of_other = DimAlgebra::GetTerms(other);
  if (constant_ != 0 || other.constant_ != 0 || terms_of_this.size() != 1 ||
      terms_of_other.size() != 1) {
    return false;
  }
  // A product is zero when a factor is, and so is a broadcast of that factor.
  return absl::c_all_of(terms_of_other[0].factors, [&](const AtomPtr& zero) {
    return absl::c_any_of(terms_of_this[0].factors, [&](const AtomPtr& factor) {
      return DimAlgebra::FromAtom(*factor).IsBroadcastOf(
          DimAlgebra::FromAtom(*zero));
    });
  });
}

bool Dim::IsBroadcastOf(const Dim& other) const {
  return BroadcastDims(*this, other) == *this;
}

std::vector<Dim> Dim::GetBroadcastOperands() const {
  return DimAlgebra::FlattenArguments(*this, Kind::kBroadcast);
}

Tribool Dim::Equals(const Dim& other) const {
  if (*this == other) return Tribool::kYes;
  const bool differs = (is_constant() && other.is_constant()) ||
                       (*this - other).IsAtLeast(1) ||
                       (other - *this).IsAtLeast(1);
  return differs ? Tribool::kNo : Tribool::kUnknown;
}

std::optional<Dim> Dim::DivideExactly(const Dim& divisor) const {
  const std::vector<Term> divisors = DimAlgebra::GetTermsWithConstant(divisor);
  if (divisors.empty()) return std::nullopt;
  if (*this == divisor) return Dim(1);
  const Term& divisor_term = divisors[0];
  if (divisors.size() > 1 || divisor_term.coefficient < 0) return std::nullopt;
  std::vector<Term> quotient = DimAlgebra::GetTermsWithConstant(*this);
  for (Term& term : quotient) {
    if (term.coefficient % divisor_term.coefficient != 0) return std::nullopt;
    term.coefficient /= divisor_term.coefficient;
    for (const AtomPtr& atom : divisor_term.factors) {
      const auto it = absl::c_find_if(
          term.factors, [&](const AtomPtr& f) { return IsSameAtom(f, atom); });
      if (it == term.factors.end()) return std::nullopt;
      term.factors.erase(it);
    }
  }
  return DimAlgebra::SumTerms(std::move(quotient));
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_constant() || b.is_constant()) {
    Dim sum = a.is_constant() ? b : a;
    return __builtin_add_overflow(a.constant_, b.constant_, &sum.constant_)
               ? Dim::CreateUnknown()
               : sum;
  }
  std::vector<Term> terms = DimAlgebra::GetTermsWithConstant(a);
  absl::c_move(DimAlgebra::GetTermsWithConstant(b), std::back_inserter(terms));
  return DimAlgebra::SumTerms(std::move(terms));
}

Dim operator*(const Dim& a, const Dim& b) {
  int64_t product = 0;
  if (a.is_constant() && b.is_constant()) {
    return __builtin_mul_overflow(a.constant_, b.constant_, &product)
               ? Dim::CreateUnknown()
               : product;
  }
  if (a == 1) return b;
  if (b == 1) return a;
  std::vector<Term> terms;
  const std::vector<Term> right = DimAlgebra::GetTermsWithConstant(b);
  for (const Term& x : DimAlgebra::GetTermsWithConstant(a)) {
    for (const Term& y : right) {
      if (__builtin_mul_overflow(x.coefficient, y.coefficient, &product)) {
        return Dim::CreateUnknown();
      }
      Term& term = terms.emplace_back(Term{product, {}});
      absl::c_merge(x.factors, y.factors, std::back_inserter(term.factors),
                    IsAtomLess);
    }
  }
  return DimAlgebra::SumTerms(std::move(terms));
}

Dim FloorDiv(const Dim& a, int64_t positive_divisor) {
  if (a.is_constant())
    return ComputeFloorQuotient(a.constant_, positive_divisor);
  // Multiples of the divisor are factored out, so that the form is canonical.
  std::vector<Term> whole = DimAlgebra::GetTermsWithConstant(a);
  std::vector<Term> rest = whole;
  int64_t common = positive_divisor;
  for (size_t i = 0; i < whole.size(); ++i) {
    whole[i].coefficient =
        ComputeFloorQuotient(rest[i].coefficient, positive_divisor);
    rest[i].coefficient =
        ComputeFloorRemainder(rest[i].coefficient, positive_divisor);
    if (!rest[i].factors.empty())
      common = std::gcd(common, rest[i].coefficient);
  }
  for (Term& term : rest) term.coefficient /= common;
  const int64_t divisor = positive_divisor / common;
  const Dim outside = DimAlgebra::SumTerms(std::move(whole));
  const Dim inside = DimAlgebra::SumTerms(std::move(rest));
  if (inside.is_constant()) return outside;

  // (x / m + c) / n = (x + c * m) / (m * n).
  const Atom* inner = DimAlgebra::GetSoleAtom(inside);
  if (inner != nullptr && inner->kind == Kind::kFloorDiv) {
    const Dim& m = inner->arguments[1];
    if (const std::optional<int64_t> combined_divisor =
            (m * divisor).constant()) {
      return outside + FloorDiv(inner->arguments[0] + m * inside.constant_,
                                *combined_divisor);
    }
  }
  return outside +
         DimAlgebra::ApplyFunction(Kind::kFloorDiv, {inside, divisor}, [&] {
           return ComputeFloorQuotient(inside.sample(), divisor);
         });
}

Dim Min(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) {
    return std::min(a.constant_, b.constant_);
  }
  if ((b - a).IsAtLeast(0)) return a;
  if ((a - b).IsAtLeast(0)) return b;
  return DimAlgebra::ApplyAssociativeFunction(Kind::kMin, a, b);
}

Dim Max(const Dim& a, const Dim& b) {
  const Dim minimum = Min(a, b);
  if (minimum == a) return b;
  if (minimum == b) return a;
  return DimAlgebra::ApplyAssociativeFunction(Kind::kMax, a, b);
}

Dim BroadcastDims(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1 || b.is_constant()) return b;
  if (a.is_constant()) return a;
  return DimAlgebra::ApplyAssociativeFunction(Kind::kBroadcast, a, b);
}

bool operator==(const Dim& a, const Dim& b) {
  if (a.constant_ != b.constant_) return false;
  if (a.terms_ == b.terms_) return true;
  return a.terms_ && b.terms_ && a.terms_->hash == b.terms_->hash &&
         absl::c_equal(DimAlgebra::GetTerms(a), DimAlgebra::GetTerms(b),
                       [](const Term& x, const Term& y) {
                         return x.coefficient == y.coefficient &&
                                HasSameFactors(x.factors, y.factors);
                       });
}

uint64_t Dim::hash() const {
  return CombineHashes(constant_, terms_ ? terms_->hash : 0);
}

}  // namespace lathe
