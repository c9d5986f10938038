#pragma once

#include <string>
#include <vector>

#include "kernels/common/access.h"
#include "kernels/family/family.h"

namespace skud {

// How a type is written in kernel source.
std::string Spell(Type type);
std::string Spell(Element element);
const char* Spell(bool value);

// Declares a kernel's parameters by their Types. From them come both the declarations in its source
// and the arguments of its step, so the two cannot disagree. Each function that adds a parameter
// returns its name, for use in the body.
class KernelParameters {
 public:
  struct Parameter {
    std::string name;
    Type type;
  };

  explicit KernelParameters(Element index) : index_(Type::Scalar(index)) {}

  // What counts and positions are.
  Type index() const { return index_; }

  std::string Add(const std::string& name, Type type, std::vector<Word> words);
  std::string Pointer(const std::string& name, const Access& access);
  std::string Index(const std::string& name, int64_t value);
  std::string Indices(const std::string& name, const Dims& values);

  const std::vector<Parameter>& parameters() const { return parameters_; }
  const std::vector<Argument>& arguments() const { return arguments_; }

 private:
  Type index_;
  std::vector<Parameter> parameters_;
  std::vector<Argument> arguments_;
};

// Adds a kernel's source to a recipe, and gives the name of its binary.
std::string AddSource(Recipe& recipe, const Task& task, KernelSource source);

}  // namespace skud
