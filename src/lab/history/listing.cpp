#include "lab/history/listing.h"

#include <fmt/core.h>

#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "base/text.h"
#include "base/text_table.h"
#include "lab/history/steps.h"

namespace stridewise {
namespace {

std::string short_id(const RunInfo& run) { return run.id.substr(0, run.id.find('-')); }

Json run_info_json(const RunInfo& run) {
  return {{"id", run.id},
          {"name", run.name},
          {"timestamp", run.time},
          {"build", run.build},
          {"machine", run.machine}};
}

Listing table_listing(const std::string& table, const char* noun, Json items, const PointCounts& counts) {
  std::string text = items.empty() ? "" : table + '\n';
  text += fmt::format("{} in {}", count_text(counts.points, "point"), count_text(counts.runs, "run"));
  if (std::ssize(items) < (noun == std::string_view("runs") ? counts.runs : counts.points))
    text += fmt::format("; these are the latest {} {}, and limit=0 shows all", items.size(), noun);
  return {text + '\n',
          {{"total_runs", counts.runs}, {"total_points", counts.points}, {noun, std::move(items)}}};
}

// Lines that fit a terminal. A word that would not is cut short; --json has all of it.
std::string wrapped_words(std::span<const std::string> words, std::string_view first_indent,
                          std::string_view indent) {
  constexpr size_t kColumns = 80;
  std::string text;
  size_t used = kColumns;
  for (const std::string& whole : words) {
    const size_t room = kColumns - indent.size();
    const std::string word =
        printable(whole.size() <= room ? whole : fmt::format("{:.{}}...", whole, room - 3));
    const bool fits = used + 2 + word.size() <= kColumns;
    const std::string_view before = fits ? "  " : text.empty() ? first_indent : indent;
    text += fmt::format("{}{}{}", fits || text.empty() ? "" : "\n", before, word);
    used = (fits ? used : 0) + before.size() + word.size();
  }
  return text.empty() ? "" : text + '\n';
}

std::vector<std::string> keys_that_vary(const std::vector<StoredSeries>& series) {
  std::vector<const PointSettings*> all;
  all.reserve(series.size());
  for (const StoredSeries& one : series) all.push_back(&one.settings);
  return varying_keys(all);
}

std::string run_phrase(const RunInfo& run) {
  return printable(fmt::format("{} ({}{}{}, {})", run.name, short_id(run),
                               run.build.empty() ? "" : ", build ", run.build, run.time));
}

std::string slow_run_text(const SlowRun& slow, const std::vector<StoredSeries>& series) {
  constexpr std::array kTitles = {"Slower since", "Not confirmed until more runs follow: slower since",
                                  "Recovered since: slower from"};
  constexpr size_t kMostSeries = 10;
  const std::string& machine = series.front().machine;
  std::string text = fmt::format("{} {}{}{}\nThe run before: {}\n", kTitles[static_cast<size_t>(slow.state)],
                                 run_phrase(slow.first_slow), machine.empty() ? "" : " on ",
                                 printable(machine), run_phrase(slow.last_fast));
  std::vector<std::string> keys = keys_that_vary(series);
  if (keys.empty()) {
    for (const auto& [key, value] : series.front().settings) keys.push_back(key);
    if (!keys.empty())
      text += fmt::format("At: {}\n", printable(settings_text(series.front().settings, keys)));
    keys.clear();
  }
  TextRows rows = {{"point", "metric", "before", "after", "slower by"}};
  for (size_t i = 0; i < std::min(series.size(), kMostSeries); ++i) {
    const SteppedSeries& one = slow.series[i];
    rows.push_back({settings_text(series[i].settings, keys), one.metric, fmt::format("{:.5g}", one.before),
                    fmt::format("{:.5g}", one.after),
                    fmt::format("{:.1f}%{}", 100 * one.slowdown, one.is_gradual ? ", gradually" : "")});
  }
  text += aligned_table(rows);
  std::set<std::string> changes;
  for (const SteppedSeries& one : slow.series) changes.insert(one.changes.begin(), one.changes.end());
  for (const std::string& change : changes)
    text += fmt::format("What ran changed there. {}\n", printable(change));
  if (series.size() > kMostSeries)
    text += fmt::format("... and {} more; --json gives all\n", series.size() - kMostSeries);
  return text + '\n';
}

Json slow_run_json(const SlowRun& slow, const std::vector<StoredSeries>& series) {
  Json stepped = Json::array();
  for (size_t i = 0; i < series.size(); ++i) {
    const SteppedSeries& one = slow.series[i];
    stepped.push_back({{"settings", series[i].settings},
                       {"metric", one.metric},
                       {"before", one.before},
                       {"after", one.after},
                       {"slowdown", one.slowdown},
                       {"gradual", one.is_gradual},
                       {"changes", one.changes}});
  }
  return {{"run", run_info_json(slow.first_slow)},
          {"run_before", run_info_json(slow.last_fast)},
          {"series", std::move(stepped)}};
}

}  // namespace

Listing run_listing(const Database& database, const PointFilter& filter, int64_t limit) {
  TextRows rows = {{"id", "time (UTC)", "command", "points", "failed", "name", "build", "machine"}};
  Json items = Json::array();
  for (const StoredRun& run : list_runs(database, filter, limit)) {
    rows.push_back({short_id(run.info), run.info.time, run.command, std::to_string(run.points),
                    run.failed > 0 ? std::to_string(run.failed) : "", run.info.name, run.info.build,
                    run.info.machine});
    Json item = run_info_json(run.info);
    item.update({{"command", run.command}, {"points", run.points}, {"failed", run.failed}});
    items.push_back(std::move(item));
  }
  return table_listing(aligned_table(rows), "runs", std::move(items), count_points(database, filter));
}

Listing point_listing(const Database& database, const PointFilter& filter, int64_t limit) {
  const std::vector<StoredPoint> points = list_points(database, filter, limit);
  const std::map<uint32_t, std::string> metrics = timing_keys(database);
  std::vector<StoredSeries> series;
  series.reserve(points.size());
  for (const StoredPoint& point : points) series.push_back(stored_series(database, point.series));
  const std::vector<std::string> keys = keys_that_vary(series);

  std::string text;
  Json items = Json::array();
  for (size_t i = 0; i < points.size(); ++i) {
    const RunInfo run = stored_run(database, points[i].run).info;
    std::vector<std::string> figures;
    Json timings = Json::object();
    for (const auto [id, value] : points[i].timings) {
      figures.push_back(fmt::format("{}={:.5g}", metrics.at(id), value));
      timings[metrics.at(id)] = std::stod(fmt::format("{}", value));  // without the digits that a float lacks
    }
    if (i == 0 || points[i].run != points[i - 1].run)
      text += fmt::format("{}run {}  {}\n", i == 0 ? "" : "\n", short_id(run), printable(run.name));
    std::vector<std::string> words = {status_name(points[i].status)};
    for (const std::string& key : keys) {
      if (series[i].settings.contains(key)) words.push_back(key + "=" + series[i].settings.at(key));
    }
    text += wrapped_words(words, "  ", "     ") + wrapped_words(figures, "      ", "      ");
    items.push_back({{"uuid", points[i].job_uuid},
                     {"run", run_info_json(run)},
                     {"settings", series[i].settings},
                     {"status", status_name(points[i].status)},
                     {"timings", std::move(timings)}});
  }
  return table_listing(text, "points", std::move(items), count_points(database, filter));
}

Listing check_listing(const Database& database, const HistoryCheck& check, double threshold) {
  constexpr std::array kStateNames = {"alerts", "unconfirmed", "recovered"};
  Listing listing{.document = {{"threshold", threshold},
                               {"series_checked", check.checked},
                               {"series_too_short", check.too_short}}};
  for (const char* name : kStateNames) listing.document[name] = Json::array();
  std::map<int64_t, StoredSeries> known;  // a point's timings step together
  for (const SlowRun& slow : check.slow_runs) {
    std::vector<StoredSeries> series;
    for (const SteppedSeries& one : slow.series) {
      if (!known.contains(one.series)) known[one.series] = stored_series(database, one.series);
      series.push_back(known[one.series]);
    }
    listing.text += slow_run_text(slow, series);
    listing.document[kStateNames[static_cast<size_t>(slow.state)]].push_back(slow_run_json(slow, series));
  }
  listing.text += fmt::format("{} in {} series, with a threshold of {:.3g}%\n",
                              count_text(check.alerts(), "alert"), check.checked, 100 * threshold);
  if (check.too_short > 0)
    listing.text += fmt::format(
        "Too few runs to judge {} series: each needs {}, told apart by run_name, commit or date\n",
        check.too_short, kFewestRunsInSeries);
  return listing;
}

}  // namespace stridewise
