#include "core/definition/definition.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/definition/configurations.h"
#include "core/definition/toml_value.h"
#include "core/problem/names.h"
#include "core/problem/operand.h"

namespace skud {
namespace {

using Names = std::vector<std::string>;

absl::Status CheckName(const TomlValue& at, const std::string& name) {
  if (!IsIdentifier(name) || name.size() > Definition::kMaxNameBytes) {
    return at.Mistake(Quoted(name), " is not a name that C would take, of up to ",
                      Definition::kMaxNameBytes, " letters, digits and underscores");
  }
  if (absl::StartsWithIgnoreCase(name, "skud_"))
    return at.Mistake("names that begin skud_ are reserved");
  return absl::OkStatus();
}

// In order of first appearance.
void AddSymbols(const Expression& expression, Names& symbols) {
  if (expression.kind == Expression::Kind::kName &&
      std::ranges::count(symbols, expression.text) == 0)
    symbols.push_back(expression.text);
  for (const Expression& argument : expression.arguments) AddSymbols(argument, symbols);
}

// ELEMENT[EXTENT,...], and for an operand then perhaps `from LEAST to GREATEST`.
absl::StatusOr<Definition::Tensor> ParseTensor(absl::string_view text, bool is_operand,
                                               Names& symbols) {
  SKUD_RETURN_IF_ERROR(CheckAscii(text));
  const size_t from = is_operand ? text.find(" from ") : absl::string_view::npos;
  const absl::string_view form = absl::StripAsciiWhitespace(text.substr(0, from));
  const size_t bracket = std::min(form.find_first_of("[:("), form.size());
  Definition::Tensor tensor{std::string(form)};
  if (const absl::string_view name = absl::StripAsciiWhitespace(form.substr(0, bracket));
      name != "T") {
    SKUD_ASSIGN_OR_RETURN(const Element element, ParseElement(name));
    if (Bits(element) < 8) return Invalid("an element must have 8 bits or more");
    tensor.element = element;
  }
  const absl::string_view shape = bracket < form.size() ? form.substr(bracket) : "[]";
  if (shape[0] != '[' || shape.back() != ']')
    return Invalid(Quoted(text), " is not like \"f32[H,W]\"");
  SKUD_ASSIGN_OR_RETURN(const Expression list, ParsePython(shape));
  if (list.kind != Expression::Kind::kList || list.arguments.size() > kMaxRank)
    return Invalid(Quoted(shape), " is not a list of up to ", kMaxRank, " extents");
  if (is_operand) AddSymbols(list, symbols);
  for (const Expression& extent : list.arguments) {
    SKUD_ASSIGN_OR_RETURN(tensor.shape.emplace_back(), Calculation::Of(extent, shape, symbols));
  }
  if (from == absl::string_view::npos) return tensor;
  for (const absl::string_view bound : absl::StrSplit(text.substr(from + 6), " to ")) {
    SKUD_ASSIGN_OR_RETURN(tensor.range.emplace_back(), Calculation::Parse(bound, symbols));
  }
  if (tensor.range.size() != 2)
    return Invalid(Quoted(text), " is not like \"i32[N] from 0 to N - 1\"");
  return tensor;
}

absl::StatusOr<std::vector<Definition::Tensor>> ReadTensors(const TomlValue& list,
                                                            bool are_operands, Names& symbols) {
  SKUD_ASSIGN_OR_RETURN(const std::vector<TomlValue> items,
                        list.Items(1, Definition::kMaxArguments));
  // A range may use a symbol of a later operand.
  for (const TomlValue& item : items) {
    const std::string text = item.String().value_or("");
    ParseTensor(text.substr(0, text.find(" from ")), are_operands, symbols).IgnoreError();
  }
  std::vector<Definition::Tensor> tensors;
  for (const TomlValue& item : items) {
    SKUD_ASSIGN_OR_RETURN(const std::string text, item.String());
    SKUD_ASSIGN_OR_RETURN(tensors.emplace_back(),
                          InContext(item.place(), ParseTensor(text, are_operands, symbols)));
  }
  return tensors;
}

absl::Status CheckSymbolsAreBound(const TomlValue& operands, const Definition& definition) {
  std::set<size_t> bound;
  for (const Definition::Tensor& operand : definition.operands) {
    for (const Calculation& extent : operand.shape) {
      if (extent.is_variable()) bound.insert(*extent.variables().begin());
    }
  }
  for (size_t s = 0; s < definition.symbols.size(); ++s) {
    if (!bound.contains(s))
      return operands.Mistake(definition.symbols[s],
                              " is never an extent by itself, so no problem could bind it");
  }
  const size_t count = definition.operands.size() + definition.outputs.size() + bound.size();
  if (count <= Definition::kMaxArguments) return absl::OkStatus();
  return operands.Mistake(count, " tensors and symbols are over the limit of ",
                          Definition::kMaxArguments);
}

absl::StatusOr<Definition::Source> ReadSource(const TomlValue& value) {
  SKUD_ASSIGN_OR_RETURN(const std::string path, value.String());
  if (path.empty()) return value.Mistake("expected a file's path");
  return Definition::Source{std::filesystem::path(path).lexically_normal(), value.place()};
}

absl::StatusOr<Space::Parameter> ReadParameter(const std::string& name, const TomlValue& list) {
  SKUD_RETURN_IF_ERROR(CheckName(list, name));
  SKUD_ASSIGN_OR_RETURN(const std::vector<TomlValue> items, list.Items(1, Definition::kMaxValues));
  std::vector<std::string> texts;
  for (const TomlValue& item : items) {
    SKUD_ASSIGN_OR_RETURN(texts.emplace_back(), item.Text());
  }
  return InContext(list.place(), MakeParameter(name, texts));
}

absl::StatusOr<std::vector<Calculation>> ReadCalculations(const TomlValue& list, size_t least,
                                                          size_t most, const Names& names) {
  SKUD_ASSIGN_OR_RETURN(const std::vector<TomlValue> items, list.Items(least, most));
  std::vector<Calculation> calculations;
  for (const TomlValue& item : items) {
    SKUD_ASSIGN_OR_RETURN(const std::string text, item.Text());
    SKUD_ASSIGN_OR_RETURN(calculations.emplace_back(),
                          InContext(item.place(), Calculation::Parse(text, names)));
  }
  return calculations;
}

absl::StatusOr<Definition::Kernel> ReadKernel(const TomlValue& table, bool is_cuda, Names names) {
  Names keys{"source", "parameters", "restrictions", "deterministic"};
  for (const char* key : is_cuda ? std::vector{"grid", "block", "shared"} : std::vector{"tasks"})
    keys.emplace_back(key);
  SKUD_RETURN_IF_ERROR(table.CheckKeys(keys));
  Definition::Kernel kernel;
  SKUD_ASSIGN_OR_RETURN(kernel.source, ReadSource(table["source"]));
  SKUD_ASSIGN_OR_RETURN(const Names parameters,
                        table["parameters"].Keys(Definition::kMaxParameters));
  for (const std::string& name : parameters) {
    const TomlValue values = table["parameters"][name];
    if (std::ranges::count(names, name) > 0)
      return values.Mistake(name, " is already an extent's symbol");
    SKUD_ASSIGN_OR_RETURN(kernel.parameters.emplace_back(), ReadParameter(name, values));
    names.push_back(name);
  }
  SKUD_ASSIGN_OR_RETURN(kernel.restrictions, ReadCalculations(table["restrictions"], 0,
                                                              Definition::kMaxRestrictions, names));
  SKUD_ASSIGN_OR_RETURN(kernel.deterministic, table["deterministic"].Boolean(/*usual=*/true));
  if (!is_cuda) {
    SKUD_ASSIGN_OR_RETURN(kernel.grid, ReadCalculations(table["tasks"], 1, 1, names));
    return kernel;
  }
  SKUD_ASSIGN_OR_RETURN(kernel.grid, ReadCalculations(table["grid"], 1, 3, names));
  SKUD_ASSIGN_OR_RETURN(kernel.block, ReadCalculations(table["block"], 1, 3, names));
  SKUD_ASSIGN_OR_RETURN(const auto shared, ReadCalculations(table["shared"], 0, 1, names));
  if (!shared.empty()) kernel.shared_bytes = shared[0];
  return kernel;
}

absl::StatusOr<std::vector<Element>> ReadElements(const TomlValue& list,
                                                  const Definition& definition) {
  const auto is_generic = [](const Definition::Tensor& tensor) { return !tensor.element; };
  const bool is_bound = std::ranges::any_of(definition.operands, is_generic);
  if (list.exists() && !is_bound) return list.Mistake("no operand is like \"T[N]\"");
  if (!list.exists() && (is_bound || std::ranges::any_of(definition.outputs, is_generic)))
    return list.Mistake("it must list what T may be");
  SKUD_ASSIGN_OR_RETURN(const std::vector<TomlValue> items,
                        list.Items(is_bound ? 1 : 0, kNames<Element>.size()));
  std::vector<Element> elements;
  for (const TomlValue& item : items) {
    SKUD_ASSIGN_OR_RETURN(const std::string name, item.String());
    SKUD_ASSIGN_OR_RETURN(const Element element, InContext(item.place(), ParseElement(name)));
    if (element == Element::kBool || PartOf(element) != element ||
        Bits(element) < (IsFloat(element) ? 16 : 8))
      return item.Mistake("T may be an integer of 8 bits or more, or a real float of 16 or more");
    elements.push_back(element);
  }
  return elements;
}

absl::StatusOr<std::optional<double>> ReadTolerance(const TomlValue& value) {
  if (!value.exists()) return std::nullopt;
  double tolerance = 0;
  SKUD_ASSIGN_OR_RETURN(const std::string text, value.Text());
  if (absl::SimpleAtod(text, &tolerance) && tolerance >= 0 && tolerance < 1) return tolerance;
  return value.Mistake(Quoted(text), " is not a number from 0 to under 1");
}

}  // namespace

std::vector<Definition::Source> Definition::sources() const {
  std::vector<Source> all{reference};
  if (cpu) all.push_back(cpu->source);
  if (cuda) all.push_back(cuda->source);
  return all;
}

absl::StatusOr<Definition> ParseDefinition(const SourceFile& toml) {
  SKUD_ASSIGN_OR_RETURN(const TomlValue root, TomlValue::Parse(toml.path, toml.text));
  SKUD_RETURN_IF_ERROR(root.CheckKeys(
      {"name", "operands", "outputs", "elements", "reference", "tolerance", "cpu", "cuda"}));
  Definition definition;
  SKUD_ASSIGN_OR_RETURN(definition.entry, root["name"].String());
  SKUD_RETURN_IF_ERROR(CheckName(root["name"], definition.entry));
  definition.name = absl::AsciiStrToLower(definition.entry);
  definition.name_place = root["name"].place();
  SKUD_ASSIGN_OR_RETURN(definition.operands,
                        ReadTensors(root["operands"], true, definition.symbols));
  SKUD_ASSIGN_OR_RETURN(definition.outputs,
                        ReadTensors(root["outputs"], false, definition.symbols));
  SKUD_RETURN_IF_ERROR(CheckSymbolsAreBound(root["operands"], definition));
  SKUD_ASSIGN_OR_RETURN(definition.reference, ReadSource(root["reference"]));
  SKUD_ASSIGN_OR_RETURN(definition.elements, ReadElements(root["elements"], definition));
  SKUD_ASSIGN_OR_RETURN(definition.tolerance, ReadTolerance(root["tolerance"]));
  if (root["cpu"].exists()) {
    SKUD_ASSIGN_OR_RETURN(definition.cpu,
                          ReadKernel(root["cpu"], /*is_cuda=*/false, definition.symbols));
  }
  if (root["cuda"].exists()) {
    SKUD_ASSIGN_OR_RETURN(definition.cuda,
                          ReadKernel(root["cuda"], /*is_cuda=*/true, definition.symbols));
  }
  for (const auto& kernel : {definition.cpu, definition.cuda}) {
    if (!definition.elements.empty() && kernel &&
        std::ranges::count(kernel->parameters, "T", &Space::Parameter::name) > 0)
      return root["elements"].Mistake("T is already a parameter's name");
  }
  if (definition.cpu || definition.cuda) return definition;
  return Invalid(toml.path, ": it needs a [cpu] table, a [cuda] table or both");
}

absl::StatusOr<SourceFiles> ReadDefinitionFiles(const std::filesystem::path& toml) {
  const std::filesystem::path folder = toml.parent_path();
  std::error_code absent;
  if (toml.filename().empty() || std::filesystem::is_directory(toml, absent))
    return Invalid(Quoted(toml.string()), " is not a TOML file");
  SourceFiles files(1);
  SKUD_ASSIGN_OR_RETURN(files[0], ReadSourceFile(folder, toml.filename()));
  SKUD_ASSIGN_OR_RETURN(const Definition definition, ParseDefinition(files[0]));
  std::vector<Definition::Source> wanted = definition.sources();
  for (size_t i = 0; i < wanted.size(); ++i) {
    const Definition::Source source = wanted[i];
    if (std::ranges::count(files, source.path, &SourceFile::path) > 0) continue;
    SKUD_ASSIGN_OR_RETURN(files.emplace_back(),
                          InContext(source.place, ReadSourceFile(folder, source.path)));
    SKUD_RETURN_IF_ERROR(CheckSourceFiles(files));
    WithIncludes(files.back(), [&](const std::string& path) {
      if (std::filesystem::is_regular_file(folder / path, absent))
        wanted.push_back({path, source.path});
      return "";
    });
  }
  return files;
}

}  // namespace skud
