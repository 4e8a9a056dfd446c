stridewise_test(jobs stridewise_jobs stridewise_test_program stridewise_test_plugins)
target_compile_definitions(jobs_test PRIVATE STRIDEWISE_PROGRAM="$<TARGET_FILE:stridewise>"
                                             STRIDEWISE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
