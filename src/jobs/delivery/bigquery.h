// Loading a job's rows into xlml's three tables, through `bq`.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "jobs/launchers/launch_record.h"
#include "jobs/spec/command.h"
#include "lab/history/xlml_tables.h"
#include "lab/rows/row.h"

namespace stridewise::jobs {

/// In the order of loading: a job's own row comes last, so a query that starts from it finds the rest.
inline constexpr std::array<std::string_view, 3> kBigQueryTables = {"metric_history", "metadata_history",
                                                                    "job_history"};

/// `$STRIDEWISE_BQ`, or else `bq`.
std::string bq_program();

/// What `job_history` says of a job that has ended.
XlmlJob xlml_job(const JobState& state);

/// Writes each table's rows and schema below the job's folder.
void write_table_files(const JobState& state, const std::vector<Row>& rows);

/// `round` counts the loads of this table that BigQuery has failed.
Words load_command(const Job& job, std::string_view table, int round = 0);

/// Adds nothing the second time, even if the answer to the first was lost.
void load_table(const Job& job, std::string_view table, const Stop& stop);

}  // namespace stridewise::jobs
