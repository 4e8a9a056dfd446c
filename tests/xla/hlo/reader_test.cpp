#include <gmock/gmock.h>
#include <lzma.h>
#include <zlib.h>

#include <protozero/pbf_writer.hpp>
#include <random>

#include "base/error.h"
#include "census.h"

namespace stridewise::xla {
namespace {

using namespace stridewise::testing;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr std::string_view kLoopText = R"(HloModule loop, is_scheduled=true, layout={(f32[2]{0})->f32[2]{0}}

FileNames
1 "a {file}.py"

StackFrames
1 {file_location_id=1 parent_frame_id=1}

%test.1 (p: (s32[], bf16[8,128])) -> pred[] {
  %p = (s32[], /*index=1*/bf16[8,128]{1,0:T(8,128)(2,1)S(1)}) parameter(0)
  %i = s32[]{:T(128)} get-tuple-element((s32[], bf16[8,128]) %p), index=0
  %n = s32[] constant(-12)
  ROOT %less = pred[] compare(s32[] %i, s32[]{:T(128)} %n), direction=LT, metadata={op_name="a/\"b\"\303\251" source_line=3}
}

%step.2 (p: (s32[], bf16[8,128])) -> (s32[], bf16[8,128]) {
  ROOT %p = (s32[], bf16[<=8,128]) parameter(0)
}, execution_thread="host"

ENTRY %main (x: (s32[], bf16[8,128])) -> (s32[], bf16[8,128]) {
  %x = (s32[], bf16[8,128]) parameter(1)
  ROOT %w = (s32[], bf16[8,128]) while(%x), condition=%test.1, body=%step.2,
      backend_config={"known_trip_count":{"n":"12"},"window_config":{"estimated_cycles":"3556"}}
  %table = f32[2,2] constant({ {1, 2}, {3, 4} })
}
)";

// The same module as a proto. Field numbers are from XLA's hlo.proto.
enum class ConfigForm { plain, inline_payload, shared_payload };

std::string message(const std::function<void(protozero::pbf_writer&)>& fill) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  fill(writer);
  return bytes;
}

std::string field(int number, const std::string& bytes) {
  return message([&](protozero::pbf_writer& writer) { writer.add_bytes(number, bytes); });
}

std::string number(int field_number, int64_t value) {  // proto3 leaves out a zero
  return value == 0 ? ""
                    : message([&](protozero::pbf_writer& writer) { writer.add_int64(field_number, value); });
}

std::string numbers(int field_number, const std::vector<int64_t>& values) {
  return message([&](protozero::pbf_writer& writer) {
    writer.add_packed_int64(field_number, values.begin(), values.end());
  });
}

std::string instruction(const std::string& name, const std::string& opcode, int64_t id,
                        const std::string& rest) {
  return field(2, field(1, name) + field(2, opcode) + rest + number(35, id));
}

std::string loop_proto(ConfigForm form = ConfigForm::plain) {
  const std::string layout =
      numbers(1, {1, 0}) + field(6, numbers(1, {8, 128})) + field(6, numbers(1, {2, 1})) + number(8, 1);
  const std::string s32 = number(2, 4);
  const std::string state = field(
      3, number(2, 13) + field(4, s32) + field(4, number(2, 16) + numbers(3, {8, 128}) + field(5, layout)));
  const std::string test =
      field(1, "test.1") + instruction("p", "parameter", 0, state) +
      instruction("i", "get-tuple-element", 1, field(3, s32) + numbers(36, {0})) +
      instruction("n", "constant", 2, field(3, s32) + field(8, numbers(4, {-12}))) +
      instruction("less", "compare", 3,
                  field(7, field(2, "a/\"b\"é")) + numbers(36, {1, 2}) + field(63, "LT")) +
      number(5, 7) + number(6, 3);
  const std::string step =
      field(1, "step.2") + instruction("p", "parameter", 4, state) + number(5, 8) + number(6, 4);
  const std::string config = R"({"known_trip_count":{"n":"12"},"window_config":{"estimated_cycles":"3556"}})";
  const std::string configured = form == ConfigForm::plain            ? field(43, config)
                                 : form == ConfigForm::inline_payload ? field(99, field(1, config))
                                                                      : field(99, number(2, 1));
  const int64_t base = int64_t{9} << 32;
  const std::string main =
      field(1, "main") + instruction("x", "parameter", base, state + number(9, 1)) +
      instruction("w", "while", base + 1, state + number(36, base) + numbers(38, {8, 7}) + configured) +
      instruction("table", "constant", base + 2, "") + number(5, 9) + number(6, base + 1);
  return field(1, "loop") + field(2, "main") + field(3, test) + field(3, step) + field(3, main) +
         number(6, 9) + field(22, "{}") + field(22, config);
}

void expect_the_loop(const HloModule& module) {
  EXPECT_EQ(module.name, "loop");
  ASSERT_EQ(module.computations.size(), 3);
  const std::vector<HloInstruction>& test = module.computations[0].instructions;
  EXPECT_EQ(shape_text(test.at(0).shape), "(s32[], bf16[8,128]{1,0:T(8,128)(2,1)S(1)})");
  EXPECT_EQ(test.at(0).parameter, 0);
  EXPECT_EQ(test.at(1).tuple_index, 0);
  EXPECT_EQ(test.at(2).integer, -12);
  EXPECT_EQ(test.at(3).direction, "LT");
  EXPECT_EQ(test.at(3).op_name, "a/\"b\"é");
  EXPECT_THAT(test.at(3).operands, ElementsAre(1, 2));

  ASSERT_EQ(module.entry, 2);
  const HloComputation& main = module.computations[2];
  EXPECT_EQ(main.name, "main");
  EXPECT_EQ(main.instructions.at(0).parameter, 1);
  ASSERT_EQ(main.root, 1);
  const HloInstruction& loop = main.instructions.at(1);
  EXPECT_EQ(loop.opcode, "while");
  EXPECT_THAT(loop.called, ElementsAre(1, 0));
  EXPECT_EQ(loop.trip_count, 12);
  EXPECT_EQ(loop.estimated_cycles, 3556);
  EXPECT_EQ(main.instructions.at(2).trip_count, std::nullopt);
}

HloModule module_of(std::string_view bytes) {
  const ScratchFolder folder;
  return read_hlo_file(folder.write("module", bytes));
}

std::string as_xz(std::string_view bytes) {
  std::string packed(lzma_stream_buffer_bound(bytes.size()), '\0');
  size_t size = 0;
  EXPECT_EQ(
      lzma_easy_buffer_encode(0, LZMA_CHECK_CRC32, nullptr, reinterpret_cast<const uint8_t*>(bytes.data()),
                              bytes.size(), reinterpret_cast<uint8_t*>(packed.data()), &size, packed.size()),
      LZMA_OK);
  return packed.substr(0, size);
}

std::string as_gzip(std::string_view bytes) {
  const ScratchFolder folder;
  const std::filesystem::path path = folder.path() / "packed";
  gzFile file = gzopen(path.c_str(), "wb");
  gzwrite(file, bytes.data(), bytes.size());
  gzclose(file);
  return read_bytes(path);
}

TEST(HloReader, TextGivesEveryField) { expect_the_loop(module_of(kLoopText)); }

TEST(HloReader, TextMayHaveWindowsLineEndsAMarkOrLeadingBlankLines) {
  std::string windows = "\xEF\xBB\xBF";
  for (const char c : kLoopText) windows += c == '\n' ? "\r\n" : std::string(1, c);
  expect_the_loop(module_of(windows));
  expect_the_loop(module_of("\n\t\n" + std::string(kLoopText)));
}

TEST(HloReader, TextMayBeUtf16EvenIfCompressed) {
  std::string little = "\xFF\xFE";
  std::string big = "\xFE\xFF";
  for (const char c : std::string(32700, ' ') + std::string(kLoopText)) {  // more than one buffer
    little += {c, '\0'};
    big += {'\0', c};
  }
  for (const std::string& bytes : {little, big, as_gzip(little), as_xz(big)})
    expect_the_loop(module_of(bytes));
  EXPECT_THAT([&] { module_of(little + 'x'); }, ThrowsMessage<InputError>(HasSubstr("damaged UTF-16")));
}

TEST(HloReader, EveryTokenMayStraddleTheBuffersEdge) {
  for (size_t shift = 0; shift < kLoopText.size(); shift += 3) {
    SCOPED_TRACE(shift);
    expect_the_loop(module_of(std::string(65536 - shift, ' ') + std::string(kLoopText)));
  }
}

TEST(HloReader, ProtosGiveEveryFieldInEachFormOfConfig) {
  for (const ConfigForm form : {ConfigForm::plain, ConfigForm::inline_payload, ConfigForm::shared_payload}) {
    expect_the_loop(parse_hlo_proto(loop_proto(form)));
  }
}

TEST(HloReader, ProtosMayBeWrappedAndEitherFormCompressed) {
  const std::string with_config = field(1, loop_proto()) + field(2, "config") + field(3, "buffers");
  for (const std::string& bytes :
       {loop_proto(), with_config, field(1, with_config), std::string(kLoopText)}) {
    expect_the_loop(module_of(bytes));
    expect_the_loop(module_of(as_xz(bytes)));
    expect_the_loop(module_of(as_gzip(bytes)));
  }
}

TEST(HloReader, AFileMayHoldSeveralModules) {
  const ScratchFolder folder;
  const auto modules = count_attention_in_file(folder.write(
      "both", compiled_sample("gpu-cudnn-train.txt") + compiled_sample("gpu-plain-forward.txt")));
  ASSERT_EQ(modules.size(), 2);
  EXPECT_EQ(summary(modules[0].attention), "fused 1 1 0");
  EXPECT_EQ(summary(modules[1].attention), "unfused 0 0 1");
}

TEST(HloDamage, NoTruncatedModulePasses) {
  const std::string whole = compiled_sample("gpu-cudnn-train.txt");
  for (size_t size = std::string_view("HloModule j").size(); size <= whole.rfind('}'); size += 13) {
    EXPECT_TRUE(census_of(whole.substr(0, size)).incomplete) << size;
  }
  EXPECT_EQ(summary(census_of(whole.substr(0, whole.rfind('}')))), "incomplete 1 1 0");
  EXPECT_EQ(census_of("").damage, "it is empty");
  EXPECT_THAT(census_of(whole.substr(0, whole.find("ENTRY"))).damage, HasSubstr("no ENTRY"));
  EXPECT_TRUE(census_of(whole.substr(0, 3000) + std::string(4096, '\0')).incomplete);  // as a crash leaves it
  for (const std::string& packed : {as_xz(whole), as_gzip(whole)}) {
    for (const size_t size : {size_t{20}, packed.size() / 2, packed.size() - 2}) {
      EXPECT_THAT(census_of(packed.substr(0, size)).damage, HasSubstr("stream is cut short")) << size;
    }
  }
}

TEST(HloDamage, NoTruncatedProtoIsTakenForWhole) {
  const std::string whole = field(1, loop_proto());
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THROW(parse_hlo_proto(whole.substr(0, size)), InputError) << size;
  }
}

TEST(HloDamage, MissingLinesAreNamed) {
  EXPECT_EQ(census_of("HloModule m\nENTRY e {\n x = f32[] negate(gone)\n}").damage,
            "line 3: expected a definition of gone before its use");
  EXPECT_THAT(census_of("HloModule m\nENTRY e {\n x = f32[] call(), to_apply=gone\n}").damage,
              HasSubstr("does not define"));
}

TEST(HloDamage, OtherFilesAreRefusedWithAHint) {
  const std::pair<std::string, const char*> hints[] = {{"module @f {\n func.func @main() {}\n}", "StableHLO"},
                                                       {"step 1: loss 10.8\n", "--xla_dump_to"},
                                                       {R"({"a": 1})", "--xla_dump_to"}};
  for (const auto& hint : hints) {
    EXPECT_THAT([&] { census_of(hint.first); }, ThrowsMessage<InputError>(HasSubstr(hint.second)));
  }
}

TEST(HloDamage, EndlessNestingAndCallsAreCutOff) {
  const std::string head = "HloModule m\nENTRY e {\n x = ";
  EXPECT_THAT(census_of(head + std::string(100000, '(')).damage, HasSubstr("smaller tuple"));
  EXPECT_THAT(census_of(head + "f32[] constant" + std::string(100000, '(')).damage, HasSubstr("cut short"));
  EXPECT_THAT(census_of(head + std::string(100000, 'a')).damage, HasSubstr("shorter name"));
  EXPECT_THAT(census_of(head + "f32[] call(), to_apply=e\n y = f32[] exponential(x)\n}").damage,
              HasSubstr("without end"));

  std::string doubling = "HloModule m\nc0 {\n x = f32[] parameter(0)\n y = f32[] exponential(x)\n}\n";
  for (int level = 1; level <= 60; ++level) {
    doubling += fmt::format(
        "{0} c{1} {{\n x = f32[] call(), to_apply=c{2}\n y = f32[] call({3}x), to_apply=c{2}\n}}\n",
        level == 60 ? "ENTRY" : "", level, level - 1, fmt::join(std::vector<std::string>(200, "x, "), ""));
  }
  EXPECT_THAT(census_of(doubling).damage, HasSubstr("too often"));
}

// The sanitizers are the judges here, beside the type of whatever is thrown.
TEST(HloDamage, ChangedBytesGiveAVerdictOrAnInputError) {
  std::mt19937 random(7);
  int incomplete = 0;
  for (const std::string& whole :
       {compiled_sample("gpu-plain-forward.txt"), std::string(kLoopText), loop_proto()}) {
    for (int trial = 0; trial < 200; ++trial) {
      std::string bytes = whole;
      for (int change = 0; change <= trial % 4; ++change)
        bytes[random() % bytes.size()] = whole[random() % whole.size()];
      try {
        incomplete += census_of(bytes).incomplete ? 1 : 0;
      } catch (const InputError& error) {
        EXPECT_THAT(error.what(), HasSubstr("is not an HLO module"));
      }
    }
  }
  EXPECT_GT(incomplete, 150);
}

}  // namespace
}  // namespace stridewise::xla
