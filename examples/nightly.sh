#!/bin/sh
# For cron. Fails if a job does, or if the history shows that a point has become slower.
# Arguments replace keys of the job file.
status=0
stridewise job cancel || status=$? # what a launcher that was killed has left
stridewise job run "$(dirname "$0")/nightly.yml" "$@" || status=$?
stridewise history check && exit "$status"
