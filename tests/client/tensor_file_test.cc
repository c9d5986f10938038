#include "client/cli/tensor_file.h"

#include <gmock/gmock.h>

#include "tests/support/kernel_checks.h"
#include "tests/support/process.h"

namespace skud::test {
namespace {

using testing::HasSubstr;

std::string Length(size_t value, int bytes) {
  return {reinterpret_cast<const char*>(&value), static_cast<size_t>(bytes)};
}

std::string Npy(const std::string& dict, const std::string& data, char version = 1) {
  return std::string("\x93NUMPY") + version + '\0' + Length(dict.size() + 1, version == 1 ? 2 : 4) +
         dict + "\n" + data;
}

std::string Safetensors(const std::string& json, const std::string& data) {
  return Length(json.size(), 8) + json + data;
}

class TensorFiles : public testing::Test {
 protected:
  // The view, and then its elements in row-major order; or else the error.
  std::string Read(const std::string& name, const std::string& bytes,
                   const std::string& before = "", const std::string& after = "") const {
    absl::StatusOr<HostTensor> tensor = FindTensor(before + folder_.Write(name, bytes) + after);
    EXPECT_TRUE(!tensor.ok() || LoadStorage(*tensor).ok());
    if (tensor.ok()) return ToString(tensor->view) + " " + Compacted(tensor->view, tensor->storage);
    EXPECT_TRUE(absl::IsInvalidArgument(tensor.status()));
    return std::string(tensor.status().message());
  }

  const TempFolder folder_;
};

TEST_F(TensorFiles, ReadNpyAsNumPyWritesIt) {
  for (const int version : {1, 2, 3}) {
    EXPECT_EQ(Read("x.npy", Npy("{'descr': '|u1', 'fortran_order': False, 'shape': (2, 3), }",
                                "abcdef", static_cast<char>(version))),
              "u8:2x3 abcdef");
  }
  EXPECT_EQ(
      Read("x.NPY", Npy("{'descr': '|i1', 'fortran_order': True, 'shape': (2, 3), }", "adbecf")),
      "i8:2x3:1x2 abcdef");
  EXPECT_EQ(Read("x.npy", Npy("{'descr': '<f4', 'fortran_order': False, 'shape': (), }", "abcd")),
            "f32 abcd");
  EXPECT_EQ(Read("x.npy", Npy("{'descr': '<f2', 'fortran_order': False, 'shape': (0, 3), }", "")),
            "f16:0x3 ");
  EXPECT_EQ(
      Read("a@b.npy", Npy("{'descr': '>c8', 'fortran_order': False, 'shape': (1,), }", "abcdefgh")),
      "c64:1 dcbahgfe");
}

TEST_F(TensorFiles, ReadNpyAsOtherWritersSpellItsDtype) {
  const auto with = [&](const std::string& descr, const std::string& element = "") {
    return Read("x.npy",
                Npy("{'descr': '" + descr + "', 'fortran_order': False, 'shape': (1,), }", "abcd"),
                element);
  };
  for (const char* descr : {"float32", "f4", "=f4"}) EXPECT_EQ(with(descr), "f32:1 abcd");
  EXPECT_EQ(with("<V2", "bf16@"), "bf16:1 ab");
  EXPECT_EQ(with("<V1", "fp8e4m3@"), "fp8e4m3:1 a");
  EXPECT_EQ(with("<f1", "fp8e5m2@"), "fp8e5m2:1 a");
  EXPECT_THAT(with("<V2"), HasSubstr("as in bf16@FILE.npy"));
  EXPECT_THAT(with("<V2", "f32@"), HasSubstr("as in bf16@FILE.npy"));
  EXPECT_THAT(with("<f4", "i32@"), HasSubstr("it holds f32, and not i32"));
  for (const char* other_to_numpy : {"float", "u8", "f16"})
    EXPECT_THAT(with(other_to_numpy), HasSubstr("no element"));
}

TEST_F(TensorFiles, RefuseToWriteOverOtherTensors) {
  const std::string path =
      folder_.Write("m.safetensors",
                    Safetensors(R"({"w":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}})", "x"));
  const Operand view = Ok(ParseOperand("u8:4"));
  EXPECT_THAT(std::string(PlanOutput(path + ":extra", view).status().message()),
              HasSubstr("1 other tensor, such as \"w\""));
  EXPECT_TRUE(PlanOutput(path + ":w", view).ok());
}

TEST_F(TensorFiles, RefuseABadNpyByName) {
  const auto with = [&](const std::string& descr, const std::string& shape = "(2,)") {
    return Read(
        "x.npy",
        Npy("{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + ", }", "abc"));
  };
  EXPECT_THAT(with("'<i2'"), HasSubstr("needs 4 bytes"));
  EXPECT_THAT(with("'<i2'", "(99999999999999,)"), HasSubstr("too short"));
  EXPECT_THAT(with("'|O'"), HasSubstr("object array"));
  EXPECT_THAT(with("[('a', '<i4')]"), HasSubstr("structured"));
  EXPECT_THAT(with("'<u8'"), HasSubstr("\"<u8\""));
  EXPECT_THAT(Read("x.npy", "PK\3\4 an npz"), HasSubstr("not a .npy"));
  EXPECT_THAT(Read("x.npy", ""), HasSubstr("too short"));
}

TEST_F(TensorFiles, ReadOneTensorOfASafetensorsFile) {
  const std::string model = Safetensors(
      R"({"__metadata__":{"format":"pt"},"a:b":{"dtype":"U8","shape":[1],"data_offsets":[0,1]},)"
      R"("weight":{"dtype":"BF16","shape":[2,1],"data_offsets":[1,5]}}  )",
      "xabcd");
  EXPECT_EQ(Read("m.safetensors", model, "", ":weight"), "bf16:2x1 abcd");
  EXPECT_EQ(Read("m.safetensors", model, "", ":a:b"), "u8:1 x");
  EXPECT_THAT(Read("m.safetensors", model, "", ":wieght"), HasSubstr("did you mean weight?"));
  EXPECT_THAT(Read("m.safetensors", model.substr(0, model.size() - 1), "", ":weight"),
              HasSubstr("too short"));
  EXPECT_THAT(Read("m.safetensors", Safetensors("{\"w\":7}", "")), HasSubstr("malformed"));
  EXPECT_THAT(Read("m.safetensors",
                   Safetensors(R"({"w":{"dtype":"U8","shape":[1.5],"data_offsets":[0,1]}})", "a")),
              HasSubstr("not a list of integers"));
  EXPECT_THAT(
      Read("m.safetensors",
           Safetensors(R"({"w":{"dtype":"F32","shape":[2],"data_offsets":[0,4]}})", "abcd")),
      HasSubstr("do not hold"));
}

TEST_F(TensorFiles, ViewRawBytes) {
  EXPECT_EQ(Read("x.bin", "abcdefgh", "i16:2:-2+2@"), "i16:2:-2+2 efab");
  EXPECT_THAT(Read("x.bin", "abc", "i16:2@"), HasSubstr("i16:2 needs 4 bytes, and the file has 3"));
  EXPECT_THAT(Read("x.bin", "abc", "i61:2@"), HasSubstr("\"i61\""));
  EXPECT_THAT(Read("x.bin", "abc"), HasSubstr("is none of"));
  EXPECT_THAT(Read("x.bin", "abc", "u8@", ".missing"), HasSubstr("No such file"));
}

TEST_F(TensorFiles, ReadBackWhatTheyWrite) {
  for (const char* name : {"y.npy", "y.safetensors"}) {
    for (const std::string view : {"i16:2", "f32", "u8:2x1x2"}) {
      const std::string header = Ok(PlanOutput(name, Ok(ParseOperand(view)))).header;
      EXPECT_EQ(header.size() % 8, 0);
      EXPECT_EQ(Read(name, header + "abcd"), view + " abcd");
    }
  }
  EXPECT_THAT(std::string(PlanOutput("y.npy", Ok(ParseOperand("bf16"))).status().message()),
              HasSubstr("NumPy has no bf16"));
  EXPECT_FALSE(PlanOutput("y.txt", Ok(ParseOperand("f32"))).ok());
}

}  // namespace
}  // namespace skud::test
