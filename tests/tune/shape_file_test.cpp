#include "tools/shape_file.hpp"

#include "ops/epilogue/expression.hpp"
#include "support/mutate.hpp"
#include "support/runtime_fixtures.hpp"
#include "support/seeds.hpp"
#include "tools/csv.hpp"

namespace tegula::tools {
namespace {

using test::fails_with;

std::vector<Shape> shapes_of(std::string_view text) { return parse_shapes(text, "f.csv").shapes; }

testing::AssertionResult is_refused(std::string_view text, std::string_view message) {
  return fails_with(ErrorCode::invalid_argument, message, [&] { shapes_of(text); });
}

const std::string clean =
    "family,name,batch,m,n,k,dtype,a,b\n"
    "big,first,1,16,4096,512,bf16,row,col\n"
    "odd,second,8,3,5,7,f16,col,row\n";

TEST(ShapeFile, ReadsEveryColumn) {
  const std::vector<Shape> expected = {{.family = "f",
                                        .name = "a \"b\",\nc",
                                        .batch = 2,
                                        .m = 3,
                                        .n = 4,
                                        .k = 5,
                                        .input = DataType::f16,
                                        .output = DataType::f32,
                                        .a = Layout::col,
                                        .b = Layout::row,
                                        .max_sms = 6,
                                        .config = "portable tile=16x64x64 stages=2"}};
  EXPECT_EQ(shapes_of("family,name,batch,m,n,k,dtype,a,b,out_dtype,max_sms,config\n"
                      "f,\"a \"\"b\"\",\nc\",2,3,4,5,f16,col,row,f32,6,"
                      "portable tile=16x64x64 stages=2"),
            expected);
}

TEST(ShapeFile, ReadsFusedProductsAndWritesThemBack) {
  const Shape shape =
      shapes_of(
          "m;n;k;dtype;Gate;Epilogue;Scales;Experts;Group axis;Fast accumulation;Batch-Invariant\n"
          "1;2;3;e4m3;SwiGLU;Bias + GELU_tanh;per-block;8;K;TRUE;1")
          .at(0);
  EXPECT_EQ(shape.name,
            "1x2x3 e4m3 row col gate=silu epilogue=bias+gelu_tanh scales=block groups=8 "
            "group_axis=k fast_accumulation batch_invariant");
  Shape copy = {.name = shape.name, .m = 1, .n = 2, .k = 3};
  for (const Field& field : shape_fields()) field.read(copy, field.name, field.write(shape));
  EXPECT_EQ(copy, shape);
}

TEST(ShapeFile, GivesEachTensorOfAFusedProductItsShape) {
  const GemmArgs args = model_of(shapes_of("m,n,k,dtype,scales,groups,gate,epilogue\n"
                                           "7,576,896,e4m3,block,4,gelu,bias+relu")
                                     .at(0));
  EXPECT_EQ(ops::shape_of(args.gate), "a batch of 4 of 896 x 576");
  EXPECT_EQ(ops::shape_of(args.scale_a), "7 x 7");
  EXPECT_EQ(ops::shape_of(args.scale_gate), "a batch of 4 of 7 x 5");
  std::string steps;
  for (const ops::Step& step : args.epilogue.steps())
    steps += facts_of(step.term).name + std::string(" ");
  EXPECT_EQ(steps, "gate_acc per_column add gelu acc per_column add multiply relu ");
}

TEST(ShapeFile, NeedsOnlyTheSizes) {
  const std::vector<Shape> expected = {{.name = "10x2x3 bf16 row col", .m = 10, .n = 2, .k = 3}};
  EXPECT_EQ(shapes_of("m,n,k\n010,2,3"), expected);
  EXPECT_EQ(shapes_of("# m, n, k\n10, 2, 3"), expected);
}

TEST(ShapeFile, GivesEachInputTypeItsOutput) {
  const std::vector<Shape> shapes =
      shapes_of("m,n,k,dtype\n1,1,1,TF32\n1,1,1,int8\n1,1,1,fp8_e4m3");
  EXPECT_TRUE(shapes.at(0).precision == Precision::tf32 && shapes.at(0).output == DataType::f32);
  EXPECT_EQ(shapes.at(1).output, DataType::i32);
  EXPECT_EQ(shapes.at(2).output, DataType::bf16);
}

TEST(ShapeFile, ReadsFilesAsPeopleSaveThem) {
  const auto with = [](char old, std::string_view replacement) {
    std::string text;
    for (const char c : clean) text += c == old ? replacement : std::string_view(&c, 1);
    return text;
  };
  const std::string reordered =
      "K;N;M;Batch Size;Name;Family;Data Type;Layout B;A layout\n"
      "512,00;4096.0;16;1;first;big;BFloat16;Column-Major;ROW\n"
      "\"7\";5;3;8;\"second\";odd;torch.float16;row_major;Col\n";
  const std::vector<std::string> variants = {
      with('\n', "\r\n"),
      with('\n', "\r"),
      with('\n', "\n\n,,,\n"),
      with('\n', ",,\n"),
      with('\n', "\n# a 5\" comment\n\"# another, quoted\",,\n"),
      with(',', ";"),
      with(',', "\t"),
      with(',', " | "),
      "\xEF\xBB\xBF" + clean,
      "Shapes of M x N x K, 2nd \"try\n\nsep=,\n" + clean,
      clean + clean.substr(0, clean.find('\n')),
      clean + "\xEF\xBB\xBF" + clean.substr(0, clean.find('\n')),
      reordered};
  for (const std::string& text : variants) {
    const ShapeFile file = parse_shapes(text, "f.csv");
    EXPECT_EQ(file.shapes, shapes_of(clean)) << text;
    EXPECT_TRUE(file.warnings.empty()) << text;
  }
}

TEST(ShapeFile, WarnsOfWhatItLeavesOut) {
  const ShapeFile file =
      parse_shapes("name,m,n,k,dtpye,x\n#1,1,1,1\n\"#2\",2,2,2\n#3,3,3,3", "f.csv");
  ASSERT_EQ(file.shapes.size(), 1);
  EXPECT_EQ(file.shapes[0].name, "#2");
  ASSERT_EQ(file.warnings.size(), 2);
  EXPECT_EQ(file.warnings[0], "f.csv, line 1: ignoring these columns: dtpye, x");
  EXPECT_TRUE(file.warnings[1].starts_with("f.csv, line 2: leaving out"));
}

TEST(ShapeFile, NamesTheLineAndTheCause) {
  EXPECT_TRUE(is_refused("title\r\nm,n,k\r\n\r\n1,2,x\r\n", "f.csv, line 4: k is \"x\""));
  EXPECT_TRUE(is_refused("name,m,n,k\r\"two\nlines\",1,1,1\n,1,1", "line 4: k is \"\""));
  EXPECT_TRUE(is_refused("m,n,k\n4,096,1,1", "line 2: there are 4 fields under 3 headings"));
  EXPECT_TRUE(is_refused("m,n,k\n1,1,\"1\n", "line 2: a quote is never closed"));
  EXPECT_TRUE(is_refused("m,n,k\n#REF!,1,1\n1,1,1", "line 2: m is \"#REF!\""));
  EXPECT_TRUE(is_refused("m,n,k,M\n", "line 1: two columns are named m"));
  EXPECT_TRUE(is_refused("m,n,k,dtype\n1,1,1,fp8", "dtype is \"fp8\"; use f16"));
  EXPECT_TRUE(is_refused("m,n,k,dtype\n1,1,1,", "dtype is \"\""));
  EXPECT_TRUE(is_refused("B,M,N,K\n8,1,1,1", "b is \"8\"; it is a layout"));
  EXPECT_TRUE(is_refused("m,n,k,config\n1,1,1,fast", "config is \"fast\""));
  EXPECT_TRUE(is_refused("m,n,k,epilogue\n1,1,1,bias+", "a part of epilogue is \"\""));
  EXPECT_TRUE(is_refused("m,n,k,epilogue\n1,1,1,bias relu", "joined by +"));
  EXPECT_TRUE(is_refused("m,n,k,batch_invariant\n1,1,1,?", "use yes or no"));
  EXPECT_TRUE(is_refused("batch,m,n,k,groups\n2,1,1,1,2", "both groups and a batch"));
  EXPECT_TRUE(is_refused("", "no header"));
  EXPECT_TRUE(is_refused("1,2,3\n", "no header"));
  EXPECT_TRUE(is_refused("m,n,k\n\n", "no shapes"));
  EXPECT_TRUE(is_refused(std::string("\xFF\xFEm\0,\0", 6), "not UTF-8"));
}

TEST(ShapeFile, NeverGuessesANumber) {
  for (const std::string number : {"4.096", "4,096", "4 096", "4k", "4e3", "0x10", "1.5", "-1", "0",
                                   "2147483648", "18446744073709551617"}) {
    EXPECT_TRUE(is_refused("m;n;k\n1;" + number + ";1", "n is \"" + number + "\""));
  }
}

TEST(ShapeFile, RefusesWhatIsPastItsLimits) {
  EXPECT_TRUE(is_refused("batch,m,n,k\n2000000000,2000000000,2000000000,1", "too large"));
  EXPECT_TRUE(is_refused("m,n,k\n2147483647,1,1", "line 2: m is \"2147483647\""));
  EXPECT_TRUE(is_refused("m,n,k,groups\n1,65536,65536,257", "too large"));
  EXPECT_TRUE(is_refused("m,n,k,groups\n1,1,1,65537", "from 0 to 65536"));
  EXPECT_TRUE(is_refused("m,n,k,epilogue\n1,1,1,relu+relu+relu+relu+relu+relu+relu+relu+relu",
                         "it may have 8 parts"));
  EXPECT_TRUE(is_refused("m,n,k\n1,1,1" + std::string(20'000, ','), "more than 16384 fields"));
  EXPECT_TRUE(is_refused(std::string(1000, '\n') + clean, "no header"));
  EXPECT_TRUE(is_refused("m,n,k\n1,1," + std::string(9999, '7'), "7...\"; write"));
  std::string many = "m,n,k\n";
  for (size_t i = 0; i <= most_shapes; ++i) many += "1,1,1\n";
  EXPECT_TRUE(is_refused(many, "line 100002: a file may hold 100000 shapes"));
  EXPECT_TRUE(fails_with(ErrorCode::io, "larger than the limit", [] { read_shapes("/dev/zero"); }));
}

TEST(ShapeFile, SurvivesFuzzing) {
  std::mt19937 random(test::chosen_seed());
  const std::string fused = "m,n,k,gate,epilogue,scales,groups\n8,8,8,silu,bias+save,row,4\n";
  int accepted = 0;
  for (int round = test::chosen_count(20'000); round > 0; --round) {
    const std::string text =
        test::mutated(round % 2 == 0 ? clean : fused, ",;\t\"\r\n #+-.09", random);
    try {
      for (const Shape& shape : shapes_of(text)) {
        ASSERT_GT(std::min({shape.batch, shape.m, shape.n, shape.k}), 0) << text;
        ASSERT_LE(shape.batch * shape.m * shape.n, most_operand_elements) << text;
      }
      ++accepted;
    } catch (const Error& error) {
      ASSERT_TRUE(std::string_view(error.what()).starts_with("f.csv")) << error.what();
    }
  }
  EXPECT_GT(accepted, 1000);
}

TEST(Csv, KeepsTextAsText) {
  for (const std::string text : {"plain", "a,b", "a;b", "5\" \"x\"", "two\nlines", "#1", "größe"}) {
    const std::string file = "name,m,n,k\n" + text_field(text) + ",1,1,1";
    EXPECT_EQ(shapes_of(file).at(0).name, text);
  }
  for (const std::string formula : {"=1+1", "+1", "-1", "@SUM(A1)"}) {
    EXPECT_EQ(text_field(formula), "'" + formula);
  }
  EXPECT_EQ(text_field("=IF(1,\"a\")"), "\"'=IF(1,\"\"a\"\")\"");
}

}  // namespace
}  // namespace tegula::tools
