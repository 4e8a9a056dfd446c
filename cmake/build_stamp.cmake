# Writes OUTPUT, a header with VERSION and the commit of SOURCE_DIR. Outside a git checkout there is no commit.
cmake_policy(VERSION 3.22)
set(build ${VERSION})
if(EXISTS "${SOURCE_DIR}/.git")
  execute_process(COMMAND git -C "${SOURCE_DIR}" rev-parse --short=12 HEAD
    OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  execute_process(COMMAND git -C "${SOURCE_DIR}" --no-optional-locks status --porcelain --untracked-files=no
    OUTPUT_VARIABLE changes ERROR_QUIET)
  if(commit)
    string(APPEND build "+${commit}")
    if(changes)
      string(APPEND build ".modified")
    endif()
  endif()
endif()
file(CONFIGURE OUTPUT "${OUTPUT}" CONTENT "#define STRIDEWISE_BUILD \"@build@\"\n" @ONLY)
