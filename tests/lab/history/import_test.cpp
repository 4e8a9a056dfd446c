#include "base/utc.h"
#include "lab/history/export.h"
#include "rows.h"

namespace stridewise::testing {
namespace {

using Import = WithHistory;
using Listings = WithHistory;

TEST_F(Import, AddsNothingTwiceButKeepsRepeatedRows) {
  const std::string twice = json_lines({step_row(60), step_row(60)});
  EXPECT_EQ(import_text(twice)["added"], 2);
  EXPECT_EQ(answer({"history", "import", folder.write("copy/renamed.jsonl", twice).parent_path()})["added"],
            0);
  EXPECT_EQ(import_text(twice + json_lines({step_row(60)}))["added"], 1);
  EXPECT_EQ(answer({"history"})["total_runs"], 1);
}

TEST_F(Import, KeepsEachDaysOutOfMemoryRow) {
  const Json oom = {{"metrics", Json::object()}, {"dimensions", {{"oom", "True"}}}};
  import_text(json_lines({oom, step_row(60)}));
  EXPECT_EQ(import_text(json_lines({oom, step_row(61)}))["added"], 2);
  EXPECT_EQ(answer({"history", "status=oom"})["total_runs"], 2);
}

TEST_F(Import, GivesOldMetricsTheirCurrentNames) {
  import_text(
      R"({"metrics": {"Prefill_Result_prefill_length_total_prefill_cache_size": 7, "Prefill_64_prefill_time_in_ms": 9, )"
      R"("Prefill_Insert_64_prefill_insert_time_in_ms": 11.5, "AutoRegressive_ar_step_in_ms": 65, )"
      R"("AutoRegressive_ar_device_bandwidth_GB_per_second": 227, "sizes_Model_size_in_GB": 13, )"
      R"("a": NaN, "b": -Infinity, "c": null, "d": true}, "dimensions": {"reshape_q": true, "note": "NaN"}})");
  const Json row = answer({"history", "export"}).at(0);
  const nlohmann::json expected = {{"prefill-result-sizes_64_total_cache_size", 7},
                                   {"prefill_64_time_in_ms", 9},
                                   {"insert_64_time_in_ms", 2.5},
                                   {"autoregressive_step_in_ms", 65},
                                   {"autoregressive_device_bandwidth_gb_per_second", 227},
                                   {"autoregressive_bw_per_device_gb_per_second", 227},
                                   {"sizes_model_size_in_gb", 13}};
  EXPECT_EQ(nlohmann::json(row["metrics"]), expected);
  EXPECT_EQ(row["dimensions"], Json({{"note", "NaN"}, {"reshape_q", "True"}}));
}

TEST_F(Import, ReadsBenchsLog) {
  const Json log = {{"prefill", {{"64", {{"time_in_ms", 9}}}}},
                    {"flattened_results", {{"prefill_64_time_in_ms", 9}}}};
  import_text(log.dump(2));
  EXPECT_EQ(answer({"history", "export"}).at(0)["metrics"], Json({{"prefill_64_time_in_ms", 9}}));
}

TEST_F(Import, NamesABadLineAndRefusesAFileWithoutRows) {
  folder.write("torn.jsonl", "\xEF\xBB\xBF" + step_row(1).dump() + "\r\n\r\n{\"metrics\": {\"a");
  const ProgramResult torn = run({"history", "import", "torn.jsonl"});
  EXPECT_THAT(torn.out, HasSubstr("1 point added"));
  EXPECT_THAT(torn.err, HasSubstr("line 3 of torn.jsonl"));
  for (const char* text : {"", "a,b\n1,2\n", "{\"metrics\": {}}"})
    EXPECT_EQ(run({"history", "import", folder.write("bad.jsonl", text)}).status, 2) << text;
}

TEST_F(Listings, FilterByAnyKeyInAnySpelling) {
  const std::string odd_name = "x'); DROP TABLE runs; -- [1]";
  import_text(json_lines({
      step_row(
          1,
          {{"run_name", "old"}, {"date", "2024-06-01T23:30:00-02:00"}, {"ar_cache_axis_order", "0,2,1,3"}}),
      step_row(2, {{"run_name", odd_name}, {"quantize_kvcache", "True"}, {"accelerator", "v6e-8"}}),
      step_row(3, {{"run_name", "new"}, {"quantize_kvcache", "False"}, {"build", "0.1.0+3f2a9c1d"}}),
  }));
  const auto steps = [&](const std::string& filter) {
    std::string found;
    const Json listing = answer({"history", "points", filter});
    for (const Json& point : listing["points"]) found += std::to_string(point["timings"][kStep].get<int>());
    return found;
  };
  for (const auto& [filter, expected] :
       std::map<std::string, std::string>{{"ar_cache_axis_order=0213", "1"},
                                          {"quantize_kvcache=true", "2"},
                                          {"quantize_kvcache=false", "13"},
                                          {"per_device_batch_size=24", "123"},
                                          {"accelerator=v6*", "2"},
                                          {"machine=v6e", "2"},
                                          {"build=3f2a", "3"},
                                          {"run=" + odd_name, "2"},
                                          {"until=2024-06-01", ""},
                                          {"until=2024-06-02", "1"},
                                          {"since=2024-06-03", "23"},
                                          {"limit=1", "3"}}) {
    EXPECT_EQ(steps(filter), expected) << filter;
  }
  EXPECT_THAT(run({"history", "acelerator=v6e-8"}).err, HasSubstr("did you mean accelerator?"));
  for (const char* bad : {"since=yesterday", "limit=-1", "lst", "--csv"})
    EXPECT_EQ(run({"history", bad}).status, 2) << bad;
}

TEST_F(Listings, ExportWhatImportReadsAgain) {
  import_text(json_lines({step_row(60, {{"label", "=1+1"}}), step_row(80, {{"build", "next"}})}));
  const std::string csv = run({"history", "export"}).out;
  EXPECT_THAT(csv, HasSubstr(",build,label,model_name,oom,per_device_batch_size,autoregressive_step_in_ms,"));
  EXPECT_THAT(csv, HasSubstr(",,'=1+1,llama2-7b,False,24.0,60,400\r\n"));
  const std::string exported = folder.write("all.json", run({"history", "export", "format=json"}).out);
  EXPECT_EQ(answer({"history", "import", exported})["added"], 0);
  EXPECT_EQ(answer({"history", "import", exported, "history_file=other.sqlite"})["new_runs"], 2);
}

TEST(CsvField, KeepsTextAsText) {
  EXPECT_EQ(csv_field("0,2,1,3"), "\"0,2,1,3\"");
  EXPECT_EQ(csv_field("say \"hi\"\n"), "\"say \"\"hi\"\"\n\"");
  EXPECT_EQ(csv_field("-1"), "-1");
  for (const std::string formula : {"=A1", "+A1", "-1+A1", "@A1", " =A1"})
    EXPECT_EQ(csv_field(formula), "'" + formula);
}

TEST(Dates, AreReadInEveryUsualSpelling) {
  for (const char* text :
       {"2025-03-15T10:15:00Z", "20250315-101500", "20250315T101500", "20250315101500", "2025/03/15 10:15",
        "2025/3/15 10:15 AM", "15.03.2025 10:15", "15/03/2025 10:15", "03/15/2025 10:15", "2025-03-15-10-15",
        "15 Mar 2025 11:15 +0100", "March 15, 2025 10:15", "Sat Mar 15 10:15:00 2025", "1742033700"})
    EXPECT_EQ(utc_time_of(text), "2025-03-15 10:15:00") << text;
  for (const char* text : {"2025-02-30", "yesterday", "12345"}) EXPECT_EQ(utc_time_of(text), "") << text;
}

TEST_F(Import, NamesAnAmbiguousDateAndTakesAnOrderForIt) {
  const std::string rows = folder.write("rows.jsonl", json_lines({step_row(60, {{"Date", "01/02/2025"}})}));
  const ProgramResult refused = run({"history", "import", rows});
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, HasSubstr("01/02/2025 may be 2025-02-01 or 2025-01-02"));
  answer({"history", "import", rows, "date_order=dmy"});
  EXPECT_EQ(sql("SELECT time FROM runs"), "2025-02-01 00:00:00");
}

}  // namespace
}  // namespace stridewise::testing
